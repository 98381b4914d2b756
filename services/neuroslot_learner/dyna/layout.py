"""What the lane's shape says before the car has moved: its curvature, its bends, and a speed at which to creep."""

from __future__ import annotations

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d

from neuroslot.lane import LaneMap
from neuroslot.nps import Indices, position_bins
from neuroslot.policies.dyna_car import CEILING, COLUMNS, CURVATURE, GRIP, SCALE, SEEN, SLIDE_CAP, STRETCH
from neuroslot.records import Floats

CELLS = 1024
PLACES = np.arange(CELLS) / CELLS
CREEP_YAW_RAD_S = 2.6
"""The lane has no unit, but a rate of turn needs none: this is 1.7 m/s² in a 25 cm bend, and 3 m/s² in a 45 cm one."""
FASTEST_CREEP = 0.12
BEND_SHARE = 0.15
"""Of the tightest curvature: anything gentler counts as a straight."""
SETTLING_RADII = 1.3
"""A straight shorter than this many of the tightest radius lets a slide carry over, so it does not part two bends."""
LONGEST_BEND_RADII = 4.0
"""A longer one counts as several, since its entry says little about the rest."""
WHEELBASE_RADII = 0.33
"""Of the tightest. Load and slide follow the lane by about so much."""


class Layout:
    def __init__(self, lane: LaneMap) -> None:
        self.track_id = lane.track_id
        self.curvature = _curvature(lane)
        self.tightest = max(float(np.abs(self.curvature).max()), 2 * np.pi)
        self.creep_speed = min(CREEP_YAW_RAD_S / self.tightest, FASTEST_CREEP)
        """Also the unit of speed in which the car's priors are stated."""
        bends = np.flatnonzero(np.abs(self.curvature) > BEND_SHARE * self.tightest)
        gaps, radius = np.diff(bends, prepend=bends[-1:] - CELLS), CELLS / self.tightest
        entries, turns = self._entries(bends, gaps, radius), self._turns(bends, gaps, radius)
        self.entry = float(entries[0] / CELLS)
        """Where the first stretch begins."""
        self.stretch_of_cell = _part_of_cell(entries)
        """A stretch is a bend, or a run of bends, and the straight after it."""
        self.stretches = len(entries)
        self.bend_sides: Floats = np.where(self.curvature[turns] < 0, -1.0, 1.0)
        """A bend turns one way only, and includes the straight after it."""
        bend_of_cell = _part_of_cell(turns)
        self.wheelbase = max(round(WHEELBASE_RADII * CELLS / self.tightest), 1)
        """In cells."""
        self.bend_of_load = np.roll(bend_of_cell, -self.wheelbase // 3)
        self.bend_of_slide = np.roll(bend_of_cell, self.wheelbase)
        self.slide_entry = int(turns[0] + self.wheelbase) % CELLS

        xy = lane.point(PLACES)
        xy = (xy - xy.mean(axis=0)) / max(np.ptp(xy, axis=0).max() / 2, 1e-12)
        heading = np.angle((np.roll(xy, -1, axis=0) - np.roll(xy, 1, axis=0)) @ np.array([1, 1j]))
        shapes = np.column_stack([xy, np.cos(2 * heading), np.sin(2 * heading)])
        self._perspective = gaussian_filter1d(shapes, 0.15 * CELLS / self.tightest, axis=0, mode="wrap")

    def stretch(self, positions: ArrayLike) -> Indices:
        return self.stretch_of_cell[position_bins(positions, CELLS)]

    def course(self, perspective: Floats) -> Floats:
        """A course on which the car never slides.

        A tilted camera makes lengths look larger towards one side of the picture, and along one direction. The four
        numbers of `perspective` say how much; they also undo what that does to the load in a bend.
        """
        by_place, by_heading = self._perspective[:, :2] @ perspective[:2], self._perspective[:, 2:] @ perspective[2:]
        course = np.zeros((CELLS, COLUMNS))
        course[:, CURVATURE] = self.curvature * np.exp(by_heading - by_place)
        course[:, SCALE] = np.exp(log_scale := by_place + by_heading)
        course[:, STRETCH] = (np.roll(log_scale, -1) - np.roll(log_scale, 1)) * CELLS / 2
        course[:, [SEEN, CEILING, SLIDE_CAP]] = 1.0
        course[:, GRIP] = 1e4
        return course

    def creep_speeds(self) -> Floats:
        """Quicker on long straights, but so gently that a car which only coasts is slow again by the next bend."""
        in_bends = self.creep_speed * np.sqrt(self.tightest / np.maximum(np.abs(self.curvature), self.tightest / 4))
        speeds = reachable(in_bends, 0.5 * self.creep_speed, 0.35 * self.creep_speed)
        return np.minimum(speeds, np.roll(speeds, -round(0.7 * self.creep_speed * CELLS)))

    def _turns(self, bends: Indices, gaps: Indices, radius: float) -> Indices:
        """Where each bend begins, given the cells that bend, how far each is from the last, and the tightest radius."""
        left = self.curvature[bends] < 0
        firsts = np.flatnonzero((gaps > 0.5 * radius) | (left != np.roll(left, 1)))
        if not len(bends):
            return np.array([0])
        whole = np.split(np.roll(bends, -firsts[0]), firsts[1:] - firsts[0]) if len(firsts) else [bends]
        parts = (np.array_split(cells, math.ceil(len(cells) / (LONGEST_BEND_RADII * radius))) for cells in whole)
        return np.sort([part[0] for part in itertools.chain(*parts)])

    def _entries(self, bends: Indices, gaps: Indices, radius: float) -> Indices:
        """Where each stretch begins."""
        entries = np.sort((bends[gaps > SETTLING_RADII * radius] - round(0.2 * radius)) % CELLS)
        return entries if len(entries) else np.array([np.abs(self.curvature).argmin()])


def reachable(limits: Floats, acceleration: float, deceleration: float) -> Floats:
    """The highest speeds round the lap that keep under `limits`, given how quickly speed can change."""
    squares, places = np.tile(limits**2, 3), np.arange(3 * len(limits)) / len(limits)
    gained, lost = 2 * acceleration * places, 2 * deceleration * places
    squares = np.minimum.accumulate(squares - gained) + gained
    squares = np.minimum.accumulate((squares + lost)[::-1])[::-1] - lost
    return np.asarray(np.sqrt(squares[len(limits) : 2 * len(limits)]))


def _part_of_cell(beginnings: Indices) -> Indices:
    return (np.searchsorted(beginnings, np.arange(CELLS), side="right") - 1) % len(beginnings)


def _curvature(lane: LaneMap) -> Floats:
    """Smoothed over a tenth of the tightest radius, and further for as long as the straights look ragged."""
    turned = np.concatenate([[0.0], np.cumsum(lane.curvature())]) / len(lane.xy)
    edges = (np.arange(len(turned)) - 0.5) / len(lane.xy)
    wanted = (np.arange(CELLS + 1) - 0.5) / CELLS
    total = turned[-1]
    raw = np.diff(np.interp(wanted, edges[:-1], (turned - total * edges)[:-1], period=1.0)) * CELLS + total
    width = 0.7
    while True:
        curvature = gaussian_filter1d(raw, width, mode="wrap")
        tightest = max(np.abs(curvature).max(), 2 * np.pi)
        ragged = np.median(np.abs(curvature - gaussian_filter1d(curvature, 1.5 * width, mode="wrap")))
        radii = width / CELLS * tightest
        if radii > 0.4 or (radii > 0.08 and ragged < 0.012 * tightest):
            return np.asarray(curvature)
        width *= 1.2
