"""How hard the car takes each bend: the widest slip and the highest load of every pass, real or imagined.

An array of peaks ends with an axis of two: slip, then load.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from neuroslot.nps import position_bins
from neuroslot.policies.dyna_car import CURVATURE, POSITION, SLIP_BIAS, SPEED, SUBSTEPS, Car
from neuroslot.records import Floats
from neuroslot_learner.dyna.layout import CELLS, Layout
from neuroslot_learner.dyna.logbook import Run

SLIP, LOAD = 0, 1
KEPT_PASSES = 40
"""For each bend."""
RUN_UP_TICKS = 15
BETWEEN_TICKS = np.array([-0.1, 0.6, 0.6, -0.1])
"""Takes out some of the noise in slip without flattening a sharp peak."""
HALF_LIFE_PASSES = 12.0
PRIOR_SCATTER, PRIOR_PASSES = np.array([0.12, 0.035]), 6.0
"""As a share of the peak."""
POOLED_PASSES = np.array([12.0, 5.0])
"""What all the bends together count for in one bend's scatter."""
SLACK_SIGMAS, SLACK_LOAD = 0.55, 0.025


class Peak(NamedTuple):
    bend: int
    driver: int
    values: Floats


def passes(layout: Layout, course: Floats, states: Floats) -> Iterator[tuple[int, int, int, Floats]]:
    """From a row of position, speed and slide for each tick: each whole pass's bend, first and last row, and peaks."""
    ticks, substeps = np.arange(len(states)), np.arange(1, (len(states) - 1) * SUBSTEPS + 1) / SUBSTEPS
    cells = position_bins(np.interp(substeps, ticks, np.unwrap(states[:, 0], period=1.0)), CELLS)
    behind = (layout.wheelbase - 1) // 2
    under_the_car = uniform_filter1d(course[:, CURVATURE], layout.wheelbase, mode="wrap", origin=behind)
    loads = np.interp(substeps, ticks, states[:, 1]) ** 2 * under_the_car[cells]
    slips_rad = np.repeat(np.convolve(np.pad(states[:, 2], 1, "edge"), BETWEEN_TICKS, "valid"), SUBSTEPS)
    bends = layout.bend_of_slide[cells]
    values = np.column_stack([slips_rad, loads]) * layout.bend_sides[bends, None]
    round_again = np.diff((cells - layout.slide_entry) % CELLS) < -CELLS / 2
    for start, end in itertools.pairwise(np.flatnonzero((np.diff(bends) != 0) | round_again) + 1):
        if (first := int(start) // SUBSTEPS) >= RUN_UP_TICKS:
            yield int(bends[start]), first, int(end) // SUBSTEPS + 1, np.maximum(values[start:end].max(axis=0), 1e-3)


def mean_peaks(layout: Layout, course: Floats, states: Floats) -> Floats:
    """For each bend. NaN for one that was not passed."""
    sums, counts = np.zeros((len(layout.bend_sides), 2)), np.zeros((len(layout.bend_sides), 1))
    for bend, _, _, values in passes(layout, course, states):
        sums[bend] += values
        counts[bend] += 1
    return sums / np.where(counts, counts, np.nan)


class Peaks:
    """The latest real ones."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._read_until = layout, 0
        self._bends = [deque[Peak](maxlen=KEPT_PASSES) for _ in layout.bend_sides]

    def new_in(self, run: Run, car: Car, course: Floats) -> Iterator[Peak]:
        """The passes not yet met that one driver survived in full view."""
        if run.ticks[-1] <= self._read_until:
            return
        slips_rad = run.seen[:, 2] - course[position_bins(run.seen[:, 0], CELLS), SLIP_BIAS]
        states = np.column_stack([run.trace(car, course)[:, [POSITION, SPEED]], slips_rad])
        for bend, first, last, values in passes(self._layout, course, states):
            if last < len(states) - run.crashed and run.ticks[last] > self._read_until:
                self._read_until = int(run.ticks[last])
                if run.visible[first : last + 1].all() and run.drivers[first] == run.drivers[last - 1]:
                    yield Peak(bend, int(run.drivers[first]), values)

    def add(self, peak: Peak) -> None:
        self._bends[peak.bend].append(peak)

    def latest(self) -> Floats:
        """Each bend's mean over its last few passes. NaN for one with fewer than two."""
        last_few = ([peak.values for peak in peaks][-3:] for peaks in self._bends)
        return np.array([np.mean(values, axis=0) if len(values) > 1 else [np.nan, np.nan] for values in last_few])

    def scatter(self) -> Floats:
        """Each bend's standard deviations from pass to pass of one driver, drawn towards those of all the bends."""
        squares, counts, means = np.zeros((3, len(self._bends), 2))
        for bend, peaks in enumerate(self._bends):
            if peaks:
                values, drivers = np.array([peak.values for peak in peaks]), [peak.driver for peak in peaks]
                steps = np.diff(values, axis=0)[np.diff(drivers) == 0]
                squares[bend], counts[bend], means[bend] = (steps**2).sum(axis=0) / 2, len(steps), values.mean(axis=0)
        highest = np.maximum(means.max(axis=0), [0.3, 1e-9])
        weights = (means / highest) ** 2
        pooled = (weights * squares).sum(axis=0) + PRIOR_PASSES * (PRIOR_SCATTER * highest) ** 2
        pooled /= (weights * counts).sum(axis=0) + PRIOR_PASSES
        return np.asarray(np.sqrt((squares + POOLED_PASSES * pooled) / (counts + POOLED_PASSES)))

    def gains(self, imagined: Mapping[int, Floats]) -> Floats:
        """How many times the `imagined` peaks of these drivers the real ones were. NaN if unknown."""
        real, expected = np.zeros((2, len(self._bends), 2))
        for bend, peaks in enumerate(self._bends):
            for age, peak in enumerate(reversed(peaks)):
                if peak.driver in imagined:
                    real[bend] += (weight := 0.5 ** (age / HALF_LIFE_PASSES)) * peak.values
                    expected[bend] += weight * imagined[peak.driver][bend]
        return real / np.where(expected, expected, np.nan)

    def exceeds(self, driver: int, allowed: Floats) -> bool:
        """Whether in some bend this driver's mean peaks are clearly higher."""
        for peaks, most, scatter in zip(self._bends, allowed, self.scatter(), strict=True):
            if own := [peak.values for peak in peaks if peak.driver == driver]:
                slack = scatter * (SLACK_SIGMAS + 1.7 / np.sqrt(len(own))) + [0.0, SLACK_LOAD * most[LOAD]]
                if (np.mean(own, axis=0) > most + slack).any():
                    return True
        return False
