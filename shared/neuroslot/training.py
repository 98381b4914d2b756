"""The driving loop, a learning method and the promotion rule in one process, faster than real time."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neuroslot.driving import Driver, Seat
from neuroslot.environment import Env, EnvTrack
from neuroslot.errors import NeuroslotError
from neuroslot.lane import LaneMap
from neuroslot.learning import Method, News
from neuroslot.policies.constant import constant_policy
from neuroslot.policies.file import PolicyFile
from neuroslot.policies.kinds import build_policy
from neuroslot.records import CREEP, TICK_S, TRANSITION, Event, EventKind, Lap, Outcome, Transitions
from neuroslot.roster import Change, Mode, Roster

STEPS_BETWEEN_NEWS = 8


@dataclass
class Run:
    """All that a training run has produced so far. Each pair starts with the seconds of driving at which it came."""

    lane: LaneMap
    time_s: float = 0.0
    roster: Roster = field(default_factory=Roster)
    policies: dict[int, PolicyFile] = field(default_factory=dict)
    laps: list[tuple[float, Lap]] = field(default_factory=list)
    crashes: list[tuple[float, Event]] = field(default_factory=list)
    changes: list[tuple[float, Change]] = field(default_factory=list)
    rounds: list[tuple[float, dict[str, float]]] = field(default_factory=list)
    rows: list[tuple[Any, ...]] = field(default_factory=list)

    @property
    def transitions(self) -> Transitions:
        return np.array(self.rows, TRANSITION)

    @property
    def best_version(self) -> int:
        """The champion, or while there is none the newest candidate that is more than a probe."""
        if not self.policies:
            raise NeuroslotError("the method has not made a policy yet; train for longer")
        return self.roster.champion or max(self.policies, key=lambda v: (not self.policies[v].info.trial.probe, v))

    @property
    def best(self) -> PolicyFile:
        return self.policies[self.best_version]


class Training:
    """Plays controller, learner and registry on one environment, which the caller closes.

    The car waits during a round. `lag_s` makes it drive on instead, as it does live: a round's candidates then
    arrive that much later, and no other round begins meanwhile.
    """

    def __init__(self, env: Env, build_method: Callable[[LaneMap], Method], seed: int, lag_s: float = 0.0) -> None:
        self._track = EnvTrack(env, seed)
        self.run = Run(self._track.lane)
        self.method = build_method(self.run.lane)
        self._driver = Driver(self)
        self._explore = np.random.default_rng([seed, 1])
        self._seats = {CREEP: Seat(CREEP, build_policy(constant_policy(0.0, self.run.lane.track_id)))}
        self._lag_s = lag_s
        self._arriving: deque[tuple[float, int]] = deque()
        self._outcomes: list[Outcome] = []
        self._rows_told = self._changes_told = 0
        self._news_due = 0

    def drive_until(self, minutes: float, on_progress: Callable[[Run], None] | None = None) -> Run:
        """Go on until `minutes` of driving in all, trials included. Call it again to go further."""
        while self._track.steps < int(minutes * 60 / TICK_S + 1e-6):
            self._track.step(self._driver)
            self.run.time_s = self._track.time_s
            if on_progress and self._track.steps % STEPS_BETWEEN_NEWS == 0:
                on_progress(self.run)
        return self.run

    def seat(self) -> Seat:
        if self._track.steps >= self._news_due and not self._arriving:
            self._learn()
        while self._arriving and self._arriving[0][0] <= self._track.time_s:
            version = self._arriving.popleft()[1]
            info = self.run.policies[version].info
            self._note(self.run.roster.enter(version, info.trial, info.origin))
        version = self.run.roster.driver(Mode.TRAIN) or CREEP
        return self._seats[version]

    def record_transition(self, row: tuple[Any, ...]) -> None:
        self.run.rows.append(row)

    def record_outcome(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        self._note(self.run.roster.judge(outcome))
        if isinstance(outcome, Lap):
            self.run.laps.append((self._track.time_s, outcome))
        elif outcome.kind is EventKind.CRASH:
            self.run.crashes.append((self._track.time_s, outcome))
        if isinstance(outcome, Lap) or outcome.kind is not EventKind.SWAP:
            self._news_due = self._track.steps

    def submit(self, policy: PolicyFile) -> int:
        version = len(self.run.policies) + 1
        stored = PolicyFile.from_bytes(policy.to_bytes())
        self._seats[version] = Seat(version, build_policy(stored), self._explore)
        self.run.policies[version] = stored
        self._arriving.append((self._track.time_s + self._lag_s, version))
        return version

    def fetch(self, version: int) -> PolicyFile:
        return self.run.policies[version]

    def _learn(self) -> None:
        transitions = np.array(self.run.rows[self._rows_told :], TRANSITION)
        changes = [change for _, change in self.run.changes[self._changes_told :]]
        news = News(self.run.roster, transitions, self._outcomes, changes)
        self._outcomes, self._rows_told, self._changes_told = [], len(self.run.rows), len(self.run.changes)
        self._news_due = self._track.steps + STEPS_BETWEEN_NEWS
        if (losses := self.method.learn(news, self)) is not None:
            self.run.rounds.append((self._track.time_s, losses))

    def _note(self, changes: list[Change]) -> None:
        self.run.changes += [(self._track.time_s, change) for change in changes]
