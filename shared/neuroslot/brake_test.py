"""Proof that the car which the camera has found is the one that the box powers.

Vision cannot see the throttle, so it might map a car that someone drives on the other lane. A policy would then drive
our car blind. So power is lifted once before any policy drives, and the car must slow down.
"""

from __future__ import annotations

from neuroslot.creep import PACE_LENGTHS_PER_S
from neuroslot.records import CarState, Status

SLOWED = 0.7
PATIENCE_S = 2.0
"""A car that only coasts loses that much of a creep's speed in under a second."""
FAILURE = (
    "the car that the camera follows does not slow down when power is cut. If it is on the other lane, "
    "take it off, delete vision/map in the data folder and restart"
)


class BrakeTest:
    def __init__(self) -> None:
        self._lifted: CarState | None = None
        self.passed = self.failed = False

    def lifts(self, state: CarState) -> bool:
        """Whether power must be off for this tick. Otherwise the car creeps."""
        if state.status is not Status.ON_TRACK:
            self._lifted = None  # It must not come to rest in a tunnel.
        elif self._lifted:
            self.passed = state.speed < SLOWED * self._lifted.speed
            self.failed = not self.passed and state.time_s - self._lifted.time_s > PATIENCE_S
        elif state.lengths_per_s > PACE_LENGTHS_PER_S / 2:
            self._lifted = state
        return self._lifted is not None
