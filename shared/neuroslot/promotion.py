"""The promotion rule: what real laps must show before a candidate becomes champion, or a champion is dropped."""

from __future__ import annotations

import math
import statistics
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

REMEMBERED_LAPS = 20
LAP_NOISE = 0.003
"""The least that lap times are taken to scatter, as a share of the lap."""


class Trial(BaseModel):
    """The terms on which a candidate drives."""

    model_config = ConfigDict(frozen=True)

    laps: int = Field(2, ge=1, le=100)
    """Clean flying laps before a verdict."""
    probe: bool = False
    """It drives only to gather data, and cannot become champion."""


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
    ours = candidate.lap_times_s
    if len(ours) < candidate.trial.laps:
        return None
    mean_s = statistics.fmean(ours)
    if candidate.trial.probe:
        return Verdict(False, f"a probe, which lapped in {mean_s:.3f} s")
    if champion is None or not (theirs := champion.lap_times_s):
        return Verdict(True, f"lapped in {mean_s:.3f} s, with no time to beat")
    best_s = statistics.fmean(theirs)
    noise_s = max(LAP_NOISE * best_s, statistics.pstdev(theirs)) * math.sqrt(1 / len(ours) + 1 / len(theirs))
    return Verdict(mean_s < best_s - noise_s, f"lapped in {mean_s:.3f} s against {best_s:.3f} ± {noise_s:.3f} s")


def judge_champion(champion: Form) -> str | None:
    """Why the champion must be rolled back, if it must."""
    if champion.failures >= 2:
        return f"failed {champion.failures} times in its last {len(champion.recent)} laps"
    return None
