"""A Pololu Simple Motor Controller, G2 or first generation, over its native USB interface."""

from __future__ import annotations

import errno
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import libusb_package
import usb.core
import usb.util

from neuroslot.box import BoxError, BoxReading
from neuroslot_controller.boxes import smc
from neuroslot_controller.boxes.claims import claim_file, claim_identity
from neuroslot_controller.boxes.driver import SILENT_S, BoxDriver

VENDOR = 0x1FFB
FIXED_TIMEOUT_MS = 200
"""What `fix_settings` sets: four missed commands, and still inside the limit."""
USB_NODES = Path("/dev/bus/usb")

_OUT, _IN = 0x40, 0xC0
_GET_SETTINGS, _SET_SETTINGS, _GET_VARIABLES = 0x81, 0x82, 0x83
_SET_SPEED, _EXIT_SAFE_START = 0x90, 0x91
_FORWARD, _BRAKE = 0, 2
_SETTINGS_BYTES = 132
_TRANSFER_MS = 12
"""For transfers on the control thread. `read` makes three at most."""
_PATIENT_MS = 500


class NotPluggedInError(BoxError):
    pass


@dataclass(frozen=True)
class _Setting:
    """Some bits of the 16-bit word at `offset` in the settings, and the values that are safe to drive with."""

    offset: int
    mask: int
    safe: range
    fixed: int
    fault: str
    change: str

    def is_safe(self, settings: bytes | bytearray) -> bool:
        return struct.unpack_from("<H", settings, self.offset)[0] & self.mask in self.safe

    def fix(self, settings: bytearray) -> None:
        (word,) = struct.unpack_from("<H", settings, self.offset)
        struct.pack_into("<H", settings, self.offset, word & ~self.mask | self.fixed)


@dataclass(frozen=True)
class _Generation:
    variables_bytes: int
    settings: tuple[_Setting, ...]


