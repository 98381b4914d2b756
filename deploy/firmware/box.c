/* A slot car box on an ATmega328P at 16 MHz (Arduino Uno or Nano). The wiring is in docs/hardware.md.
 *
 * It speaks the part of Pololu's compact serial protocol that the controller uses, at 115200 baud, with the same
 * errors: any error brakes the car and latches safe start, as does a reset.
 *
 * Two watchdogs cut power. The command timeout covers a dead computer. The chip's own covers a hung firmware: it
 * resets the chip, the pins float, and the pull-down resistors turn the bridge off. */

#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>
#include <avr/wdt.h>
#include <stdbool.h>
#include <stdint.h>

#define COMMAND_TIMEOUT_MS 200
#define FULL_SPEED 3200
#define FULL_BRAKE 32
#define PWM_STEPS 800 /* 20 kHz */

#define ENABLE_PIN _BV(PB0) /* D8 */
#define PWM_PIN _BV(PB1)    /* D9. While it is low, an enabled bridge shorts the rails, which brakes. */
#define LED_PIN _BV(PB5)    /* D13, lit while an error keeps the motor off */
#define HAND_CHANNEL 0      /* A0 */
#define SUPPLY_CHANNEL 1    /* A1 */

/* In ADC counts. A series resistor keeps the hand throttle below HAND_UNPLUGGED; only the pull-up gets past it. */
#define HAND_AT_REST 20
#define HAND_AT_FULL 820
#define HAND_UNPLUGGED 960
#define SUPPLY_FULL_SCALE_MV 28500UL /* 5 V behind a divider of 47k and 10k */
#define SUPPLY_LOW_MV 5500
#define SUPPLY_HIGH_MV 26000
#define SUPPLY_HYSTERESIS_MV 1000
#define SUPPLY_SAG_MS 250 /* a launch may pull the supply down for a moment */

enum command {
    EXIT_SAFE_START = 0x83,
    FORWARD = 0x85,
    BRAKE = 0x92,
    GET_VARIABLE = 0xA1,
    GET_VERSION = 0xC2,
    STOP = 0xE0,
};

enum error {
    SAFE_START = 1 << 0,
    SERIAL_ERROR = 1 << 2,
    COMMAND_TIMEOUT = 1 << 3,
    LOW_SUPPLY = 1 << 5,
    HIGH_SUPPLY = 1 << 6,
};

enum variable { ERRORS = 0, PAST_ERRORS = 1, ANALOG_1 = 13, SPEED = 21, SUPPLY_MV = 23, UPTIME_MS = 28 };

#define INBOX_BYTES 64
#define DAMAGED 0xFF /* Stands in for a byte that was lost or misread. It is no command, so it raises an error. */

static volatile uint8_t inbox[INBOX_BYTES], inbox_head, inbox_tail;
static volatile uint8_t ticks;

static uint16_t errors = SAFE_START, past_errors;
static uint16_t speed, hand = UINT16_MAX, supply_mv;
static uint16_t uptime_ms, silent_ms, sagging_ms;

static void set_speed(uint16_t wanted) {
    speed = errors ? 0 : wanted;
    uint16_t steps = speed / (FULL_SPEED / PWM_STEPS);
    if (steps > 0 && steps < PWM_STEPS) {
        OCR1A = steps - 1;
        TCCR1A |= _BV(COM1A1);
    } else {
        /* Fast PWM cannot go below one step, so at either end the port holds the pin. */
        TCCR1A &= ~_BV(COM1A1);
        if (steps) PORTB |= PWM_PIN;
        else PORTB &= ~PWM_PIN;
    }
}

static void fail(uint16_t error) {
    errors |= error | SAFE_START;
    past_errors |= error;
    set_speed(0);
    PORTB |= LED_PIN;
}

static void send_word(uint16_t word) {
    for (uint8_t count = 0; count < 2; count++, word >>= 8) {
        loop_until_bit_is_set(UCSR0A, UDRE0);
        UDR0 = word;
    }
}

static uint16_t read_variable(uint8_t id) {
    switch (id) {
    case ERRORS: return errors;
    case PAST_ERRORS: {
        uint16_t past = past_errors;
        past_errors = 0;
        return past;
    }
    case ANALOG_1: return hand;
    case SPEED: return speed;
    case SUPPLY_MV: return supply_mv;
    case UPTIME_MS: return uptime_ms;
    default: return 0;
    }
}

/* A command's length with its data, or 0 if it is not one. */
static uint8_t length_of(uint8_t command) {
    switch (command) {
    case EXIT_SAFE_START: case GET_VERSION: case STOP: return 1;
    case BRAKE: case GET_VARIABLE: return 2;
    case FORWARD: return 3;
    default: return 0;
    }
}

