"""95 % confidence intervals. The policies of one run resemble each other, so the run is the unit that varies."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, stdtrit


class Estimate(NamedTuple):
    """NaN stands for what the data cannot tell."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def _quantile(runs: int) -> float:
    return float(stdtrit(runs - 1, 0.975))


def mean(values: ArrayLike) -> Estimate:
    """The mean of times or counts, given one or a row for each run, with Student's interval. NaN is left out."""
    table = np.atleast_2d(np.asarray(values, np.float64).T).T
    counts = np.isfinite(table).sum(axis=1)
    runs = int(np.count_nonzero(counts))
    if not runs:
        return Estimate()
    value = float(np.nanmean(table))
    if runs == 1:
        return Estimate(value)
    variance = np.square(np.nansum(table - value, axis=1)).sum() / counts.sum() ** 2 * runs / (runs - 1)
    margin = _quantile(runs) * math.sqrt(variance)
    return Estimate(value, max(0.0, value - margin), value + margin)


def percentage(succeeded: ArrayLike) -> Estimate:
    """For runs × trials: Clopper and Pearson's interval, on as many independent trials as would scatter as the runs do.

    That number is cut further when there are few runs to judge the scatter by.
    """
    table = np.asarray(succeeded, np.float64)
    share, variance = float(table.mean()), float(table.mean(axis=1).var(ddof=1)) / len(table)
    trials = min(table.size, share * (1 - share) / variance) if variance else table.size
    trials *= (_quantile(table.size) / _quantile(len(table))) ** 2
    successes, failures = share * trials, (1 - share) * trials
    low = float(betaincinv(successes, failures + 1, 0.025)) if successes else 0.0
    high = float(betaincinv(successes + 1, failures, 0.975)) if failures else 1.0
    return Estimate(100 * share, 100 * low, 100 * high)


def exceeds(first: Estimate, second: Estimate) -> bool:
    """Whether the interval of the difference, built from the two margins that face each other, lies above 0."""
    return first.value - second.value > math.hypot(first.value - first.low, second.high - second.value)
