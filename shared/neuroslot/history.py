"""The recent past that a policy decides from."""

from __future__ import annotations

import numpy as np

from neuroslot.records import Floats

DEPTH = 16


class History:
    """The last `DEPTH` ticks of an episode, newest first. Before its start the car stood still without power.

    Whoever drives keeps the history, so a policy needs no memory: it can take over in mid-lap, and it sees the
    throttle that was really applied, after any ceiling.
    """

    def __init__(self) -> None:
        self.position: Floats = np.zeros(DEPTH)
        self.speed: Floats = np.zeros(DEPTH)
        self.slip_rad: Floats = np.zeros(DEPTH)
        self.throttle: Floats = np.zeros(DEPTH)
        """`throttle[0]` was chosen one tick before `position[0]` was seen."""
        self.step = -1
        """The newest state's step in the episode, from 0."""

    def observe(self, position: float, speed: float, slip_rad: float) -> None:
        self.step += 1
        if self.step == 0:
            self.position[:] = position
        _push(self.position, position)
        _push(self.speed, speed)
        _push(self.slip_rad, slip_rad)

    def apply(self, throttle: float) -> None:
        _push(self.throttle, throttle)


def _push(values: Floats, newest: float) -> None:
    values[1:] = values[:-1]
    values[0] = newest
