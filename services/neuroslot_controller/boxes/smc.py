"""What a Pololu Simple Motor Controller's numbers mean, over USB and serial alike. The Arduino firmware copies them."""

from __future__ import annotations

from enum import IntEnum

from neuroslot.box import BoxReading

FULL_SPEED = 3200
FULL_BRAKE = 32
LONGEST_TIMEOUT_MS = 250
"""A box whose command timeout is longer than this, or off, is never armed."""

SAFE_START, SERIAL_ERROR, COMMAND_TIMEOUT = 1 << 0, 1 << 2, 1 << 3
_ERROR_WORDS = (
    "safe start, after a reset or a gap in its commands",
    "an input that it requires is disconnected",
    "a garbled serial command",
    "its watchdog ran out",
    "a limit or kill switch",
    "the supply voltage is too low",
    "the supply voltage is too high",
    "overheating",
    "a short circuit or driver fault",
    "the ERR line is high",
)
_ANALOG_FULL_SCALE = 4095


class Variable(IntEnum):
    """A variable's id over serial, which is also its index among the 16-bit words that USB returns."""

    ERRORS = 0
    PAST_ERRORS = 1
    ANALOG_1 = 13
    SUPPLY_MV = 23
    UPTIME_MS = 28


READING = (Variable.ERRORS, Variable.ANALOG_1, Variable.SUPPLY_MV)


def speed_of(throttle: float) -> int:
    """0..3200. Anything that is not a positive number, NaN included, is 0."""
    return round(min(throttle, 1.0) * FULL_SPEED) if throttle > 0 else 0


def is_only_latched(errors: int) -> bool:
    """Whether the motor is off only for a cause that has passed, so that leaving safe start lets it run."""
    return errors != 0 and errors & ~(SAFE_START | SERIAL_ERROR | COMMAND_TIMEOUT) == 0


def reading_of(errors: int, analog: int, supply_mv: int) -> BoxReading:
    """From the values of READING."""
    # Every error also latches safe start, which would only bury the cause.
    causes = errors & ~SAFE_START or errors
    return BoxReading(
        hand_throttle=analog / _ANALOG_FULL_SCALE if analog <= _ANALOG_FULL_SCALE else None,
        supply_v=supply_mv / 1000,
        errors=tuple(
            _ERROR_WORDS[bit] if bit < len(_ERROR_WORDS) else f"error bit {bit}"
            for bit in range(16)
            if causes >> bit & 1
        ),
    )
