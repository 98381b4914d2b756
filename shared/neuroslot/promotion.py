"""The promotion rule: what real laps must show before a candidate becomes champion, or a champion is dropped."""

from __future__ import annotations

import math
import statistics
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

REMEMBERED_LAPS = 50
"""A champion is rolled back at its second failure among this many laps."""
TIMED_LAPS = 12
"""The champion's time is that of its newest laps, since motors and tyres change."""
LAP_NOISE = 0.003
"""The least that lap times are taken to scatter, as a share of the lap."""
SURE = 1.65
"""Standard errors by which a candidate must win: luck does that one time in twenty."""
LONGEST_TRIAL = 2
"""While a candidate is ahead but within the noise, its trial goes on, to this many times its laps."""
RELIEF_ALLOWANCE = 0.08
"""How much slower than a champion that is no longer safe its relief may be."""


class Trial(BaseModel):
    """The terms on which a candidate drives."""

    model_config = ConfigDict(frozen=True)

    laps: int = Field(2, ge=1, le=100)
    """Clean flying laps before a verdict."""
    probe: bool = False
    """It drives only to gather data, and cannot become champion."""
    gives_way: bool = False
    """Its trial ends when another candidate is entered."""
    planned_at: int | None = None
    """The newest outcome that its maker knew of. If given, any later failure on the track withdraws the candidate."""
    relieves: int | None = None
    """A champion that its maker finds unsafe by now. Against that one, clean laps at nearly its pace will do."""


class Form(BaseModel):
    """A policy's recent record on the track."""

    version: int
    trial: Trial = Trial()
    recent: list[float | None] = []
    """Lap times, oldest first; None is a crash or a stall."""

    def add(self, lap_time_s: float | None) -> None:
        self.recent = [*self.recent, lap_time_s][-max(REMEMBERED_LAPS, self.trial.laps) :]

    @property
    def lap_times_s(self) -> list[float]:
        return [time_s for time_s in self.recent if time_s is not None]

    @property
    def failures(self) -> int:
        return self.recent.count(None)


class Verdict(NamedTuple):
    promote: bool
    reason: str


def judge_candidate(candidate: Form, champion: Form | None) -> Verdict | None:
    """The verdict on a candidate that has not failed, or None while its trial goes on."""
    ours, trial = candidate.lap_times_s, candidate.trial
    if len(ours) < trial.laps:
        return None
    mean_s = statistics.fmean(ours)
    if trial.probe:
        return Verdict(False, f"a probe, which lapped in {mean_s:.3f} s")
    if champion is None or not (theirs := champion.lap_times_s[-TIMED_LAPS:]):
        return Verdict(True, f"lapped in {mean_s:.3f} s, with no time to beat")
    best_s = statistics.fmean(theirs)
    margin_s = SURE * _lap_noise_s(ours, theirs) * math.sqrt(1 / len(ours) + 1 / len(theirs))
    result = f"lapped in {mean_s:.3f} s against {best_s:.3f} ± {margin_s:.3f} s"
    if mean_s < best_s - margin_s:
        return Verdict(True, result)
    if trial.relieves == champion.version and mean_s < best_s * (1 + RELIEF_ALLOWANCE):
        return Verdict(True, f"{result}, and relieves a champion that is no longer safe")
    if mean_s < best_s and len(ours) < min(LONGEST_TRIAL * trial.laps, REMEMBERED_LAPS):
        return None
    return Verdict(False, result)


def judge_champion(champion: Form) -> str | None:
    """Why the champion must be rolled back, if it must."""
    if champion.failures >= 2:
        return f"failed {champion.failures} times in its last {len(champion.recent)} laps"
    return None


def _lap_noise_s(ours: list[float], theirs: list[float]) -> float:
    """The pooled standard deviation of a lap."""
    squares = sum(statistics.pvariance(times) * len(times) for times in (ours, theirs))
    return max(math.sqrt(squares / max(len(ours) + len(theirs) - 2, 1)), LAP_NOISE * statistics.fmean(theirs))
