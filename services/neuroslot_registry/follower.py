"""Follows the journal in Redis into the registry, and keeps count of what Redis has lost."""

from __future__ import annotations

import logging
import threading
import time

from neuroslot.store import EntryId, Store, StoreError
from neuroslot_registry.database import StorageError
from neuroslot_registry.peers import ControllerPeer
from neuroslot_registry.profile import RecentSteps
from neuroslot_registry.registry import Registry
from neuroslot_registry.shapes import Health

log = logging.getLogger(__name__)


class Follower:
    def __init__(self, store: Store, registry: Registry, controller: ControllerPeer) -> None:
        self._store, self._registry, self._controller = store, registry, controller
        self.steps = RecentSteps()
        self.counting = threading.Lock()
        """Hold it to move transitions out of Redis, or they would be counted as lost."""
        self.memory_bytes = self.memory_limit_bytes = 0
        self._away = "Redis has not been reached yet"
        self._oldest: EntryId | None = None
        self._inspect_at_s = 0.0

    @property
    def health(self) -> Health:
        warnings = []
        if lost := self._registry.view.ledger.lost:
            warnings.append(f"{lost} transitions were lost, since Redis was emptied or could not take them in time")
        if 0 < 0.95 * self.memory_limit_bytes <= self.memory_bytes:
            warnings.append("Redis is out of memory, or nearly; raise its maxmemory or lower --retention")
        if self._away:
            return Health(healthy=False, waiting_for="Redis to answer", warnings=[self._away, *warnings])
        return Health(healthy=True, warnings=warnings)

    def run(self, stopping: threading.Event) -> None:
        logged = ""
        while not stopping.is_set():
            try:
                self.step(wait_s=0.5)
                logged = ""
            except (StoreError, StorageError) as error:
                if str(error) != logged:
                    log.warning("%s", logged := str(error))
                stopping.wait(0.25)

    def step(self, wait_s: float = 0.0) -> bool:
        """Take in a page of the journal, and say whether there was one. After an error, call it again."""
        try:
            if self._away or time.monotonic() >= self._inspect_at_s:
                self._inspect()
            self._away = ""
            chunks = self._store.read(self._registry.view.ledger.cursor, wait_s)
        except StoreError as error:
            self._away, self._oldest = str(error), None
            raise
        if chunks:
            # A backlog may be of an earlier track than the one that the controller is on now.
            self._registry.take_in(chunks, follow_track=not self._controller.drive.state.track_id)
            for chunk in chunks:
                self.steps.add(chunk)
        return bool(chunks)

    def _inspect(self) -> None:
        """Count again after a break in the connection, or if the journal no longer begins where it did."""
        self.memory_bytes, self.memory_limit_bytes = self._store.memory()
        oldest = self._store.first_id()
        if oldest != self._oldest or self._store.last_id() < self._registry.view.ledger.cursor.id:
            with self.counting:
                self._recount()
        self._oldest, self._inspect_at_s = oldest, time.monotonic() + 1.0

    def _recount(self) -> None:
        ledger, steps, stored = self._registry.view.ledger, RecentSteps(), 0
        for chunk in self._store.read_all(ledger.archived_to, until=ledger.cursor.id):
            stored += 0 if chunk.scope.show else len(chunk.transitions)
            steps.add(chunk)
        self.steps = steps
        if vanished := ledger.transitions - ledger.archived - stored:
            with self._registry.edit() as draft:
                draft.ledger.transitions -= vanished
                draft.ledger.lost = max(draft.ledger.lost + vanished, 0)
            if vanished > 0:
                log.warning("Redis has lost %d transitions; laps, policies and the archive are unharmed", vanished)
