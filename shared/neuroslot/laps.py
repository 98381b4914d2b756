"""Lap timing from a stream of positions."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

from neuroslot.records import FOLLOWED, CarState, Rival, Status, laps_between

SECTORS = 20
FASTEST_LAPS_PER_S = 1.2
"""No car is quicker: a position that moves faster has jumped, by a short cut or in a hand."""
JITTER_LAPS = 0.03
LONGEST_GAP_S = 0.3


class Crossing(NamedTuple):
    """The car passed the start line. `splits_s` is empty unless that ended a whole, unbroken lap."""

    splits_s: tuple[float, ...]

    @property
    def lap_time_s(self) -> float:
        return sum(self.splits_s)


class LapTimer:
    """Times flying laps, interpolating between frames.

    Only seen positions count, so a line inside a tunnel is timed from the sightings on either side of it.
    A crash, a jump, a gap in the states, or going backwards voids the lap under way.
    """

    def __init__(self) -> None:
        self._start_line = 0.0
        self.void()

    def void(self) -> None:
        """Forget the lap under way."""
        self._seen_at_s: float | None = None
        self._updated_at_s = -math.inf
        self._distance = self._furthest = 0.0
        self._marks_s: list[float] = []

    def update(self, time_s: float, car: CarState | Rival) -> Crossing | None:
        followed = car.status in FOLLOWED
        if not followed or car.start_line != self._start_line or not 0 < time_s - self._updated_at_s <= LONGEST_GAP_S:
            self.void()
        self._start_line, self._updated_at_s = car.start_line, time_s
        if car.status is not Status.ON_TRACK:
            return None

        position = (car.position - car.start_line) % 1.0
        if self._seen_at_s is not None:
            moved = laps_between(self._distance, position)
            reach = FASTEST_LAPS_PER_S * (time_s - self._seen_at_s) + JITTER_LAPS
            if self._furthest - JITTER_LAPS <= self._distance + moved and moved <= reach:
                return self._advance(self._seen_at_s, time_s, moved)
        self._seen_at_s, self._distance, self._furthest, self._marks_s = time_s, position, position, []
        return None

    def _advance(self, from_s: float, to_s: float, moved: float) -> Crossing | None:
        crossing = None
        reached = self._distance + moved
        for mark in range(math.floor(self._furthest * SECTORS) + 1, math.floor(reached * SECTORS) + 1):
            passed_s = from_s + (to_s - from_s) * (mark / SECTORS - self._distance) / moved
            if self._marks_s:
                self._marks_s.append(passed_s)
            if mark % SECTORS == 0:
                crossing = Crossing(tuple(end - start for start, end in pairwise(self._marks_s)))
                self._marks_s = [passed_s]
        self._seen_at_s, self._distance, self._furthest = to_s, reached, max(self._furthest, reached)
        return crossing
