"""The driving loop's pit at a real track: who drives next, and where the records go."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from neuroslot.driving import Seat
from neuroslot.policies.kinds import Policy
from neuroslot.records import HUMAN, Outcome
from neuroslot.roster import Roster
from neuroslot.store import Scope
from neuroslot_controller.journal import Journal
from neuroslot_controller.orders import Orders

UNJUDGED_OUTCOMES = 2000


class Seating:
    """Keeps a copy of the roster up to date with the outcomes that the registry has not judged yet."""

    def __init__(self, journal: Journal, visitor: Policy) -> None:
        self._journal = journal
        self._visitor = Seat(HUMAN, visitor, urgent=True)
        self._explore = np.random.default_rng()
        self._unjudged: deque[tuple[Scope, Outcome]] = deque(maxlen=UNJUDGED_OUTCOMES)
        self._roster = Roster()
        self.orders = Orders()
        self.scope = Scope("")
        """Of the track that the camera sees, which the orders may not be for yet."""

    def follow(self, orders: Orders) -> None:
        self.orders = orders
        self._roster = orders.assignment.roster.model_copy(deep=True)
        while self._unjudged and self._unjudged[0][1].serial <= self._roster.judged:
            self._unjudged.popleft()
        for scope, outcome in self._unjudged:
            self._judge(scope, outcome)

    @property
    def refusal(self) -> str:
        """Why nothing may drive: a pin admits no stand-in."""
        pinned = self._roster.pinned
        why = pinned and self.orders.refused.get(pinned)
        return (
            f"another pin, since version {pinned} is refused: {why}"
            if why and not self.orders.assignment.visitor
            else ""
        )

    def seat(self) -> Seat:
        assignment, roster = self.orders.assignment, self._roster
        if assignment.visitor:
            return self._visitor
        if assignment.track_id == self.scope.track_id:
            explores = not assignment.learning_awaits
            for version in (roster.driver(assignment.mode), *(form.version for form in reversed(roster.champions))):
                if version and (policy := self.orders.policies.get(version)):
                    return Seat(version, policy, self._explore if explores else None)
        return Seat()

    def record_transition(self, row: tuple[Any, ...]) -> None:
        self._journal.record(self.scope, row)

    def record_outcome(self, outcome: Outcome) -> None:
        self._journal.record(self.scope, outcome)
        self._unjudged.append((self.scope, outcome))
        self._judge(self.scope, outcome)

    def _judge(self, scope: Scope, outcome: Outcome) -> None:
        if scope == (self.orders.assignment.track_id, self.orders.assignment.show):
            self._roster.judge(outcome)
