/* The firmware on a simulated ATmega328P, with a probe on the bridge's pins. Loaded by support/avr.py. */

#include <avr_adc.h>
#include <avr_ioport.h>
#include <avr_timer.h>
#include <avr_uart.h>
#include <sim_avr.h>
#include <sim_elf.h>
#include <stddef.h>

static avr_t *avr;
static uint8_t *reply;
static int replied;
static avr_cycle_count_t changed_at;
static uint32_t level;

uint64_t cycles, high_cycles, pulses;

static void on_reply(avr_irq_t *irq, uint32_t byte, void *unused) { reply[replied++] = byte; }

static void on_pwm(avr_irq_t *irq, uint32_t value, void *unused) {
    value &= 1;
    if (level) high_cycles += avr->cycle - changed_at;
    pulses += value && !level;
    level = value;
    changed_at = avr->cycle;
}

/* simavr 1.6 only announces a new OCR1A in this PWM mode; the chip uses it from the next period on. */
static void on_new_compare_value(avr_irq_t *irq, uint32_t value, void *unused) {
    avr_io_t *io = avr->io_port;
    while (io->irq_ioctl_get != AVR_IOCTL_TIMER_GETIRQ('1')) io = io->next;
    ((avr_timer_t *)io)->comp[0].comp_cycles = value + 1;
}

static void do_not_wait(avr_t *avr, avr_cycle_count_t cycles) {}

int bench_start(const char *path) {
    elf_firmware_t firmware = {0};
    if (elf_read_firmware(path, &firmware)) return -1;
    avr = avr_make_mcu_by_name("atmega328p");
    avr_init(avr);
    avr_load_firmware(avr, &firmware);
    avr->frequency = 16000000;
    avr->vcc = avr->avcc = avr->aref = 5000;
    avr->sleep = do_not_wait;
    uint32_t flags = 0;
    avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &flags);
    avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUTPUT), on_reply, NULL);
    avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ('B'), 1), on_pwm, NULL);
    avr_irq_t *compare = avr_io_getirq(avr, AVR_IOCTL_TIMER_GETIRQ('1'), TIMER_IRQ_OUT_PWM0);
    avr_irq_register_notify(compare, on_new_compare_value, NULL);
    cycles = high_cycles = pulses = changed_at = level = 0;
    return 0;
}

void bench_send(uint8_t byte) { avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_INPUT), byte); }

void bench_set_analog(int channel, uint32_t millivolts) {
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, channel), millivolts);
}

/* Stops the millisecond tick, as a fault in the firmware might. */
void bench_hang(void) { avr->data[0x6E] = 0; /* TIMSK0 */ }

int bench_bridge_enabled(void) { return avr->data[0x24] & avr->data[0x25] & 1; /* DDRB, PORTB */ }

/* Returns how many bytes the firmware sent meanwhile. */
int bench_run(uint32_t microseconds, uint8_t *sent) {
    reply = sent;
    replied = 0;
    for (avr_cycle_count_t end = avr->cycle + 16ULL * microseconds; avr->cycle < end;) {
        if (avr_run(avr) == cpu_Crashed) return -1;
    }
    on_pwm(NULL, level, NULL);
    cycles = avr->cycle;
    return replied;
}
