"""The first policy on a new track: it creeps, and shakes the throttle so that the motor shows how it responds."""

from __future__ import annotations

import numpy as np

from neuroslot.history import DEPTH, History
from neuroslot.policies.file import PolicyFile

SHAKE = 0.06 * np.array([1, 1, 1, 1, -1, -1, -1, 1, 1, 1, -3, -3, 1, 1, 0, 0])
"""Added to the throttle tick by tick. It sums to nothing over a history, so it leaves the mean throttle alone."""
GAIN = 0.12
HIGHEST_THROTTLE = 0.55


class ScoutPolicy:
    """Holds a speed for each position, knowing nothing of the car."""

    def __init__(self, file: PolicyFile) -> None:
        self._speeds = np.maximum(file.tensor("speeds", None).astype(np.float64), 1e-3)

    def throttle(self, history: History, explore: np.random.Generator | None) -> float:
        wanted = self._speeds[int(history.position[0] * len(self._speeds)) % len(self._speeds)]
        shortfall = max(1 - history.speed[:3].mean() / wanted, -3.0)
        # Building on the mean of past throttles makes this an integrating controller with no memory of its own.
        steady = history.throttle[: min(max(history.step, 1), DEPTH) if shortfall > 0.9 else DEPTH].mean()
        shake = SHAKE[history.step % DEPTH] if shortfall < 0.9 else 0.0
        return float(min(max(steady + GAIN * shortfall + shake, 0.0), HIGHEST_THROTTLE))
