"""The live learner: feeds a method from Redis, and registers what it makes."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from prometheus_client import Counter, Gauge, Histogram

from neuroslot.assignment import Briefing
from neuroslot.errors import NeuroslotError
from neuroslot.lane import LaneMap
from neuroslot.learning import Method, News
from neuroslot.policies.file import PolicyError, PolicyFile
from neuroslot.records import TRANSITION, Outcome, Transitions
from neuroslot.registry_client import RegistryAway, RegistryClient, RegistryRefusal
from neuroslot.runs import finite
from neuroslot.service import Waiting
from neuroslot.store import Chunk, Cursor, Scope, Store, StoreError

POLL_S = 0.5
VERDICT_POLLS = 10
NO_CHANGES = 2**31 - 1

TRANSITIONS = Counter("neuroslot_learner_transitions", "Transitions given to the method")
MISSED = Counter(
    "neuroslot_learner_transitions_missed", "Transitions that had been trimmed or lost before they were read"
)
REFUSED = Counter("neuroslot_learner_transitions_refused", "Transitions left out because they are not finite")
CANDIDATES = Counter("neuroslot_learner_candidates", "Policies registered")
REFUSED_CANDIDATES = Counter("neuroslot_learner_candidates_refused", "Policies that the registry refused")
ROUNDS = Histogram(
    "neuroslot_learner_round_seconds", "Time of a round", buckets=(0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30)
)
LOSSES = Gauge("neuroslot_learner_loss", "The last round's losses", ["name"])

log = logging.getLogger(__name__)


def absentee(error: StoreError | RegistryAway | RegistryRefusal) -> str:
    """Completes "waiting for ..."."""
    return f"{'Redis' if isinstance(error, StoreError) else 'the registry'}: {error}"


@dataclass
class _Pupil:
    """A method, and what it has yet to be told."""

    scope: Scope
    method: Method
    cursor: Cursor = field(default_factory=Cursor)
    last_change: int = 0
    transitions: list[Transitions] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)

    def take(self, chunk: Chunk) -> None:
        self.cursor = chunk.cursor
        if chunk.scope != self.scope:
            return
        usable = finite(chunk.transitions)
        MISSED.inc(max(chunk.missed, 0))
        REFUSED.inc(len(chunk.transitions) - len(usable))
        self.transitions.append(usable)
        self.outcomes += chunk.outcomes

    def news(self, briefing: Briefing) -> News:
        transitions = np.concatenate([np.empty(0, TRANSITION), *self.transitions])
        news = News(briefing.assignment.roster, transitions, self.outcomes, briefing.changes)
        self.transitions, self.outcomes, self.last_change = [], [], briefing.last_change
        return news


class LearnerLoop:
    """Learns for the track that the registry names. A show gets a method of its own, while the real one waits."""

    def __init__(
        self,
        store: Store,
        registry: RegistryClient,
        build_method: Callable[[LaneMap], Method],
        stopping: threading.Event,
    ) -> None:
        self._store, self._registry, self._build_method, self._stopping = store, registry, build_method, stopping
        self._pupils: dict[Scope, _Pupil] = {}
        self._scope = Scope("")
        self.waiting = Waiting()

    def run(self) -> None:
        """Blocks until stopped. It outlasts any absence of Redis or the registry."""
        threading.Thread(target=self._beat, daemon=True).start()
        while not self._stopping.is_set():
            try:
                self.waiting.set(self.step())
            except (StoreError, RegistryAway, RegistryRefusal) as error:
                self.waiting.set(absentee(error))
            if self.waiting.reason:
                self._stopping.wait(POLL_S / 2)

    def step(self) -> str:
        """Give the method what is new. Returns what it waits for, if anything."""
        assignment = self._registry.assignment()
        self._scope = scope = Scope(assignment.track_id, assignment.show)
        self._pupils = {key: pupil for key, pupil in self._pupils.items() if key in (scope, Scope(scope.track_id))}
        if assignment.learning_awaits:
            return assignment.learning_awaits
        if scope not in self._pupils:
            if (lane := self._store.lane(scope.track_id)) is None:
                return "the track to be mapped"
            self._pupils[scope] = _Pupil(scope, self._build_method(lane))

        pupil = self._pupils[scope]
        for chunk in self._store.read(pupil.cursor, POLL_S):
            pupil.take(chunk)
        briefing = self._catch_up(pupil)
        if (briefing.assignment.track_id, briefing.assignment.show) == scope:
            self._learn(pupil, pupil.news(briefing))
        return "" if assignment.running else "the run to be started"

    def _catch_up(self, pupil: _Pupil) -> Briefing:
        """Read until laps and verdicts agree: the registry follows the journal too, a moment ahead or behind."""
        for _ in range(VERDICT_POLLS):
            briefing = self._registry.report_in(self.waiting.reason, pupil.last_change)
            for chunk in self._store.read_all(pupil.cursor):
                pupil.take(chunk)
            if not pupil.outcomes or pupil.outcomes[-1].serial <= briefing.assignment.roster.judged:
                break
            self._stopping.wait(0.02)
        return briefing

    def _learn(self, pupil: _Pupil, news: News) -> None:
        TRANSITIONS.inc(len(news.transitions))
        began_s = time.monotonic()
        try:
            losses = pupil.method.learn(news, self)
        except NeuroslotError as error:
            # The round broke off, perhaps on weights that have turned NaN: begin again from the stored data.
            REFUSED_CANDIDATES.inc(isinstance(error, PolicyError))
            log.warning("a round failed, so the method starts afresh: %s", error)
            del self._pupils[pupil.scope]
            self._stopping.wait(2 * POLL_S)
            return
        if losses is not None:
            ROUNDS.observe(time.monotonic() - began_s)
            for name, loss in losses.items():
                LOSSES.labels(name).set(loss)

    def submit(self, policy: PolicyFile) -> int:
        while True:
            try:
                version = self._registry.upload(policy, self._scope)
            except RegistryAway as error:
                self.waiting.set(absentee(error))
                if self._stopping.wait(POLL_S):
                    raise
            else:
                CANDIDATES.inc()
                return version

    def fetch(self, version: int) -> PolicyFile:
        return self._registry.fetch(version)

    def _beat(self) -> None:
        """Tell the registry that the learner lives, during a long round too."""
        while not self._stopping.wait(1.0):
            with suppress(NeuroslotError):
                self._registry.report_in(self.waiting.reason, NO_CHANGES)
