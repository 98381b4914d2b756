"""Plans that take each bend as hard as they are meant to.

The model's slide is crude, and wrong by another amount in each bend. But it is wrong alike for every policy, so real
peaks are a steady multiple of rehearsed ones. A sliding car's plan has reins, a slide cap and a highest load for each
bend, which are tightened or let out until its rehearsed peaks, times those multiples, are the wanted ones.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from neuroslot.policies.dyna import DynaPolicy
from neuroslot.policies.file import PolicyFile
from neuroslot.records import Floats
from neuroslot_learner.dyna.model import Knowledge
from neuroslot_learner.dyna.peaks import Peaks, mean_peaks
from neuroslot_learner.dyna.rehearsal import rehearse

LAPS = 3
"""Of a rehearsal. Peaks depend on where the ticks happen to fall."""
ADJUSTMENTS = 2
ELASTICITY = np.array([1.15, 1.0])
"""A peak grows about as this power of its rein."""
LOOSENING = np.array([1.15, 1.04])
"""The most in one adjustment."""
LOOSEST = np.array([2.1, 1.2])
"""In wanted peaks. A rein that does not bite on a usual pass must still do so on a poor one."""
TIGHTEST = np.array([0.5, 0.7])
"""In usual reins."""


class Reins:
    def __init__(self, peaks: Peaks, rng: np.random.Generator) -> None:
        self._peaks, self._rng = peaks, rng
        self._last: Floats | None = None

    def plan(
        self,
        knowledge: Knowledge,
        course: Floats,
        likely: Floats,
        usual: Floats,
        wanted: Floats,
        drivers: Mapping[int, DynaPolicy],
    ) -> tuple[PolicyFile, float]:
        """As `Knowledge.plan`, for `wanted` mean peaks if the `likely` course is true. `drivers` drove lately."""

        def imagined(policy: DynaPolicy) -> Floats:
            return mean_peaks(knowledge.layout, likely, rehearse(policy, knowledge.car, likely, LAPS).states)

        gains = self._peaks.gains({version: imagined(policy) for version, policy in drivers.items()})
        driven = np.isfinite(self._peaks.latest()[:, :1])
        loosest = np.where(driven, np.maximum(LOOSEST * wanted, TIGHTEST * usual), usual)
        reins = np.where(np.isfinite(gains), usual if self._last is None else self._last, usual)
        for _ in range(ADJUSTMENTS if np.isfinite(gains).any() else 0):
            expected = gains * imagined(DynaPolicy(knowledge.plan(course.copy(), self._rng, reins)[0]))
            change = np.nan_to_num((wanted / expected) ** (1 / ELASTICITY), nan=1.0)
            reins = np.clip(reins * np.clip(change, 0.7, LOOSENING), TIGHTEST * usual, loosest)
        self._last = reins
        return knowledge.plan(course, self._rng, reins)
