"""The box as the control thread sees it: it never raises, and it comes back by itself."""

from __future__ import annotations

import logging
import math
import threading

from neuroslot.box import Box, BoxError, BoxReading
from neuroslot_controller import metrics

FEED_S = 0.04
"""How often the box's watchdog is fed while the throttle stays the same."""
READ_S = 0.06

log = logging.getLogger(__name__)


class Power:
    """The control thread owns the box while it is armed, and `run`'s thread while it is not."""

    def __init__(self, box: Box) -> None:
        """Arms the box, or raises BoxError."""
        box.arm()
        self._box = box
        self._lost = threading.Event()
        self._loss = ""
        self._driven_s = self._read_s = -math.inf
        self.throttle = 0.0
        self.reading: BoxReading | None = None
        metrics.BOX_ARMED.set(1)

    @property
    def trouble(self) -> str:
        """What keeps the box from driving, if anything."""
        if self._lost.is_set():
            return self._loss
        return ", ".join(self.reading.errors) if self.reading else "its first reading"

    def apply(self, throttle: float, now_s: float) -> None:
        if self._lost.is_set() or (throttle == self.throttle and now_s - self._driven_s < FEED_S):
            return
        try:
            self._box.drive(throttle)
            self.throttle, self._driven_s = throttle, now_s
        except BoxError as error:
            self._lose(error)
        metrics.THROTTLE.set(self.throttle)

    def poll(self, now_s: float, after_tick: bool) -> None:
        """Read the box just after a decision, when the next is furthest away, or when there has been none."""
        if self._lost.is_set() or now_s - self._read_s < (READ_S / 2 if after_tick else 1.5 * READ_S):
            return
        try:
            self.reading, self._read_s = self._box.read(), now_s
            metrics.SUPPLY.set(self.reading.supply_v)
        except BoxError as error:
            self._lose(error)

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            if self._lost.wait(0.2):
                try:
                    self._box.arm()
                except BoxError as error:
                    self._loss = str(error)
                    stopping.wait(0.3)
                else:
                    metrics.BOX_ARMED.set(1)
                    self._lost.clear()

    def close(self) -> None:
        """Call it on the control thread. A box that is being armed has no power to cut."""
        if not self._lost.is_set():
            self._box.close()

    def _lose(self, error: BoxError) -> None:
        log.warning("%s", error)
        metrics.BOX_ARMED.set(0)
        self._box.close()
        self.throttle, self.reading, self._loss = 0.0, None, str(error)
        self._lost.set()
