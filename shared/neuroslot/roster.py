"""Which policy drives one track: its champion, the candidates that wait for a trial, and the pin.

The registry owns the roster. The controller judges its own laps on a copy, so that a verdict takes effect at the
very start line where it falls, and a failed candidate stays out while the registry is away.
"""

from __future__ import annotations

from enum import StrEnum

from pydantic import BaseModel

from neuroslot.errors import NeuroslotError
from neuroslot.promotion import Form, Trial, judge_candidate, judge_champion
from neuroslot.records import CREEP, HUMAN, EventKind, Lap, Outcome

REMEMBERED_CHAMPIONS = 30


class Mode(StrEnum):
    TRAIN = "train"
    RACE = "race"
    KIOSK = "kiosk"


class ChangeKind(StrEnum):
    ENTERED = "entered"
    PROMOTED = "promoted"
    REJECTED = "rejected"
    ROLLED_BACK = "rolled_back"
    PINNED = "pinned"
    UNPINNED = "unpinned"


class Change(BaseModel):
    kind: ChangeKind
    version: int
    reason: str


class RosterConflict(NeuroslotError):
    """The roster's present state forbids the change."""


class Roster(BaseModel):
    """Each method changes the roster in place and returns what belongs in the history."""

    champions: list[Form] = []
    """The champion last, after those that a rollback returns to."""
    candidates: list[Form] = []
    """The one on trial first."""
    pinned: int | None = None
    judged: int = 0
    """The serial of the newest outcome that has been taken in."""
    failed_at: int = 0
    """The serial of the newest crash or stall by a policy."""

    @property
    def champion(self) -> int | None:
        return self.champions[-1].version if self.champions else None

    def driver(self, mode: Mode) -> int | None:
        """The version that should drive."""
        if self.pinned is not None:
            return self.pinned
        on_trial = mode is Mode.TRAIN and self.candidates and not self._awaits_the_champion(self.candidates[0])
        return self.candidates[0].version if on_trial else self.champion

    def _awaits_the_champion(self, candidate: Form) -> bool:
        """One that was promoted by hand must drive before a verdict, or any candidate would beat it unopposed."""
        untried = bool(self.champions) and not self.champions[-1].recent
        return untried and not candidate.trial.probe and len(candidate.recent) == candidate.trial.laps

    def enter(self, version: int, trial: Trial, reason: str) -> list[Change]:
        changes = [Change(kind=ChangeKind.ENTERED, version=version, reason=reason)]
        for form in [form for form in self.candidates if form.trial.gives_way]:
            changes += self.reject(form.version, f"gave way to version {version}")
        self.candidates.append(Form(version=version, trial=trial))
        return changes + self._withdraw_outdated()

    def judge(self, outcome: Outcome) -> list[Change]:
        """Take in a lap or an event. One that was taken in before changes nothing."""
        if outcome.serial <= self.judged:
            return []
        self.judged = outcome.serial
        if self.pinned is not None:
            return []
        if isinstance(outcome, Lap):
            return self._judge(outcome.driver, outcome.time_s, "") if outcome.lane == 1 else []
        failure = {EventKind.CRASH: "crashed", EventKind.STALL: "stood for 2 s"}.get(outcome.kind)
        if not failure or outcome.driver in (CREEP, HUMAN):
            return []
        self.failed_at = outcome.serial
        changes = self._judge(outcome.driver, None, f"{failure} at {outcome.position:.2f} of the lap")
        return changes + self._withdraw_outdated()

    def _withdraw_outdated(self) -> list[Change]:
        """A candidate that was planned before the newest failure would most likely repeat it."""
        changes = []
        for form in list(self.candidates):
            if form.trial.planned_at is not None and form.trial.planned_at < self.failed_at:
                changes += self.reject(form.version, "withdrawn: it was planned before the last crash or stall")
        return changes

    def _judge(self, version: int, lap_time_s: float | None, failure: str) -> list[Change]:
        if version == self.champion:
            self.champions[-1].add(lap_time_s)
            reason = judge_champion(self.champions[-1]) if failure else None
            return self._drop_champion(f"{failure}; it {reason}") if reason else []
        candidate = next((form for form in self.candidates if form.version == version), None)
        if candidate is None:
            return []
        if failure:
            return self.reject(version, failure)
        candidate.add(lap_time_s)
        if self._awaits_the_champion(candidate):
            return []
        if verdict := judge_candidate(candidate, self.champions[-1] if self.champions else None):
            return (self.promote if verdict.promote else self.reject)(version, verdict.reason)
        return []

    def reject(self, version: int, reason: str) -> list[Change]:
        self.candidates = [form for form in self.candidates if form.version != version]
        return [Change(kind=ChangeKind.REJECTED, version=version, reason=reason)]

    def promote(self, version: int, reason: str) -> list[Change]:
        self._require_no_pin()
        if version == self.champion:
            return []
        form = next((form for form in self.candidates if form.version == version), Form(version=version))
        self.candidates = [other for other in self.candidates if other.version != version]
        earlier = [other for other in self.champions if other.version != version]
        self.champions = [*earlier, form][-REMEMBERED_CHAMPIONS:]
        return [Change(kind=ChangeKind.PROMOTED, version=version, reason=reason)]

    def roll_back(self, reason: str) -> list[Change]:
        self._require_no_pin()
        if len(self.champions) < 2:
            raise RosterConflict("there is no earlier champion to return to")
        return self._drop_champion(reason)

    def pin(self, version: int, reason: str) -> list[Change]:
        was, self.pinned = self.pinned, version
        return [] if was == version else [Change(kind=ChangeKind.PINNED, version=version, reason=reason)]

    def unpin(self, reason: str) -> list[Change]:
        was, self.pinned = self.pinned, None
        return [] if was is None else [Change(kind=ChangeKind.UNPINNED, version=was, reason=reason)]

    def _drop_champion(self, reason: str) -> list[Change]:
        dropped = self.champions.pop()
        heir = f"version {self.champion} is champion again" if self.champions else "there is no champion now"
        return [Change(kind=ChangeKind.ROLLED_BACK, version=dropped.version, reason=f"{reason}; {heir}")]

    def _require_no_pin(self) -> None:
        if self.pinned is not None:
            raise RosterConflict(f"version {self.pinned} is pinned; unpin it first")
