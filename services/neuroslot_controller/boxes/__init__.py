"""Drivers for the boxes that power the track."""

from __future__ import annotations

import re

from neuroslot.box import Box
from neuroslot.errors import NeuroslotError
from neuroslot_controller.boxes.pololu_usb import UsbBox
from neuroslot_controller.boxes.serial_box import SerialBox

__all__ = ["open_box"]

_WATCHDOG_REMEDIES = {
    "pololu-serial": "plug in its USB and run `neuroslot doctor --box pololu-usb --fix`",
    "arduino": "flash it with the firmware in deploy/firmware",
}


def open_box(spec: str) -> Box:
    """The box that `KIND[:ADDRESS]` names. Nothing is opened until it is armed."""
    kind, _, address = spec.partition(":")
    if kind == "pololu-usb":
        return UsbBox(address or None)
    if kind not in _WATCHDOG_REMEDIES:
        raise NeuroslotError(f"{spec!r} is not a box; give pololu-usb[:SERIAL], pololu-serial:PORT or arduino:PORT")
    if not address:
        raise NeuroslotError(f"the box {kind} needs its port, as in {kind}:/dev/ttyACM0")
    if "://" in address:
        url = re.fullmatch(r"socket://(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", address)
        if not url or not 0 < int(url[1]) < 65536:
            raise NeuroslotError(f"{address!r} is not a box's port; give a device's path or socket://HOST:PORT")
    return SerialBox(address, _WATCHDOG_REMEDIES[kind])