def _generation(variables_bytes: int, timeout_at: int, mode_at: int, unsafe_start: tuple[int, int]) -> _Generation:
    watchdog = _Setting(
        timeout_at,
        0xFFFF,
        range(1, smc.LONGEST_TIMEOUT_MS // 10 + 1),
        FIXED_TIMEOUT_MS // 10,
        f"its watchdog is off or slower than {smc.LONGEST_TIMEOUT_MS} ms",
        f"set the watchdog (command timeout) to {FIXED_TIMEOUT_MS} ms",
    )
    mode = _Setting(mode_at, 0xFF, range(1), 0, "its input mode is not Serial/USB", "set the input mode to Serial/USB")
    safe_start = _Setting(*unsafe_start, range(1), 0, "its safe start is disabled", "enabled safe start")
    return _Generation(variables_bytes, (watchdog, mode, safe_start))


_G1 = _generation(84, timeout_at=8, mode_at=16, unsafe_start=(3, 0xFF))
_G2 = _generation(94, timeout_at=12, mode_at=4, unsafe_start=(0, 1 << 3))
PRODUCTS = dict.fromkeys((0x98, 0x9A, 0x9C, 0x9E, 0xA1), _G1) | dict.fromkeys((0xA3, 0xA5, 0xA7, 0xA9), _G2)


class UsbBox(BoxDriver):
    """A `neuroslot.box.Box`. Without a serial number it takes the only board there is, and then keeps to that one."""

    def __init__(self, serial_number: str | None = None) -> None:
        super().__init__(_name_of(serial_number))
        self._serial_number = serial_number
        self._device: Any = None
        self._driven_at = self._heard_at = 0.0

    def arm(self) -> None:
        with self._closing_on_failure():
            self._open()
            if faults := [setting.fault for setting in self._unsafe(self._get_settings())]:
                raise BoxError(f"{self._name} is not safe to drive: {', '.join(faults)}; run `neuroslot doctor --fix`")
            self._resume(_PATIENT_MS)
            self._poll(_PATIENT_MS)
            self._driven_at = self._heard_at

    def fix_settings(self) -> list[str]:
        """Store the settings that `arm` insists on in the board's flash, and say what changed. Leaves it closed."""
        with self._closing_on_failure():
            self._open()
            settings = bytearray(self._get_settings())
            if unsafe := self._unsafe(settings):
                for setting in unsafe:
                    setting.fix(settings)
                self._device.ctrl_transfer(_OUT, _SET_SETTINGS, 0, 0, settings, _PATIENT_MS)
                if self._unsafe(self._get_settings()):
                    raise BoxError(f"{self._name} did not keep its new settings; set them in Pololu's Control Center")
        self.close()
        return [setting.change for setting in unsafe]

    def drive(self, throttle: float) -> None:
        self._require_armed()
        with self._closing_on_failure(), self._tolerating_lateness(self._driven_at):
            self._device.ctrl_transfer(_OUT, _SET_SPEED, smc.speed_of(throttle), _FORWARD, None, _TRANSFER_MS)
            self._driven_at = time.monotonic()

    def read(self) -> BoxReading:
        self._require_armed()
        with self._closing_on_failure(), self._tolerating_lateness(self._heard_at):
            self._poll(_TRANSFER_MS)
        return self._require_armed()

    @contextmanager
    def _tolerating_lateness(self, succeeded_at: float) -> Iterator[None]:
        """A transfer that times out is made up for by the next; if none gets through, the watchdog cuts power."""
        try:
            yield
        except usb.core.USBTimeoutError:
            if time.monotonic() - succeeded_at > SILENT_S:
                raise

    def _explain(self, error: OSError) -> BoxError:
        if error.errno == errno.EACCES:
            remedy = "install the udev rule, join the group dialout and plug it in again"
            return BoxError(f"no permission to open {self._name}; {remedy}")
        return BoxError(f"lost {self._name} ({error.strerror or error}); check its USB cable")

    def _open(self) -> None:
        self.close()
        self._device, self._serial_number = self._find()
        self._name = _name_of(self._serial_number)
        claim_identity(self._held, self._serial_number, self._name)
        if (node := USB_NODES / f"{self._device.bus:03}" / f"{self._device.address:03}").exists():
            claim_file(self._held, node, self._name)
        self._held.callback(self._brake, _PATIENT_MS)
        self._brake(_PATIENT_MS)

    def _find(self) -> tuple[Any, str]:
        backend = libusb_package.get_libusb1_backend()
        try:
            devices = usb.core.find(find_all=True, backend=backend, idVendor=VENDOR)
        except usb.core.NoBackendError as error:
            raise NotPluggedInError("this computer shows no USB; a container needs /dev/bus/usb mounted") from error
        boards = {}
        for device in devices:
            if device.idProduct in PRODUCTS:
                self._held.callback(usb.util.dispose_resources, device)
                # Asked for directly: the `serial_number` property turns a lack of permission into a ValueError.
                language = usb.util.get_langids(device)[0]
                boards[usb.util.get_string(device, device.iSerialNumber, language)] = device
        if self._serial_number is None and len(boards) > 1:
            raise BoxError(f"several Pololu boxes are plugged in ({', '.join(boards)}); name one as pololu-usb:SERIAL")
        for serial_number, device in boards.items():
            if self._serial_number in (None, serial_number):
                return device, serial_number
        others = f" (found {', '.join(boards)})" if boards else ""
        raise NotPluggedInError(f"{self._name} is not plugged in{others}; check its USB cable")

    def _unsafe(self, settings: bytes | bytearray) -> list[_Setting]:
        return [setting for setting in PRODUCTS[self._device.idProduct].settings if not setting.is_safe(settings)]

    def _get_settings(self) -> bytes:
        return self._get(_GET_SETTINGS, _SETTINGS_BYTES, _PATIENT_MS)

    def _get(self, request: int, size: int, timeout_ms: int) -> bytes:
        data = bytes(self._device.ctrl_transfer(_IN, request, 0, 0, size, timeout_ms))
        if len(data) != size:
            raise OSError(f"it sent {len(data)} bytes for {size}")
        return data

    def _poll(self, timeout_ms: int) -> None:
        variables = self._get(_GET_VARIABLES, PRODUCTS[self._device.idProduct].variables_bytes, timeout_ms)
        values = [struct.unpack_from("<H", variables, 2 * variable)[0] for variable in smc.READING]
        self._latest, self._heard_at = smc.reading_of(*values), time.monotonic()
        if smc.is_only_latched(values[0]):
            self._resume(timeout_ms)

    def _brake(self, timeout_ms: int) -> None:
        self._device.ctrl_transfer(_OUT, _SET_SPEED, smc.FULL_BRAKE, _BRAKE, None, timeout_ms)

    def _resume(self, timeout_ms: int) -> None:
        self._brake(timeout_ms)
        self._device.ctrl_transfer(_OUT, _EXIT_SAFE_START, 0, 0, None, timeout_ms)


def _name_of(serial_number: str | None) -> str:
    return f"the Pololu box {serial_number or ''}".rstrip()