static void run(const uint8_t *packet) {
    silent_ms = 0;
    errors &= ~COMMAND_TIMEOUT;
    switch (packet[0]) {
    case EXIT_SAFE_START:
        errors &= ~SERIAL_ERROR;
        if (errors == SAFE_START) {
            errors = 0;
            PORTB &= ~LED_PIN;
        }
        break;
    case FORWARD: {
        uint16_t wanted = packet[1] + 32 * packet[2];
        if (wanted > FULL_SPEED) fail(SERIAL_ERROR);
        else set_speed(wanted);
        break;
    }
    case BRAKE: /* Always in full: the bridge either drives or shorts the rails. */
        if (packet[1] > FULL_BRAKE) fail(SERIAL_ERROR);
        set_speed(0);
        break;
    case GET_VARIABLE: send_word(read_variable(packet[1])); break;
    case GET_VERSION:
        send_word('N' | 'S' << 8);
        send_word(0x0100);
        break;
    case STOP: fail(SAFE_START); break;
    }
}

static void receive(uint8_t byte) {
    static uint8_t packet[3], filled;
    if (byte & 0x80 && filled) { /* the command before this one was cut short */
        fail(SERIAL_ERROR);
        filled = 0;
    }
    packet[filled++] = byte;
    uint8_t length = length_of(packet[0]);
    if (filled < length) return;
    filled = 0;
    if (length) run(packet);
    else fail(SERIAL_ERROR);
}

static uint16_t hand_of(uint16_t counts) {
    if (counts >= HAND_UNPLUGGED) return UINT16_MAX;
    if (counts <= HAND_AT_REST) return 0;
    if (counts >= HAND_AT_FULL) return 4095;
    return (counts - HAND_AT_REST) * 4095UL / (HAND_AT_FULL - HAND_AT_REST);
}

/* Takes the conversion that the last tick began, and begins one on the other channel. */
static void sample(void) {
    if (ADCSRA & _BV(ADSC)) return;
    bool was_hand = (ADMUX & 0x0F) == HAND_CHANNEL;
    if (was_hand) hand = hand_of(ADC);
    else supply_mv = ADC * SUPPLY_FULL_SCALE_MV / 1024;
    ADMUX = _BV(REFS0) | (was_hand ? SUPPLY_CHANNEL : HAND_CHANNEL);
    ADCSRA |= _BV(ADSC);
}

static void watch_supply(void) {
    if (supply_mv >= SUPPLY_LOW_MV) sagging_ms = 0;
    else if (sagging_ms < SUPPLY_SAG_MS) sagging_ms++;
    else fail(LOW_SUPPLY);
    if (supply_mv > SUPPLY_HIGH_MV) fail(HIGH_SUPPLY);
    if (supply_mv >= SUPPLY_LOW_MV + SUPPLY_HYSTERESIS_MV) errors &= ~LOW_SUPPLY;
    if (supply_mv <= SUPPLY_HIGH_MV - SUPPLY_HYSTERESIS_MV) errors &= ~HIGH_SUPPLY;
}

static void every_millisecond(void) {
    uptime_ms++;
    if (silent_ms < COMMAND_TIMEOUT_MS) silent_ms++;
    else fail(COMMAND_TIMEOUT);
    sample();
    watch_supply();
    /* Fed here and nowhere else, so that the chip resets if the command timeout is no longer being counted. */
    wdt_reset();
}

ISR(TIMER0_COMPA_vect) { ticks++; }

ISR(USART_RX_vect) {
    bool damaged = UCSR0A & (_BV(FE0) | _BV(DOR0));
    uint8_t byte = UDR0, next = (inbox_head + 1) % INBOX_BYTES;
    if (next == inbox_tail) {
        inbox[(uint8_t)(inbox_head - 1) % INBOX_BYTES] = DAMAGED;
    } else {
        inbox[inbox_head] = damaged ? DAMAGED : byte;
        inbox_head = next;
    }
}

static void set_up(void) {
    MCUSR = 0;
    wdt_enable(WDTO_30MS);

    PORTB = ENABLE_PIN | LED_PIN;
    DDRB = ENABLE_PIN | PWM_PIN | LED_PIN;
    TCCR1A = _BV(WGM11); /* fast PWM up to ICR1 */
    ICR1 = PWM_STEPS - 1;
    TCCR1B = _BV(WGM13) | _BV(WGM12) | _BV(CS10);

    TCCR0A = _BV(WGM01);
    TCCR0B = _BV(CS01) | _BV(CS00);
    OCR0A = F_CPU / 64 / 1000 - 1;
    TIMSK0 = _BV(OCIE0A);

    PORTC = _BV(HAND_CHANNEL);
    ADMUX = _BV(REFS0) | HAND_CHANNEL;
    ADCSRA = _BV(ADEN) | _BV(ADSC) | _BV(ADPS2) | _BV(ADPS1) | _BV(ADPS0);

    UCSR0A = _BV(U2X0);
    UBRR0 = F_CPU / 8 / 115200 - 1;
    UCSR0B = _BV(RXEN0) | _BV(TXEN0) | _BV(RXCIE0);

    set_sleep_mode(SLEEP_MODE_IDLE);
    sei();
}

int main(void) {
    set_up();
    for (uint8_t counted = 0;;) {
        if (counted != ticks) {
            counted++;
            every_millisecond();
        } else if (inbox_tail != inbox_head) {
            receive(inbox[inbox_tail]);
            inbox_tail = (inbox_tail + 1) % INBOX_BYTES;
        } else {
            sleep_mode(); /* A byte that arrives just before this waits for the next tick, a millisecond at most. */
        }
    }
}
