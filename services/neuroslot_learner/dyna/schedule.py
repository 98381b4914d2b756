"""When a round is due. Policies change at the start line, so a round should end just before the car gets there."""

from __future__ import annotations

import numpy as np

from neuroslot.learning import News
from neuroslot.promotion import Form
from neuroslot.records import CREEP, TICK_S, Transitions
from neuroslot.roster import ChangeKind
from neuroslot.runs import run_starts

LEAD_S = 1.8
"""How long before the line a round begins."""
LONGEST_REST_S = 60.0
OPERATOR_OR_FAILURE = (ChangeKind.ROLLED_BACK, ChangeKind.UNPINNED)


class Schedule:
    def __init__(self) -> None:
        self._line = 0.0
        self._failed_at = 0
        self._urgent = True
        self._submitted: int | None = None
        self._laps_since_round = 0.0
        self._laps_by_submitted = 0.0
        self._rest_s = self._since_round_s = 0.0

    def note(self, news: News) -> None:
        rows = news.transitions
        moved = np.maximum(rows["speed"], 0) * TICK_S
        self._laps_since_round += float(moved.sum())
        self._laps_by_submitted += float(moved[rows["driver"] == self._submitted].sum())
        self._since_round_s += len(rows) * TICK_S
        if news.roster.failed_at != self._failed_at or any(one.kind in OPERATOR_OR_FAILURE for one in news.changes):
            self._failed_at, self._urgent = news.roster.failed_at, True

    def due(self, news: News, recent: Transitions) -> bool:
        waiting = news.roster.candidates
        if not waiting and (self._urgent or (news.roster.champion is None and self._since_round_s > 1.0)):
            return True
        if not len(news.transitions) or self._since_round_s < self._rest_s or len(waiting) > 1:
            return False
        if waiting and not self._ending(waiting[0], int(recent["driver"][-1])):
            return False
        self._find_line(recent)
        speed = max(float(recent["speed"][-15:].mean()), 1e-3)
        near_line = (self._line - recent["next_position"][-1]) % 1.0 < speed * LEAD_S
        return bool((near_line and self._laps_since_round > 0.6) or self._laps_since_round > 1.3)

    def done(self, submitted: int | None, rest_s: float) -> None:
        """A round has ended. The next may begin after `rest_s` of driving."""
        self._urgent, self._laps_since_round, self._since_round_s = False, 0.0, 0.0
        self._rest_s = min(rest_s, LONGEST_REST_S)
        if submitted is not None:
            self._submitted, self._laps_by_submitted = submitted, 0.0

    def _ending(self, form: Form, driver: int) -> bool:
        """Whether the candidate on trial has shown enough to plan its successor."""
        if form.version != driver:
            return False
        shown = form.version != self._submitted or self._laps_by_submitted > 0.4
        return shown and (form.trial.gives_way or len(form.recent) >= form.trial.laps - 1)

    def _find_line(self, recent: Transitions) -> None:
        """Nobody tells the learner where the start line is, but one policy hands over to the next there."""
        drivers = recent["driver"]
        handed = (drivers[1:] != drivers[:-1]) & (drivers[:-1] > CREEP) & (drivers[1:] > CREEP)
        flying = ~run_starts(recent)[1:] & (recent["speed"][1:] > 0.3 * recent["speed"].mean())
        if len(swaps := np.flatnonzero(handed & flying)):
            self._line = float(recent["position"][swaps[-1]])
