"""One transaction's changes to the registry. Nobody sees them until all are on the disk."""

from __future__ import annotations

import json
import math
import sqlite3
from collections.abc import Iterable

from pydantic import BaseModel

from neuroslot.assignment import Game
from neuroslot.records import CREEP, HUMAN, Event, EventKind, Lap, Outcome
from neuroslot.roster import Change, ChangeKind, Mode, Roster
from neuroslot.store import Chunk, Cursor, Scope
from neuroslot_registry.database import Database, save
from neuroslot_registry.shapes import RunChange

_STATES = {
    ChangeKind.ENTERED: "candidate",
    ChangeKind.PROMOTED: "champion",
    ChangeKind.REJECTED: "rejected",
    ChangeKind.ROLLED_BACK: "rolled_back",
}


class Ledger(BaseModel):
    """What the registry remembers besides its tables and rosters. The totals leave shows out."""

    game: Game = "slotcar"
    controller_address: str = ""
    vision_address: str = ""
    mode: Mode = Mode.TRAIN
    run: int = 0
    track_id: str = ""
    shows: int = 0
    """How many shows have ever begun, so that each has a number of its own in the journal."""
    changes: dict[ChangeKind, int] = {}
    cursor: Cursor = Cursor()
    """How far the journal has been taken in."""
    laps: int = 0
    crashes: int = 0
    transitions: int = 0
    lost: int = 0
    archived: int = 0
    archived_to: Cursor = Cursor()
    archive_parts: int = 0


def load_roster(database: Database, scope: Scope) -> Roster:
    return database.load(_roster_name(scope), Roster)


def _roster_name(scope: Scope) -> str:
    return f"roster/{scope.show}/{scope.track_id}"


