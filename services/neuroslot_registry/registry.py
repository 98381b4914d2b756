"""One rig's state, and every way to change it. Methods are safe from any thread and block only on the disk."""

from __future__ import annotations

import contextlib
import secrets
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from neuroslot.assignment import Assignment, Briefing
from neuroslot.errors import NeuroslotError
from neuroslot.files import sync, write_atomically
from neuroslot.policies.file import PolicyFile
from neuroslot.policies.kinds import check_policy
from neuroslot.records import Outcome
from neuroslot.roster import Change, Mode, Roster, RosterConflict
from neuroslot.store import Chunk, Scope
from neuroslot.venue import Scene
from neuroslot_registry.database import Database, StorageError
from neuroslot_registry.draft import Draft, Ledger, load_roster
from neuroslot_registry.queries import fastest_lap
from neuroslot_registry.shelf import Shelf, no_such_version

MOST_CANDIDATES = 32
RUNNING_FILE = "running"
"""The run is on while this file exists: a file can be removed even when the disk is full."""


class Conflict(NeuroslotError):
    """The registry's present state forbids the request."""


class View(NamedTuple):
    """The state at one moment. Read it only."""

    ledger: Ledger
    roster: Roster
    """The current track's real one, also during a show."""
    assignment: Assignment


class Registry:
    """That of the registry's own rig is also the kiosk's `neuroslot.venue.Venue`."""

    def __init__(self, folder: Path) -> None:
        self.database = Database(folder)
        self.shelf = Shelf(self.database)
        self.on_assignment: Callable[[], None] = lambda: None
        """Called after each new revision."""
        self.on_outcome: Callable[[Outcome, str], None] = lambda outcome, role: None
        """Called with each real lap and event once it is stored, and the role of its driver."""
        self._lock = self.database.lock
        self._running_file = folder / RUNNING_FILE
        self._rosters: dict[Scope, Roster] = {}
        self._latest: deque[Outcome] = deque(maxlen=200)
        self._ledger, self._show, self._visitor = self.database.load("ledger", Ledger), 0, False
        self._running, self._practising = self._running_file.exists(), False
        # A random first revision, so that one from before a restart does not pass for current.
        self.view = View(self._ledger, Roster(), Assignment(revision=secrets.randbits(48)))
        self._publish()
        # With a full disk the registry must still come up, to say so. The next show clears up instead.
        with contextlib.suppress(StorageError), self.edit() as draft:
            draft.drop_show()

    @contextlib.contextmanager
    def edit(self, durable: bool = True) -> Iterator[Draft]:
        """A transaction. On an error, memory and disk stay as they were."""
        with self._lock:
            with self.database.transaction(durable) as db:
                draft = Draft(self.database, db, self._ledger, self._show)
                yield draft
                draft.save()
            self._ledger, self._show = draft.ledger, draft.show
            self._rosters |= draft.rosters
            self._publish()
            for scope, outcome, role in draft.taken:
                self._latest.append(outcome)
                if not scope.show:
                    self.on_outcome(outcome, role)

    def _publish(self) -> None:
        ledger, before = self._ledger, self.view.assignment
        real, driving = Scope(ledger.track_id), Scope(ledger.track_id, self._show)
        self._rosters = {
            scope: self._rosters.get(scope) or load_roster(self.database, scope) for scope in (real, driving)
        }
        assignment = Assignment(
            revision=before.revision,
            running=self._running,
            run=ledger.run,
            mode=Mode.TRAIN if self._show or self._practising else ledger.mode,
            visitor=self._visitor,
            track_id=ledger.track_id,
            show=self._show,
            roster=self._rosters[driving],
        )
        assignment.revision += assignment != before
        self.view = View(ledger, self._rosters[real], assignment)
        if assignment.revision != before.revision:
            self.on_assignment()

    def start(self, reason: str, stopped_run: int = 0) -> None:
        """Begin a run with a number above the last one, and above the last that the controller has stopped."""
        with self._lock:
            with self.edit() as draft:
                draft.ledger.run = max(draft.ledger.run, stopped_run) + 1
                draft.note("started", reason)
            with self.database.explained():
                write_atomically(self._running_file, b"")
            self._running = True
            self._publish()

    def stop(self, reason: str, run: int | None = None) -> None:
        """End the run, or only one numbered up to `run`. This works even if the history cannot be written."""
        with self._lock:
            if not self._running or (run is not None and run < self._ledger.run):
                return
            self._running = self._visitor = False
            self._publish()
            with contextlib.suppress(StorageError), self.database.explained():
                self._running_file.unlink(missing_ok=True)
                sync(self._running_file.parent)
                with self.edit() as draft:
                    draft.note("stopped", reason)

    def set_mode(self, mode: Mode, reason: str) -> None:
        with self._lock:
            if mode is not self._ledger.mode:
                self._practising = False
                self.hand_over(False)
                with self.edit() as draft:
                    draft.drop_show()
                    draft.ledger.mode = mode
                    draft.note("mode", f"set to {mode} {reason}")

    def see_track(self, track_id: str) -> None:
        if track_id and track_id != self.view.ledger.track_id:
            with self.edit() as draft:
                draft.move_to(track_id)

    def take_in(self, chunks: Sequence[Chunk], follow_track: bool = True) -> None:
        """Store a piece of the journal together with the cursor that follows it."""
        # Counts alone need not wait for the disk: after a power cut they are read from the journal again.
        with self.edit(durable=any(chunk.outcomes for chunk in chunks)) as draft:
            for chunk in chunks:
                if follow_track:
                    draft.move_to(chunk.scope.track_id)
                draft.take_in(chunk)

    def upload(self, content: bytes, show: int = 0) -> tuple[int, bool]:
        """Enter a candidate. Returns its version and whether that is new. Raises PolicyError on a bad file."""
        file = PolicyFile.from_bytes(content)
        check_policy(file)
        with self._lock:
            scope = Scope(self._ledger.track_id, show)
            if show not in (0, self._show):
                raise Conflict(f"the show {show} is not under way")
            self._require_current_track("the policy", file.info.track_id)
            if version := self.shelf.find(content, show):
                return version, False
            with self.edit() as draft:
                roster = draft.roster(scope)
                version = self.shelf.add(draft.db, content, file.info, scope)
                draft.record(scope, roster.enter(version, file.info.trial, file.info.origin))
                if len(roster.candidates) > MOST_CANDIDATES:
                    reason = f"newer candidates took its place; {MOST_CANDIDATES} may wait"
                    draft.record(scope, roster.reject(roster.candidates[1].version, reason))
            return version, True

    def promote(self, version: int, reason: str) -> None:
        self._change_roster(lambda roster: roster.promote(self._drivable(version), reason))

    def pin(self, version: int, reason: str) -> None:
        self._change_roster(lambda roster: roster.pin(self._drivable(version), reason))

    def unpin(self, reason: str) -> None:
        self._change_roster(lambda roster: roster.unpin(reason))

    def roll_back(self, reason: str) -> None:
        self._change_roster(lambda roster: roster.roll_back(reason))

    def _change_roster(self, change: Callable[[Roster], list[Change]]) -> None:
        with self.edit() as draft:
            scope = Scope(draft.ledger.track_id)
            try:
                draft.record(scope, change(draft.roster(scope)))
            except RosterConflict as error:
                raise Conflict(str(error)) from error
            if draft.show and draft.roster(scope).pinned is not None:
                draft.drop_show()

    def _drivable(self, version: int) -> int:
        scope = self.shelf.scope(version)
        if scope.show:
            raise no_such_version(version)
        self._require_current_track(f"version {version}", scope.track_id)
        self.shelf.content(version)
        return version

    def _require_current_track(self, what: str, track_id: str) -> None:
        if not self._ledger.track_id:
            raise Conflict("no track is mapped yet; start the run and let the car creep round first")
        if track_id != self._ledger.track_id:
            raise Conflict(
                f"{what} was made for the track {track_id}, and this is {self._ledger.track_id};"
                " use one that was trained here"
            )

    def briefing(self, last_change: int) -> Briefing:
        with self._lock:
            assignment = self.view.assignment
            rows = self.database.rows(
                "SELECT kind, version, reason FROM history"
                " WHERE id > ? AND track_id = ? AND show = ? AND version NOT NULL ORDER BY id",
                (last_change, assignment.track_id, assignment.show),
            )
            newest = self.database.value("SELECT seq FROM sqlite_sequence WHERE name = 'history'") or 0
        changes = [Change(kind=kind, version=version, reason=reason) for kind, version, reason in rows]
        return Briefing(assignment=assignment, changes=changes, last_change=newest)

    def scene(self) -> Scene:
        ledger, roster, assignment = self.view
        champion = roster.pinned or roster.champion
        lap = fastest_lap(self.database, champion, ledger.track_id) if champion else None
        return Scene(assignment.running, ledger.mode, ledger.track_id, champion, lap, pinned=roster.pinned is not None)

    def outcomes(self, after_serial: int) -> list[Outcome]:
        """The latest laps and events since the registry started, a show's included."""
        return [outcome for outcome in self._latest.copy() if outcome.serial > after_serial]

    def hand_over(self, visitor: bool) -> None:
        """Only a run in kiosk mode can be given to a visitor."""
        with self._lock:
            self._visitor = visitor and self._running and self._ledger.mode is Mode.KIOSK
            self._publish()

    def practise(self, learning: bool) -> None:
        """Let candidates have their trials in kiosk mode."""
        with self._lock:
            self._practising = learning and self._ledger.mode is Mode.KIOSK
            self._publish()

    def begin_show(self) -> None:
        """Does nothing outside kiosk mode, without a track, or while a pin says that one policy alone may drive."""
        with self._lock:
            if self._ledger.mode is Mode.KIOSK and self._ledger.track_id and self.view.roster.pinned is None:
                with self.edit() as draft:
                    draft.drop_show()
                    draft.show = draft.ledger.shows = draft.ledger.shows + 1

    def end_show(self) -> None:
        with self._lock:
            if self._show:
                self._show = 0
                self._publish()
                with contextlib.suppress(StorageError), self.edit() as draft:
                    draft.drop_show()
