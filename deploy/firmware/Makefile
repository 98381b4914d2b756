# Needs gcc-avr and avr-libc, and avrdude to flash. A Nano with the old bootloader takes BAUD=57600.
PORT ?= /dev/ttyACM0
BAUD ?= 115200
BUILD ?= build

.PHONY: flash

$(BUILD)/box.hex: $(BUILD)/box.elf
	avr-objcopy -O ihex $< $@

$(BUILD)/box.elf: box.c
	mkdir -p $(BUILD)
	avr-gcc -mmcu=atmega328p -DF_CPU=16000000UL -std=gnu11 -Os -Wall -Wextra -Werror -o $@ $<

flash: $(BUILD)/box.hex
	avrdude -p atmega328p -c arduino -P $(PORT) -b $(BAUD) -U flash:w:$<:i
