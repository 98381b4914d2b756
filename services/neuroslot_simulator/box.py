"""A Pololu Simple Motor Controller as its compact serial protocol shows it. It does no I/O and reads no clock."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

FULL_SPEED = 3200
SAFE_START, SERIAL_ERROR, COMMAND_TIMEOUT = 1 << 0, 1 << 2, 1 << 3
UNPLUGGED = 0xFFFF
VERSION = bytes([0xA3, 0x00, 0x04, 0x01])
"""The product id of a G2 18v15, then the firmware's minor and major version."""

EXIT_SAFE_START, FORWARD, REVERSE, BRAKE, GET_VARIABLE, GET_VERSION, STOP = 0x83, 0x85, 0x86, 0x92, 0xA1, 0xC2, 0xE0
DATA_BYTES = {EXIT_SAFE_START: 0, FORWARD: 2, REVERSE: 2, BRAKE: 1, GET_VARIABLE: 1, GET_VERSION: 0, STOP: 0}


class PowerChange(NamedTuple):
    time_s: float
    throttle: float
    cause: str
    """`command`, `watchdog` or `error`."""


class PololuBox:
    """Any error stops the motor and latches safe start, as does power-up. Every valid command feeds the watchdog."""

    def __init__(self, now_s: float, timeout_s: float = 0.2) -> None:
        """A `timeout_s` of 0 means no watchdog, as a box leaves the factory."""
        self.timeout_s = timeout_s
        self.hand: int | None = None
        """The hand throttle on analog input 1, from 0 to 4095."""
        self.supply_mv = 14_800
        self.throttle = 0.0
        """Negative in reverse."""
        self.errors = self._past_errors = SAFE_START
        self.watchdog_trips = 0
        self.timeouts_under_power = 0
        """The trips at which the motor was running: the box had to cut power because its host had not."""
        self.changes: deque[PowerChange] = deque(maxlen=2000)
        self._began_s = self._fed_s = now_s
        self._command = bytearray()

    def receive(self, data: bytes, now_s: float) -> bytes:
        """Take bytes from the host, in pieces of any size, and return the replies."""
        self.watch(now_s)
        replies = b""
        for byte in data:
            is_command = byte >= 0x80
            if is_command == bool(self._command) or (is_command and byte not in DATA_BYTES):
                self._command.clear()
                self._fail(SERIAL_ERROR, now_s, "error")
            if self._command or byte in DATA_BYTES:
                self._command.append(byte)
                if len(self._command) > DATA_BYTES[self._command[0]]:
                    replies += self._obey(bytes(self._command), now_s)
                    self._command.clear()
        return replies

    def watch(self, now_s: float) -> None:
        """Let the watchdog act, if it is due."""
        due_s = self._fed_s + self.timeout_s
        if self.timeout_s and now_s > due_s and not self.errors & COMMAND_TIMEOUT:
            self.watchdog_trips += 1
            self.timeouts_under_power += self.throttle != 0
            self._fail(COMMAND_TIMEOUT, due_s, "watchdog")

    def _obey(self, command: bytes, now_s: float) -> bytes:
        self._fed_s = now_s
        self.errors &= ~COMMAND_TIMEOUT
        code, *data = command
        if code == GET_VERSION:
            return VERSION
        if code == GET_VARIABLE:
            return (self._variable(data[0], now_s) & 0xFFFF).to_bytes(2, "little")
        if code == EXIT_SAFE_START:
            self.errors = 0
        elif code == STOP:
            self._fail(SAFE_START, now_s, "command")
        elif code == BRAKE:
            self._power(0.0, now_s, "command")
        elif (speed := data[0] + 32 * data[1]) > FULL_SPEED:
            self._fail(SERIAL_ERROR, now_s, "error")
        elif not self.errors:
            self._power((speed if code == FORWARD else -speed) / FULL_SPEED, now_s, "command")
        return b""

    def _variable(self, number: int, now_s: float) -> int:
        if number == 1:
            past, self._past_errors = self._past_errors, self.errors
            return past
        hand, speed = UNPLUGGED if self.hand is None else self.hand, round(self.throttle * FULL_SPEED)
        uptime_ms = int((now_s - self._began_s) * 1000)
        known = {0: self.errors, 12: hand, 13: hand, 20: speed, 21: speed, 23: self.supply_mv, 24: 280}
        return (known | {28: uptime_ms, 29: uptime_ms >> 16}).get(number, 0)

    def _fail(self, error: int, now_s: float, cause: str) -> None:
        self.errors |= error | SAFE_START
        self._past_errors |= self.errors
        self._power(0.0, now_s, cause)

    def _power(self, throttle: float, now_s: float, cause: str) -> None:
        if throttle != self.throttle:
            self.throttle = throttle
            self.changes.append(PowerChange(now_s, throttle, cause))
