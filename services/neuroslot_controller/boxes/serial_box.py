"""A box that speaks Pololu's compact serial protocol: a Simple Motor Controller, the Arduino firmware, the simulator.

Replies are bare numbers with no framing, so each question ends by asking for the firmware version. That answer never
changes and marks where the reply ends: a reply that is late is simply collected later, and one that gained or lost a
byte is thrown away without shifting those after it.
"""

from __future__ import annotations

import struct
import time
from collections.abc import Sequence

from neuroslot.box import BoxError, BoxReading
from neuroslot_controller.boxes import smc
from neuroslot_controller.boxes.driver import SILENT_S, BoxDriver
from neuroslot_controller.boxes.serial_port import SerialPort
from neuroslot_controller.boxes.smc import Variable

_FORWARD, _GET_VARIABLE = 0x85, 0xA1
_EXIT_SAFE_START = b"\x83"
_BRAKE = bytes([0x92, smc.FULL_BRAKE])
_GET_VERSION = b"\xc2"
_STOP = b"\xe0"
_VERSION_BYTES = 4

HANDSHAKE_S = 3.0
"""Opening the port resets an Arduino, which hears nothing until its bootloader is done."""
ARM_S = 4.5
REPLY_WAIT_S = 0.002
"""How long `read` holds up the control thread. A later reply is collected by the next call."""
_SILENT_READS = 5
_PROOF_SILENCES_MS = (230, 245, 255)
_TIMEOUT_STEP_MS = 10


class SerialBox(BoxDriver):
    """A `neuroslot.box.Box`."""

    def __init__(self, address: str, watchdog_remedy: str) -> None:
        super().__init__(f"the box at {address}")
        self._port = SerialPort(address)
        self._watchdog_remedy = watchdog_remedy
        self._version = b""
        self._reply = b""
        self._asked: Sequence[Variable] = ()
        self._heard_at = 0.0
        self._unanswered_reads = 0

    def arm(self) -> None:
        self.close()
        with self._closing_on_failure():
            self._port.open(self._held)
            deadline = time.monotonic() + ARM_S
            self._shake_hands()
            self._held.callback(self._cut_power)
            self._prove_watchdog(deadline)
            self._port.send(_BRAKE + _EXIT_SAFE_START)
            self._accept(self._fetch(smc.READING))

    def drive(self, throttle: float) -> None:
        self._require_armed()
        high, low = divmod(smc.speed_of(throttle), 32)
        with self._closing_on_failure():
            self._port.send(bytes([_FORWARD, low, high]))

    def read(self) -> BoxReading:
        self._require_armed()
        self._unanswered_reads += 1
        with self._closing_on_failure():
            if self._asked:
                self._accept(self._collect(0))
            if not self._asked:
                self._ask(smc.READING)
                self._accept(self._collect(REPLY_WAIT_S))
            # Reads are counted as well as time, so that a pause of this process is not held against the box.
            if self._unanswered_reads >= _SILENT_READS and time.monotonic() - self._heard_at > SILENT_S:
                raise TimeoutError("it stopped answering")
        return self._require_armed()

    def _cut_power(self) -> None:
        self._port.send(_BRAKE + _STOP)

    def _explain(self, error: OSError) -> BoxError:
        return BoxError(f"lost {self._name} ({error}); check its cable and power")

    def _shake_hands(self) -> None:
        deadline = time.monotonic() + HANDSHAKE_S
        while time.monotonic() < deadline:
            self._port.receive()
            self._port.send(_GET_VERSION * 2)
            reply, patience = b"", time.monotonic() + 0.3
            while len(reply) < 2 * _VERSION_BYTES and time.monotonic() < patience:
                reply += self._port.receive(patience - time.monotonic())
            self._version = reply[:_VERSION_BYTES]
            if any(reply) and reply == self._version * 2 and len(self._version) == _VERSION_BYTES:
                return
        raise BoxError(f"{self._name} does not answer; check that this is its port and that it is powered and flashed")

    def _prove_watchdog(self, deadline: float) -> None:
        """Go silent with the motor off, and see the box report a timeout. Settings cannot be read over serial.

        A busy host oversleeps, which would let a slow watchdog pass. So each silence is measured on the box's own
        clock, and one that came out too long or too short proves nothing and is tried again.
        """
        question = (Variable.PAST_ERRORS, Variable.UPTIME_MS)
        silences_ms = list(_PROOF_SILENCES_MS)
        while silences_ms:
            if time.monotonic() > deadline:
                raise BoxError(f"could not time the watchdog of {self._name}; close what keeps this computer busy")
            self._port.send(_BRAKE + _EXIT_SAFE_START)
            self._fetch(question)  # reading past errors clears them
            began = time.monotonic()
            errors_before, began_ms = self._fetch(question)
            time.sleep(max(0.0, began + silences_ms[0] / 1000 - time.monotonic()))
            errors_after, ended_ms = self._fetch(question)
            silent_ms = (ended_ms - began_ms) % 2**16 or (time.monotonic() - began) * 1000
            if errors_after & ~errors_before & smc.COMMAND_TIMEOUT:
                if silent_ms < smc.LONGEST_TIMEOUT_MS + _TIMEOUT_STEP_MS:
                    return
            elif silent_ms > silences_ms[0] - _TIMEOUT_STEP_MS:
                del silences_ms[0]
        raise BoxError(
            f"the watchdog of {self._name} is off or slower than {smc.LONGEST_TIMEOUT_MS} ms; {self._watchdog_remedy}"
        )

    def _accept(self, values: tuple[int, ...] | None) -> None:
        if values:
            self._latest = smc.reading_of(*values)
            self._heard_at, self._unanswered_reads = time.monotonic(), 0
            if smc.is_only_latched(values[0]):
                self._port.send(_BRAKE + _EXIT_SAFE_START)

    def _fetch(self, variables: Sequence[Variable]) -> tuple[int, ...]:
        deadline = time.monotonic() + SILENT_S
        while time.monotonic() < deadline:
            self._ask(variables)
            if values := self._collect(deadline - time.monotonic()):
                return values
        raise TimeoutError("it stopped answering")

    def _ask(self, variables: Sequence[Variable]) -> None:
        self._port.receive()
        self._asked, self._reply = variables, b""
        self._port.send(b"".join(bytes([_GET_VARIABLE, variable]) for variable in variables) + _GET_VERSION)

    def _collect(self, wait_s: float) -> tuple[int, ...] | None:
        """The values asked for. None if the reply is still to come, or was garbled and must be asked for again."""
        deadline = time.monotonic() + wait_s
        layout = struct.Struct(f"<{len(self._asked)}H{_VERSION_BYTES}x")
        while True:
            self._reply += self._port.receive(deadline - time.monotonic())
            if len(self._reply) >= layout.size or self._reply.endswith(self._version):
                self._asked = ()
                whole = len(self._reply) == layout.size and self._reply.endswith(self._version)
                return layout.unpack(self._reply) if whole else None
            if time.monotonic() >= deadline:
                return None
