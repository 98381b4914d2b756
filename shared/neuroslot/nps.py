"""Neuralgic Pattern Selection (Kietzmann and Riedmiller, 2009): train most where things go wrong.

The paper's procedure is `failure_density`, `pattern_weights`, then `draw` (NPS) or `draw_with_crashes` (NPS-neg).
A histogram has position on its last axis. Where it has two axes, which the paper left open, the first is speed.
"""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neuroslot.records import Floats

Indices: TypeAlias = NDArray[np.intp]

SIGMA, WINDOW = 3.0, 10
"""The paper's, in bins."""
WORST_COST_IN_CRASHES = 10.0
"""When cost stands in for crashes, the worst bin counts as this many, and the best as none."""
FEW_OF_MANY = 20


def position_bins(positions: ArrayLike, bins: int) -> Indices:
    return (np.asarray(positions, np.float64) % 1.0 * bins).astype(np.intp) % bins


def failure_density(crash_positions: ArrayLike, bins: int = 100, sigma: float = SIGMA, window: int = WINDOW) -> Floats:
    """The paper's histogram over position. It gives a bin as "0.01 %" of the lap, which we read as 0.01."""
    return neuralgic_density(np.bincount(position_bins(crash_positions, bins), minlength=bins), sigma, window)


def neuralgic_density(crashes: ArrayLike, sigma: float = SIGMA, window: int = WINDOW) -> Floats:
    """Start from a uniform histogram; for each crash add a Gaussian to its bin and the `window` before it; normalise.

    A bin starts at 1, and the Gaussian peaks at 1 in the crash's own bin. Bins wrap at the start line.
    """
    trouble = np.asarray(crashes, np.float64)
    if trouble.ndim == 2:
        speed_bins = np.arange(len(trouble))
        trouble = _gaussian(speed_bins[:, None] - speed_bins, sigma) @ trouble
    density = np.ones(trouble.shape)
    for back in range(min(window + 1, trouble.shape[-1])):
        density += _gaussian(back, sigma) * np.roll(trouble, -back, axis=-1)
    density /= density.sum()
    return density


def _gaussian(distance: ArrayLike, sigma: float) -> Floats:
    return np.exp(-0.5 * (np.asarray(distance, np.float64) / sigma) ** 2)


def cost_as_crashes(bins: Indices, expected_costs: ArrayLike, size: int, by: Literal["cost", "variance"]) -> Floats:
    """For tasks where nothing fails outright: each bin's mean or variance of expected cost, in the place of crashes."""
    costs = np.asarray(expected_costs, np.float64)
    counts = np.bincount(bins, minlength=size)
    score = np.bincount(bins, costs, size) / np.maximum(counts, 1)
    if by == "variance":
        score = np.bincount(bins, (costs - score[bins]) ** 2, size) / np.maximum(counts, 1)
    excess = np.where(counts > 0, score - score[counts > 0].min(), 0.0)
    return np.asarray(WORST_COST_IN_CRASHES * excess / max(excess.max(), 1e-12))


def pattern_weights(bins: Indices, density: Floats) -> Floats:
    """Each pattern's chance: its bin's density, shared among that bin's patterns. `bins` index the flat histogram."""
    return np.asarray((density.ravel() / np.maximum(np.bincount(bins, minlength=density.size), 1))[bins])


def draw(weights: Floats, count: int, rng: np.random.Generator) -> Indices:
    """`count` different patterns, or all if there are no more, drawn one after another by their weights."""
    if count >= len(weights):
        return np.arange(len(weights))
    if count * FEW_OF_MANY < len(weights):  # Repeats are rare, so it is quicker to draw and pass them over.
        totals = np.cumsum(weights)
        drawn = np.searchsorted(totals, rng.random(2 * count) * totals[-1])
        firsts = np.sort(np.unique(drawn, return_index=True)[1])
        if len(firsts) >= count:
            return np.sort(drawn[firsts[:count]])
    # The first to arrive, when each pattern waits for an exponential time at the rate of its weight.
    waits = rng.standard_exponential(len(weights)) / weights
    return np.sort(np.argpartition(waits, count)[:count])


def draw_with_crashes(
    weights: Floats, crashed: NDArray[np.bool_], count: int, rng: np.random.Generator, share: float | None = None
) -> Indices:
    """NPS-neg: every crash pattern, and the rest drawn by their weights.

    With `share`, crash patterns make up that share of the set instead, repeated evenly if there are too few.
    """
    crashes, others = np.flatnonzero(crashed), np.flatnonzero(~crashed)
    if share is not None and len(crashes):
        count = min(count, len(weights))
        crashes = np.resize(rng.permutation(crashes), round(share * count))
    return np.concatenate([crashes, others[draw(weights[others], max(0, count - len(crashes)), rng)]])