class Draft:
    def __init__(self, database: Database, db: sqlite3.Connection, ledger: Ledger, show: int) -> None:
        self.db, self.ledger, self.show = db, ledger.model_copy(), show
        self.taken: list[tuple[Scope, Outcome, str]] = []
        """The outcomes that were stored, each with the role that its driver had."""
        self._database = database
        self.rosters: dict[Scope, Roster] = {}

    def roster(self, scope: Scope) -> Roster:
        """Changes to it are saved with the rest."""
        if scope not in self.rosters:
            self.rosters[scope] = load_roster(self._database, scope)
        return self.rosters[scope]

    def note(self, kind: RunChange, reason: str) -> None:
        self._write_history(Scope(self.ledger.track_id), kind, None, reason)

    def record(self, scope: Scope, changes: Iterable[Change]) -> None:
        """Write a roster's changes to the history and to the policies that they concern."""
        for change in changes:
            self._write_history(scope, change.kind, change.version, change.reason)
            if not scope.show:
                self.ledger.changes = self.ledger.changes | {change.kind: self.ledger.changes.get(change.kind, 0) + 1}
            if change.kind is ChangeKind.PROMOTED:
                self.db.execute(
                    "UPDATE policies INDEXED BY champions SET state = 'retired', reason = ?"
                    " WHERE track_id = ? AND show = ? AND state = 'champion'",
                    (f"version {change.version} took over", *scope),
                )
            if change.kind in (ChangeKind.PROMOTED, ChangeKind.PINNED):
                self.db.execute("UPDATE policies SET chosen = 1 WHERE version = ?", [change.version])
            if change.kind in _STATES:
                self._set_state(change.version, _STATES[change.kind], change.reason)
            if change.kind is ChangeKind.ROLLED_BACK and (heir := self.roster(scope).champion):
                self._set_state(heir, "champion", f"version {change.version} was rolled back")

    def take_in(self, chunk: Chunk) -> None:
        """Store a piece of the journal and judge its outcomes. What is left of a past show is passed over."""
        self.ledger.cursor = chunk.cursor
        if not chunk.scope.show:
            self.ledger.transitions += len(chunk.transitions)
            self.ledger.lost += max(chunk.missed, 0)
        elif chunk.scope.show != self.show:
            return
        for outcome in filter(_is_sound, chunk.outcomes):
            roster = self.roster(chunk.scope)
            self.taken.append((chunk.scope, outcome, _role(roster, outcome)))
            if isinstance(outcome, Lap):
                self._add_lap(chunk.scope, outcome)
            else:
                self._add_event(chunk.scope, outcome)
            self.record(chunk.scope, roster.judge(outcome))

    def move_to(self, track_id: str) -> None:
        if track_id and track_id != self.ledger.track_id:
            self.drop_show()
            self.ledger.track_id = track_id
            self.note("track", f"the car is on the track {track_id}")

    def drop_show(self) -> None:
        self.show = 0
        self.rosters = {scope: roster for scope, roster in self.rosters.items() if not scope.show}
        for table in ("policies", "laps", "events", "history"):
            self.db.execute(f"DELETE FROM {table} WHERE show > 0")
        self.db.execute("DELETE FROM documents WHERE name GLOB 'roster/[1-9]*'")

    def save(self) -> None:
        save(self.db, "ledger", self.ledger)
        for scope, roster in self.rosters.items():
            save(self.db, _roster_name(scope), roster)

    def _add_lap(self, scope: Scope, lap: Lap) -> None:
        splits = json.dumps([round(split_s, 5) for split_s in lap.splits_s], separators=(",", ":"))
        self.db.execute(
            "INSERT INTO laps (track_id, show, serial, driver, lane, time_s, splits_s) VALUES (?, ?, ?, ?, ?, ?, ?)",
            (*scope, lap.serial, lap.driver, lap.lane, lap.time_s, splits),
        )
        if lap.lane == 1:
            self.ledger.laps += not scope.show
            self.db.execute(
                "UPDATE policies SET laps = laps + 1, total_s = total_s + :time_s,"
                " best_lap_s = min(ifnull(best_lap_s, :time_s), :time_s)"
                " WHERE version = :driver AND track_id = :track_id AND show = :show",
                {"time_s": lap.time_s, "driver": lap.driver, **scope._asdict()},
            )

    def _add_event(self, scope: Scope, event: Event) -> None:
        # A car that left the track may have no position, but its crash counts.
        position = event.position % 1.0 if math.isfinite(event.position) else 0.0
        self.db.execute(
            "INSERT INTO events (track_id, show, serial, driver, kind, position, detail) VALUES (?, ?, ?, ?, ?, ?, ?)",
            (*scope, event.serial, event.driver, event.kind, position, event.detail),
        )
        self.ledger.crashes += event.kind is EventKind.CRASH and not scope.show
        if column := {EventKind.CRASH: "crashes", EventKind.STALL: "stalls"}.get(event.kind):
            self.db.execute(
                f"UPDATE policies SET {column} = {column} + 1 WHERE version = ? AND track_id = ? AND show = ?",
                (event.driver, *scope),
            )

    def _set_state(self, version: int, state: str, reason: str) -> None:
        self.db.execute("UPDATE policies SET state = ?, reason = ? WHERE version = ?", (state, reason, version))

    def _write_history(self, scope: Scope, kind: str, version: int | None, reason: str) -> None:
        self.db.execute(
            "INSERT INTO history (track_id, show, kind, version, reason) VALUES (?, ?, ?, ?, ?)",
            (*scope, kind, version, reason),
        )


def _is_sound(outcome: Outcome) -> bool:
    return not isinstance(outcome, Lap) or (outcome.time_s > 0 and math.isfinite(sum(outcome.splits_s, outcome.time_s)))


def _role(roster: Roster, outcome: Outcome) -> str:
    if isinstance(outcome, Lap) and outcome.lane != 1:
        return "rival"
    roles: dict[int | None, str] = {form.version: "candidate" for form in roster.candidates}
    roles |= {roster.champion: "champion", roster.pinned: "pinned", HUMAN: "human", CREEP: "creep"}
    return roles.get(outcome.driver, "other")
