"""The path of one moving thing, and whether it has gone round."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from neuroslot_vision.blobs import Blob
from neuroslot_vision.geometry import Points

SPACING = 0.1
"""Distances here are in lengths of the thing that is followed."""
PROVEN = 3.0
"""Something that has gone this far with its long side ahead is a car."""
SHORTEST_LAP = 8.0
GAP = 1.5
BLINK_S = 0.15
MOST_MARKS = 4000


class Loop(NamedTuple):
    blobs: list[Blob]
    """Clean sightings of a lap and of what was driven after it."""
    first_lap: int
    """How many of them make the lap."""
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
        self._wandered = 0.0
        self._recent = deque([blob])

    @property
    def proven(self) -> bool:
        return self.lengthwise > max(PROVEN, 0.5 * self._wandered)

    @property
    def setting_off(self) -> bool:
        """It moves as a car does that has just started."""
        gone = abs(self.last.centre - self.began_at) / self.length
        return gone > max(0.25, 0.7 * self._wandered) and len(self.marks) > 2

    @property
    def lengths_per_s(self) -> float:
        return abs(self.velocity) / self.length

    def misfit(self, blob: Blob) -> float:
        """Below 1 if the blob may be the same thing."""
        unseen_s = blob.time_s - self.last.time_s
        if unseen_s > BLINK_S:
            reach = 2 + 1.6 * max(self.lengths_per_s, 2) * min(unseen_s, 4)
            distance = abs(blob.centre - self.last.centre) / self.length / reach
        else:
            distance = abs(blob.centre - self.last.centre - self.velocity * unseen_s) / self.length
            distance /= 0.8 + 12 * unseen_s
        if not self.proven:
            return distance
        size = abs(math.log(blob.area / self.area)) / (0.5 if unseen_s > BLINK_S else 0.9)
        hue = np.abs(blob.colour / (blob.colour.sum() + 1) - self.colour / (self.colour.sum() + 1)).sum() / 0.25
        return max(distance, size, float(hue)) + 0.01 * distance

    def extend(self, blob: Blob) -> None:
        if blob.time_s - self.last.time_s > BLINK_S:
            self._recent.clear()
        self._recent.append(blob)
        while len(self._recent) > 2 and blob.time_s - self._recent[1].time_s > 0.1:
            self._recent.popleft()
        if (span_s := blob.time_s - self._recent[0].time_s) > 0.03:
            self.velocity = (blob.centre - self._recent[0].centre) / span_s
        self.last = blob
        step = blob.centre - self.marks[-1].centre
        if abs(step) < SPACING * self.length:
            return
        self.marks.append(blob)
        moved = min(abs(step) / self.length, 1.0)
        self._wandered += moved
        if blob.length > 1.4 * blob.width and abs((step / blob.axis).real) > 1.5 * abs((step / blob.axis).imag):
            self.lengthwise += moved
        rate = 0.05 if self.lengthwise > 2 * PROVEN else 0.4
        self.length += rate * (max(blob.length, 1.6 * blob.width) - self.length)
        self.area += rate * (blob.area - self.area)
        self.colour = self.colour + rate * (blob.colour - self.colour)

    def loop(self) -> Loop | None:
        """The latest lap, if the trail has come back on to itself."""
        blobs = self._whole_cars()
        if len(blobs) < 20:
            return None
        points = np.array([blob.centre for blob in blobs]) / self.length
        steps, directions = np.abs(np.diff(points)), np.gradient(points)
        gone = np.concatenate([[0], np.cumsum(steps)])
        reach = 0.25 + float(np.median(steps)) / 2

        def passes(index: int) -> Points:
            """The earlier marks that this one lies on, going the same way."""
            relative = (points[index] - points) * directions.conj() / (np.abs(directions) + 1e-9)
            near = (np.abs(relative.real) < reach) & (np.abs(relative.imag) < 0.3)
            aligned = np.abs(np.angle(directions * directions[index].conj())) < 0.5
            return np.flatnonzero(near & aligned & (gone < gone[index] - SHORTEST_LAP))

        end = len(points) - 1
        if not len(earlier := passes(end)):
            return None
        lap = gone[end] - gone[earlier[-1]]
        first = int(np.searchsorted(gone, gone[end] - 2.1 * lap))
        # The first mark that is driven over again opens the lap; what came before may be a hand's doing.
        again = [(index, found) for index in range(earlier[-1], end + 1, 3) if len(found := passes(index))]
        again = [(index, found[-1]) for index, found in [*again, (end, earlier)] if found[-1] >= first]
        again = [(index, at) for index, at in again if abs(gone[index] - gone[at] - lap) < 0.1 * lap]
        closes, opens = again[0]
        if len(again) < 0.6 * (end - closes) / 3:
            return None
        has_gaps = bool(steps[earlier[-1] :].max() > GAP)
        return Loop(blobs[opens:], closes - opens, self.began_at, (gone[end] - gone[closes]) / lap, has_gaps)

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
