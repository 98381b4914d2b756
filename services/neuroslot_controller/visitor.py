"""A person in the driving seat."""

from __future__ import annotations

import math
import time

import numpy as np

from neuroslot.history import History
from neuroslot_controller.power import Power

EXPIRY_S = 0.15


class Visitor:
    """A policy whose throttle is the newest that a person sent, until that expires."""

    def __init__(self, power: Power) -> None:
        self._power = power
        self._lease: tuple[float | None, float] = (0.0, -math.inf)

    def steer(self, throttle: float | None) -> None:
        """None follows the hand throttle on the box. Safe from any thread."""
        self._lease = (throttle, time.monotonic() + EXPIRY_S)

    def wish(self) -> float:
        throttle, until_s = self._lease
        if throttle is None and (reading := self._power.reading):
            throttle = reading.hand_throttle
        return (throttle or 0.0) if time.monotonic() < until_s else 0.0

    def throttle(self, history: History, explore: np.random.Generator | None) -> float:
        return self.wish()
