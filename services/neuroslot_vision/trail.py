"""The path of one moving thing, and whether it has gone round."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from neuroslot.creep import PACE_LENGTHS_PER_S
from neuroslot.lane import as_xy
from neuroslot.records import Floats
from neuroslot_vision.blobs import Blob
from neuroslot_vision.geometry import Points

SPACING = 0.1
"""Distances here are in lengths of the thing that is followed."""
SETTING_OFF = 0.55
PROVEN = 3.0
"""Something that has gone this far with its long side ahead is a car."""
SHORTEST_LAP = 8.0
GAP = 1.5
BLINK_S = 0.15
PACE_WINDOW_S = 3.0
MOST_MARKS = 2000
RACING = 1.3 * PACE_LENGTHS_PER_S


class Loop(NamedTuple):
    blobs: list[Blob]
    """Clean sightings of a lap, and of what was driven before and after it."""
    lap: range
    """Those that make the lap."""
    began_at: complex
    """Where the car was first seen."""
    repeated: float
    """The share of the lap that was driven a second time."""
    has_gaps: bool


class Trail:
    def __init__(self, blob: Blob) -> None:
        self.born_s, self.began_at = blob.time_s, blob.centre
        self.last = blob
        self.marks = deque([blob], maxlen=MOST_MARKS)
        self.velocity = 0j
        self.length, self.area, self.colour = max(blob.length, 2 * blob.width), blob.area, blob.colour
        self.lengthwise = 0.0
        """How far it has gone with its long side ahead."""
        self._speeds: deque[tuple[float, float]] = deque()
        self._wandered = 0.0
        self._recent = deque([blob])

    @property
    def proven(self) -> bool:
        return self.lengthwise > max(PROVEN, 0.5 * self._wandered)

    @property
    def setting_off(self) -> bool:
        """It moves as a car does that has just started."""
        if len(self.marks) < 5 or self.lengthwise < SETTING_OFF or self.gone < 0.6 * self._wandered:
            return False
        areas = [self.marks[-back].area for back in range(1, 5)]
        return self.lengthwise > 1 or max(areas) < 2 * min(areas)

    @property
    def gone(self) -> float:
        """From where it was first seen, as the crow flies."""
        return abs(self.last.centre - self.began_at) / self.length

    @property
    def lengths_per_s(self) -> float:
        return abs(self.velocity) / self.length

    @property
    def promising(self) -> bool:
        """Enough like a car to be waited for if it goes out of sight."""
        return self.proven or (self.lengthwise > 1 and self.lengths_per_s > 2 and self.setting_off)

    @property
    def races_on(self) -> bool:
        """It has been much faster than a creep for a while, and is not slowing."""
        if self.last.time_s - self.born_s < PACE_WINDOW_S or len(self._speeds) < 12:
            return False
        earlier, _, later = (np.median(part) for part in np.array_split([speed for _, speed in self._speeds], 3))
        return bool(min(earlier, later) > RACING and later > 0.9 * earlier and earlier > 0.85 * later)

    @property
    def dawdles(self) -> bool:
        """It has been slower than a creep for a while."""
        recent = [speed for time_s, speed in self._speeds if self.last.time_s - time_s < PACE_WINDOW_S / 3]
        return len(recent) > 12 and bool(np.percentile(recent, 80) < 0.7 * PACE_LENGTHS_PER_S)

    def miss(self, blob: Blob) -> float:
        """How far the blob is from where this thing would be, had it kept going."""
        return (
            abs(blob.centre - self.last.centre - self.velocity * min(blob.time_s - self.last.time_s, 0.4)) / self.length
        )

    def may_be(self, blob: Blob) -> bool:
        unseen_s = blob.time_s - self.last.time_s
        if unseen_s > BLINK_S:
            reach = 2 + 1.6 * max(self.lengths_per_s, 2) * min(unseen_s, 4)
            near = abs(blob.centre - self.last.centre) < reach * self.length
        else:
            near = self.miss(blob) < 0.8 + 12 * unseen_s
        if not (near and self.promising):
            return near
        hues = [colour / (colour.sum() + 1) for colour in (blob.colour, self.colour)]
        area, length = abs(math.log(blob.area / self.area)), abs(math.log(blob.length / self.length))
        sized = area < (0.5 if unseen_s > BLINK_S else 0.9) and length < 0.4
        # Its size is not known until it has left behind the place where it stood.
        return bool((sized or not self.proven) and np.abs(hues[0] - hues[1]).sum() < 0.25)

    def extend(self, blob: Blob) -> None:
        if blob.time_s - self.last.time_s > BLINK_S:
            self._recent.clear()
        self._recent.append(blob)
        while len(self._recent) > 2 and blob.time_s - self._recent[1].time_s > 0.1:
            self._recent.popleft()
        if (span_s := blob.time_s - self._recent[0].time_s) > 0.03:
            self.velocity = (blob.centre - self._recent[0].centre) / span_s
        self.last = blob
        self._speeds.append((blob.time_s, self.lengths_per_s))
        while blob.time_s - self._speeds[0][0] > PACE_WINDOW_S:
            self._speeds.popleft()
        step = blob.centre - self.marks[-1].centre
        if abs(step) < SPACING * self.length:
            return
        self.marks.append(blob)
        moved = min(abs(step) / self.length, 1.0)
        self._wandered += moved
        rigid = abs(math.log(blob.area / self.area)) < 0.3 and blob.length > 1.4 * blob.width
        if rigid and abs((step / blob.axis).real) > 1.5 * abs((step / blob.axis).imag):
            self.lengthwise += moved
        rate = 0.05 if self.lengthwise > 2 * PROVEN else 0.4
        self.length += rate * (max(blob.length, 1.6 * blob.width) - self.length)
        self.area += rate * (blob.area - self.area)
        self.colour = self.colour + rate * (blob.colour - self.colour)

    def forget_path(self) -> None:
        self.marks = deque([self.last], maxlen=MOST_MARKS)

    def loop(self) -> Loop | None:
        """The lap that was seen best, if the trail has come back on to itself."""
        blobs = self._whole_cars()
        if len(blobs) < 20:
            return None
        points = np.array([blob.centre for blob in blobs]) / self.length
        steps = np.abs(np.diff(points, prepend=points[0]))
        gone, unseen = np.cumsum(steps), np.cumsum(steps * (steps > GAP))
        before, after = _retraced(points, gone, 0.25 + float(np.median(steps)) / 2)
        if len(after) < 2:
            return None
        previous = np.full(len(points), -1)
        np.maximum.at(previous, after, before)
        ends = np.flatnonzero(previous >= 0)
        laps = gone[ends] - gone[previous[ends]]
        usual = np.abs(laps / np.sort(laps)[len(laps) // 2] - 1) < 0.1
        best = int(np.argmin(np.where(usual, np.round(unseen[ends] - unseen[previous[ends]]), np.inf)))
        start, end = int(previous[ends[best]]), int(ends[best])
        first, last = np.searchsorted(gone, (gone[start] - laps[best], gone[end] + laps[best])).tolist()
        repeated = float(np.isin(np.arange(start, end), np.union1d(before, after)).mean())
        lap = range(start - first, end - first)
        return Loop(blobs[first : last + 1], lap, self.began_at, repeated, bool(unseen[end] > unseen[start]))

    def _whole_cars(self) -> list[Blob]:
        """The marks that show neither part of the car nor more than it. Perspective changes its size only slowly."""
        sizes = np.log([(blob.length, blob.area) for blob in self.marks])
        reach = min(40, len(sizes) - 1)
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(sizes, ((reach, reach), (0, 0)), "reflect"), 2 * reach + 1, 0
        )
        usual = np.median(windows[..., ::4], axis=-1)
        whole = (np.abs(sizes - usual) < (0.15, 0.45)).all(axis=1)
        return [blob for blob, kept in zip(self.marks, whole, strict=True) if kept]


def _retraced(points: Points, gone: Floats, reach: float) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The pairs of marks, earlier and later, that lie on each other a lap or more apart, going the same way."""
    before, after = KDTree(as_xy(points)).query_pairs(reach + 0.1, output_type="ndarray").T
    directions = np.gradient(points)
    directions /= np.abs(directions) + 1e-9
    aside = np.abs(((points[after] - points[before]) * directions[before].conj()).imag)
    same = (aside < 0.3) & (np.abs(directions[after] - directions[before]) < 0.5)
    same &= gone[after] - gone[before] > SHORTEST_LAP
    return before[same], after[same]
