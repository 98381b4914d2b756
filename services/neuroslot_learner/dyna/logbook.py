"""The few minutes of driving that the learner keeps, however much it is told."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neuroslot.policies.dyna_car import Car, replay
from neuroslot.records import CREEP, TRANSITION, Floats, Transitions
from neuroslot.runs import run_starts

RECENT_TICKS = 1200
LEAD_IN = 5
"""Ticks of throttle that may still be on their way to the motor when a run begins."""
SHORTEST_RUN = 4
REMEMBERED_CRASHES = 12
TICKS_BEFORE_CRASH = 150


class Run(NamedTuple):
    """Unbroken driving. Each array but `throttles` and `drivers` has a row for every state, the last one included."""

    ticks: np.ndarray[tuple[int], np.dtype[np.int64]]
    """The logbook's count of transitions at each state."""
    seen: Floats
    throttles: Floats
    visible: np.ndarray[tuple[int], np.dtype[np.bool_]]
    """False where the state was guessed, or shows a car that has left its slot."""
    crashed: bool
    drivers: np.ndarray[tuple[int], np.dtype[np.int32]]
    """Of the steps between the states."""

    def trace(self, car: Car, course: Floats) -> Floats:
        return replay(car, course, self.seen, self.throttles)


class Crash(NamedTuple):
    run: Run
    """The last seconds before it."""
    blame: float


class Logbook:
    def __init__(self) -> None:
        self.ticks = 0
        """Transitions taken in so far: the learner's clock."""
        self.recent: Transitions = np.empty(0, TRANSITION)
        self.crashes: deque[Crash] = deque(maxlen=REMEMBERED_CRASHES)
        """The newest of those that the learner is to blame for."""
        self.opening: list[Run] = []
        """The first driving on this track. It is slow, so it shows how slip reads without a slide."""

    @property
    def lap_s(self) -> float:
        """At the speed of the last few seconds."""
        return 1 / max(float(self.recent["speed"][-100:].mean()), 0.01)

    def add(self, transitions: Transitions, blame: Callable[[int], float]) -> None:
        """`blame` weighs a crash by its driver, from 0 to 1."""
        rows = np.concatenate([self.recent, transitions]) if len(transitions) < RECENT_TICKS else transitions
        known = len(rows) - len(transitions)
        first_tick = self.ticks - known
        crashes = known + np.flatnonzero(transitions["crashed"] & (transitions["driver"] > CREEP))
        for crash in crashes[-REMEMBERED_CRASHES:]:
            start = max(crash + 1 - TICKS_BEFORE_CRASH, 0)
            runs = split(rows[start : crash + 1], first_tick + start)
            if runs and runs[-1].crashed and (weight := blame(int(rows["driver"][crash]))):
                self.crashes.append(Crash(runs[-1], weight))
        if self.ticks < RECENT_TICKS and first_tick == 0:
            self.opening = split(rows[:RECENT_TICKS], 0)
        self.ticks += len(transitions)
        self.recent = rows[-RECENT_TICKS:].copy()

    def runs(self) -> list[Run]:
        return split(self.recent, self.ticks - len(self.recent))

    def older_crashes(self) -> list[Run]:
        """Those that `runs` no longer holds."""
        return [run for run, _ in self.crashes if run.ticks[-1] <= self.ticks - len(self.recent)]


def split(rows: Transitions, first_tick: int) -> list[Run]:
    starts = np.flatnonzero(run_starts(rows))
    runs = []
    for start, end in zip(starts, [*starts[1:], len(rows)][: len(starts)], strict=True):
        # In mid-episode, the first rows can only say what throttle is on its way.
        lead_in = 0 if rows["step"][start] == 0 else LEAD_IN
        crashed = bool(rows["crashed"][end - 1])
        if crashed:  # a car that flew out of the picture is only reported lost once it is overdue
            last_seen = np.flatnonzero(~rows["hidden"][start:end]).max(initial=0)
            end = min(end, start + last_seen + 3)
        if end - start - lead_in < SHORTEST_RUN:
            continue
        part = rows[start + lead_in : end]
        seen = [np.append(part[name], part[f"next_{name}"][-1]) for name in ("position", "speed", "slip_rad")]
        throttles = np.concatenate([np.zeros(LEAD_IN - lead_in), rows["throttle"][start:end]])
        visible = np.append(True, ~(part["hidden"] | part["crashed"]))
        ticks = first_tick + np.arange(start + lead_in, end + 1)
        runs.append(Run(ticks, np.column_stack(seen).astype(np.float64), throttles, visible, crashed, part["driver"]))
    return runs
