"""Neuralgic Pattern Selection (Kietzmann and Riedmiller, 2009): where on the lap things go wrong."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from neuroslot.records import Floats


def failure_density(crash_positions: ArrayLike, bins: int = 100, sigma: float = 3.0, window: int = 10) -> Floats:
    """A uniform histogram over position, plus a Gaussian on each crash's bin and the `window` before it; sums to 1."""
    crashes = np.bincount((np.asarray(crash_positions, np.float64) % 1.0 * bins).astype(int) % bins, minlength=bins)
    density = np.ones(bins)
    for back in range(window + 1):
        density += np.exp(-0.5 * (back / sigma) ** 2) * np.roll(crashes, -back)
    density /= density.sum()
    return density
