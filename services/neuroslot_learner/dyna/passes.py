"""The evidence on grip: passes through bends, with the loads on the tyres and the slip that followed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.signal import lfilter

from neuroslot.nps import position_bins
from neuroslot.policies.dyna_car import LOADS, PUSHES, Car
from neuroslot.records import Floats
from neuroslot_learner.dyna.layout import CELLS, Layout
from neuroslot_learner.dyna.logbook import REMEMBERED_CRASHES, Run

TICKS_AFTER_BEND = 5
TELLING_SHARE = 0.85
"""A pass whose load stays below this share of the grip says next to nothing about it."""
TELLING_PASSES = 90
CRASH_AGE = 12
"""A crash ages what came before it as much as this many passes, since the tyres may have changed."""
QUIET_PASSES = 3
"""Kept for each stretch: the hardest of those that tell nothing."""
STRAIN_TICKS = 9
CALM_BINS = 256
CALM_SAMPLES = 6


@dataclass(frozen=True, eq=False)
class Pass:
    stretch: int
    tick: int
    forces: Floats
    """For each tick, its substeps' loads and then their pushes."""
    cells: np.ndarray[tuple[int], np.dtype[np.intp]]
    slips_rad: Floats
    visible: np.ndarray[tuple[int], np.dtype[np.bool_]]
    crashed: bool
    peak_load: float

    def share_of(self, grips: Floats) -> float:
        return float(self.peak_load / grips[self.stretch])

    def tells_of(self, grips: Floats) -> bool:
        return self.share_of(grips) > TELLING_SHARE


