"""Lap times and crashes of one policy on an environment, with no exploration."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from neuroslot.driving import Driver, Seat
from neuroslot.environment import Env, EnvTrack
from neuroslot.policies.file import PolicyFile
from neuroslot.policies.kinds import build_policy
from neuroslot.records import EventKind, Lap, Outcome

EVALUATION_SEED = 10_000
"""Apart from the seeds that training uses."""

SLOWEST_LAP_S = 60.0


@dataclass
class Evaluation:
    track_id: str
    lap_times_s: list[float] = field(default_factory=list)
    crashes: int = 0
    stalls: int = 0

    @property
    def mean_lap_s(self) -> float | None:
        return statistics.fmean(self.lap_times_s) if self.lap_times_s else None

    @property
    def best_lap_s(self) -> float | None:
        return min(self.lap_times_s, default=None)


@dataclass
class _Stopwatch:
    driver: Seat
    result: Evaluation

    def seat(self) -> Seat:
        return self.driver

    def record_transition(self, row: tuple[Any, ...]) -> None:
        """An evaluation learns nothing."""

    def record_outcome(self, outcome: Outcome) -> None:
        if isinstance(outcome, Lap):
            self.result.lap_times_s.append(outcome.time_s)
        else:
            self.result.crashes += outcome.kind is EventKind.CRASH
            self.result.stalls += outcome.kind in (EventKind.STALL, EventKind.FAULT)


def evaluate(
    env: Env,
    policy: PolicyFile,
    laps: int,
    seed: int,
    most_failures: int | None = None,
    on_progress: Callable[[Evaluation], None] | None = None,
) -> Evaluation:
    """Drive until `laps` flying laps are timed, putting the car back after each crash or stall.

    It gives up at `most_failures` of those (by default as many as laps, 10 at least), or a minute a lap.
    """
    track = EnvTrack(env, seed)
    result = Evaluation(track.lane.track_id)
    driver = Driver(_Stopwatch(Seat(1, build_policy(policy)), result))
    most_failures = most_failures or max(laps, 10)
    while len(result.lap_times_s) < laps and result.crashes + result.stalls < most_failures:
        if track.time_s > (laps + 1) * SLOWEST_LAP_S:
            break
        stalls = result.stalls
        track.step(driver)
        if result.stalls > stalls:
            track.put_back(driver)
        if on_progress and track.steps % 64 == 0:
            on_progress(result)
    return result
