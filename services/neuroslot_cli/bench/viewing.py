"""What the tracker made of a simulated film, beside the truth, which it never sees."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neuroslot.laps import LapTimer
from neuroslot.records import DOWN, CarState, Floats, Rival, Status
from neuroslot_simulator.film import CarTruth, Shot
from neuroslot_vision.tracker import Tracker

IN_VIEW_S = 0.2
"""A crash is in view if nothing hides the car from so long before it until so long after."""
PUT_BACK_S = 2.0
"""For this long after a crash has ended, the tracker may still be looking for the car."""


class Crash(NamedTuple):
    at_s: float
    in_view: bool
    reported_after_s: float
    """From the first frame that shows it. Infinite if it never was."""


@dataclass(frozen=True)
class Viewing:
    states: Sequence[CarState]
    truths: Sequence[CarTruth]

    def between(self, from_s: float, to_s: float = math.inf) -> list[CarState]:
        return [state for state in self.states if from_s <= state.time_s < to_s]

    def statuses(self, from_s: float = 0.0, to_s: float = math.inf) -> set[Status]:
        return {state.status for state in self.between(from_s, to_s)}

    @cached_property
    def seen(self) -> list[tuple[CarState, CarTruth]]:
        pairs = zip(self.states, self.truths, strict=True)
        return [(state, truth) for state, truth in pairs if state.status is Status.ON_TRACK and truth.on_track]

    def worst_pixel_error(self) -> float:
        return max(math.hypot(state.x_px - truth.x_px, state.y_px - truth.y_px) for state, truth in self.seen)

    def position_errors(self) -> Floats:
        """Without the constant offset between the map's origin and the simulator's."""
        turns = np.exp(2j * np.pi * np.array([state.position - truth.position for state, truth in self.seen]))
        return np.asarray(np.abs(np.angle(turns / turns.mean())) / (2 * np.pi))

    def rms_error(self, name: str, where: Callable[[CarTruth], bool] = lambda _: True) -> float:
        """NaN without a frame to judge by."""
        errors = [getattr(state, name) - getattr(truth, name) for state, truth in self.seen if where(truth)]
        return math.sqrt(np.mean(np.square(errors))) if errors else math.nan

    def lap_times_s(self, car: Callable[[CarState], CarState | Rival | None] = lambda state: state) -> list[float]:
        timer = LapTimer()
        crossings = [timer.update(state.time_s, timed) for state in self.states if (timed := car(state))]
        return [crossing.lap_time_s for crossing in crossings if crossing and crossing.splits_s]

    @cached_property
    def crashes(self) -> list[Crash]:
        hidden_s = np.array([s.time_s for s, truth in zip(self.states, self.truths, strict=True) if truth.hidden])
        found = []
        for states in self._spells([not truth.on_track for truth in self.truths]):
            at_s, reported_s = states[0].time_s, next((s.time_s for s in states if s.status in DOWN), math.inf)
            found.append(Crash(at_s, not (abs(hidden_s - at_s) <= IN_VIEW_S).any(), reported_s - at_s))
        return found

    def invented_crashes_s(self) -> list[float]:
        """When a car that was being followed in its slot was reported down."""
        off_s = np.array([s.time_s for s, truth in zip(self.states, self.truths, strict=True) if not truth.on_track])
        began_s = [states[0].time_s for states in self._spells([state.status in DOWN for state in self.states])]
        first_s = self.seen[0][0].time_s
        return [
            at_s for at_s in began_s if at_s > first_s and not ((at_s - PUT_BACK_S <= off_s) & (off_s <= at_s)).any()
        ]

    def _spells(self, flags: list[bool]) -> list[list[CarState]]:
        """The states of each unbroken run of flagged frames."""
        groups = itertools.groupby(zip(flags, self.states, strict=True), key=lambda pair: pair[0])
        return [[state for _, state in pairs] for flagged, pairs in groups if flagged]


def watch(tracker: Tracker, shots: Iterable[Shot]) -> Viewing:
    states, truths = [], []
    for shot in shots:
        states.append(tracker.update(shot.frame, shot.time_s))
        truths.append(shot.car)
    return Viewing(states, truths)