class Passes:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._finished: list[Pass] = []
        self._under_way: list[Pass] = []
        self._read_until = 0
        self._calm = np.empty((0, 5))
        """Position, load, slip, tick and strain of the gentlest few sightings at each place."""
        self._calm_until = 0
        self.calm_slip: Floats = np.zeros(CELLS)
        self.calm_load: Floats = np.zeros(CELLS)
        """Slip reads `calm_slip` at a load of `calm_load`: the camera's bias, and the angle of a body in a bend."""
        self.slip_noise = 0.04

    @property
    def all(self) -> list[Pass]:
        """Oldest first."""
        return self._finished + self._under_way

    def read(self, runs: list[Run], car: Car, course: Floats) -> None:
        """Take in what is new in these runs, which are in order."""
        self._under_way = []
        for run in runs:
            if run.ticks[-1] <= self._read_until:
                continue
            forces = run.trace(car, course)[:, LOADS:]
            self._cut(run, forces, last=run is runs[-1])
            fresh = run.visible & (run.ticks > max(self._calm_until, run.ticks[0]))
            loads = forces[:, : PUSHES - LOADS].mean(axis=1)
            # A slide outlasts its bend, so a sighting is only as gentle as the half second before it.
            strain = maximum_filter1d(np.abs(loads), STRAIN_TICKS, origin=STRAIN_TICKS // 2, mode="nearest")
            sightings = [run.seen[:, 0], lfilter([0.6], [1, -0.4], loads), run.seen[:, 2], run.ticks, strain]
            self._calm = np.concatenate([self._calm, np.column_stack(sightings)[fresh]])
            self._calm_until = int(run.ticks[-1])
        self._fit_calm()

    def ages(self, passes: list[Pass], grips: Floats, slides: bool) -> Floats:
        """Age counts in telling passes, not in minutes: a magnet car learns nothing new by driving below its limit."""
        crashed = np.array([one.crashed for one in passes], bool)
        shares = np.array([one.share_of(grips) for one in passes])
        outdates = np.triu(np.ones((len(passes), len(passes)), bool), 1)
        if not slides:
            # Or gentler passes would take the place of harder ones, and the car would slow down for ever.
            since_crash = np.cumsum(crashed[::-1])[::-1] == 0
            outdates &= ~since_crash[:, None] | (shares >= shares[:, None])
        adds = [CRASH_AGE if one.crashed else one.tells_of(grips) for one in passes]
        return outdates @ np.array(adds, np.float64)

    def forget(self, grips: Floats, slides: bool) -> None:
        """All but the youngest telling passes, the latest crashes and a few quiet ones."""
        clean = [one for one in self._finished if not one.crashed]
        ages = dict(zip(self._finished, self.ages(self._finished, grips, slides), strict=True))
        telling = [one for one in clean if one.tells_of(grips)]
        youngest = sorted(telling, key=lambda one: (ages[one], -one.tick))[:TELLING_PASSES]
        kept = {*youngest, *[one for one in self._finished if one.crashed][-REMEMBERED_CRASHES:]}
        quiet = sorted(set(clean) - set(telling), key=lambda one: (-one.peak_load, one.tick))
        for stretch in range(self._layout.stretches):
            kept.update([one for one in quiet if one.stretch == stretch][:QUIET_PASSES])
        self._finished = [one for one in self._finished if one in kept]

    def _cut(self, run: Run, forces: Floats, last: bool) -> None:
        stretches = self._layout.stretch(run.seen[:, 0])
        if run.crashed:
            stretches[-1] = stretches[-2]
        cuts = np.diff(stretches) != 0
        if self._layout.stretches == 1:
            cuts = np.diff((run.seen[:, 0] - self._layout.entry) % 1.0) < -0.5
        ends = [*(np.flatnonzero(cuts) + 1), len(stretches)]
        for start, end in zip([1, *ends], ends, strict=False):
            if end - start < 2 or run.ticks[end - 1] <= self._read_until:
                continue
            crashed = run.crashed and end == len(stretches)
            finished = crashed or end < len(stretches) or not last
            if finished:
                self._read_until = int(run.ticks[end - 1])
            loads = np.abs(forces[start:end, : PUSHES - LOADS]).max(axis=1)
            if loads.max() <= 0:
                continue
            if not crashed:
                end = min(end, start + np.flatnonzero(loads > 0.3 * loads.max())[-1] + 1 + TICKS_AFTER_BEND)
            rows = slice(start, end)
            where = position_bins(run.seen[rows, 0], CELLS), run.seen[rows, 2].copy(), run.visible[rows].copy()
            one = Pass(int(stretches[start]), int(run.ticks[start]), forces[rows].copy(), *where, crashed, loads.max())
            (self._finished if finished else self._under_way).append(one)

    def _fit_calm(self) -> None:
        bins = position_bins(self._calm[:, 0], CALM_BINS)
        # Among sightings that are about as gentle, the newer win, so that a bias which drifts is followed.
        gentle = self._layout.creep_speed**2 * self._layout.tightest
        order = np.lexsort((-self._calm[:, 3], np.floor(self._calm[:, 4] / gentle / 0.5), bins))
        rank = np.arange(len(order)) - np.searchsorted(bins[order], bins[order])
        self._calm = self._calm[order[rank < CALM_SAMPLES]]
        if len(self._calm) < 20:
            return
        cells, strains = position_bins(self._calm[:, 0], CELLS), self._calm[:, 4]
        gentlest = np.full(CALM_BINS // 8, np.inf)
        np.minimum.at(gentlest, places := position_bins(self._calm[:, 0], len(gentlest)), strains)
        weights = 1 / (1 + (strains / (1.8 * np.maximum(gentlest[places], gentle))) ** 12)
        curvature = self._layout.curvature / self._layout.tightest
        radius = CELLS / self._layout.tightest
        turning = gaussian_filter1d(curvature, 0.3 * radius, order=1, mode="wrap") * radius
        shapes = np.column_stack([np.ones(CELLS), curvature, turning])
        weighted = shapes[cells].T * weights
        solve = np.linalg.solve(weighted @ shapes[cells] + 0.5 * np.eye(3), weighted)

        def near(values: Floats) -> Floats:
            return np.asarray(gaussian_filter1d(np.bincount(cells, values, CELLS), 0.4 * radius, mode="wrap") * radius)

        def smooth(values: Floats) -> Floats:
            broad = shapes @ (solve @ values)
            return np.asarray(broad + near(weights * (values - broad[cells])) / (near(weights) + 8.0))

        self.calm_load, self.calm_slip = smooth(self._calm[:, 1]), smooth(self._calm[:, 2])
        scatter = np.abs(self._calm[:, 2] - self.calm_slip[cells])[weights >= 0.5]
        self.slip_noise = max(1.48 * float(np.median(scatter)), 0.01)
