"""What the passes say about grip, as chances on a grid.

Grip varies from pass to pass around its bend's, and from bend to bend around the car's, so one crash of a magnet car
is news about the whole track. `likelihoods` has a row for each pass; `weights` has one for each stretch.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from neuroslot.records import Floats

STEP = 0.015
OFFSETS = STEP * np.arange(-40, 66)
"""The grips that are tried, as logarithms of their ratio to the hardest load that is known to hold."""
WANDERS = {0.02: 0.2, 0.03: 0.4, 0.042: 0.3, 0.06: 0.09, 0.09: 0.01}
"""How much grip may vary from pass to pass, and how likely each is before any evidence."""
BEND_SPREADS = {0.02: 0.6, 0.05: 0.3, 0.11: 0.1}


def _blur(spread: float) -> Floats:
    """Row i is a normal distribution about grip i, with what falls off the grid kept at its edge."""
    places = np.arange(-len(OFFSETS), 2 * len(OFFSETS))
    blur = np.exp(-0.5 * ((places - np.arange(len(OFFSETS))[:, None]) * STEP / spread) ** 2)
    blur = np.add.reduceat(blur, [0, *range(len(OFFSETS) + 1, 2 * len(OFFSETS))], axis=1)
    return np.asarray(np.where(blur > 1e-30, blur, 0.0) / blur.sum(axis=1, keepdims=True))


BLURS = {spread: _blur(spread) for spread in (*WANDERS, *BEND_SPREADS)}


class Belief(NamedTuple):
    grips: Floats
    next_pass: Floats
    """For each stretch, the chance that its next pass meets each grip."""
    overall: Floats
    """The chance of each grip being the car's."""
    wander: float
    """The likeliest of `WANDERS`."""

    def grip(self, chance: float) -> Floats:
        """For each stretch, the grip that a pass falls short of with this chance."""
        return np.array([self._quantile(row, chance) for row in self.next_pass])

    @property
    def doubt(self) -> float:
        """How far apart a low and a high guess of the car's grip lie, as a share."""
        return self._quantile(self.overall, 0.85) / self._quantile(self.overall, 0.15) - 1

    def _quantile(self, chances: Floats, chance: float) -> float:
        below = np.log(np.cumsum(chances) + 1e-12)
        return float(np.interp(np.log(chance), below, self.grips * (1 + STEP / 2)))


def infer(grips: Floats, likelihoods: Floats, weights: Floats) -> Belief:
    """Average over how much grip varies between passes and between bends, by how well each explains the passes."""
    scores, next_passes, overalls = [], [], []
    for wander, wander_prior in WANDERS.items():
        by_stretch = weights @ np.log(likelihoods @ BLURS[wander].T)
        for spread, spread_prior in BEND_SPREADS.items():
            score, overall, stretches = _pool(by_stretch, spread)
            scores.append(score + np.log(wander_prior * spread_prior))
            next_passes.append(stretches @ BLURS[wander])
            overalls.append(overall)
    shares = np.exp(np.array(scores) - max(scores))
    shares /= shares.sum()
    wander = list(WANDERS)[int(shares.reshape(len(WANDERS), -1).sum(axis=1).argmax())]
    return Belief(grips, np.tensordot(shares, np.array(next_passes), 1), shares @ np.array(overalls), wander)


def log_chance(likelihoods: Floats, weights: Floats, wander: float) -> float:
    """Of the passes, over all grips."""
    return _pool(weights @ np.log(likelihoods @ BLURS[wander].T), 0.05)[0]


def _pool(log_likelihoods: Floats, spread: float) -> tuple[float, Floats, Floats]:
    """From each stretch's own evidence: the log of its total chance, and the car's and each stretch's posterior."""
    peaks = log_likelihoods.max(axis=1, keepdims=True)
    own = np.exp(np.maximum(log_likelihoods - peaks, -60.0))
    votes = own @ BLURS[spread].T
    logs = np.log(votes).sum(axis=0)
    overall = np.exp(np.maximum(logs - logs.max(), -200.0))
    stretches = own * ((overall / votes) @ BLURS[spread])
    score = float(peaks.sum() + logs.max() + np.log(overall.sum()))
    return score, overall / overall.sum(), stretches / stretches.sum(axis=1, keepdims=True)
