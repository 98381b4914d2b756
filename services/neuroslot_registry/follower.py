"""Follows the rigs' journals in Redis into their registries, and keeps count of what Redis has lost."""

from __future__ import annotations

import logging
import threading
import time

from neuroslot.store import PAGE, EntryId, RawEntry, Store, StoreError
from neuroslot_registry.database import StorageError
from neuroslot_registry.peers import ControllerPeer
from neuroslot_registry.profile import RecentSteps
from neuroslot_registry.registry import Registry
from neuroslot_registry.shapes import Health

INSPECT_EVERY_S = 1.0
RETRY_S = 0.25

log = logging.getLogger(__name__)


class Journals:
    """One connection, and one read for all rigs. A rig that cannot take its records holds up no other."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.followers: list[Follower] = []
        self.memory_bytes = self.memory_limit_bytes = 0
        self.away = "Redis has not been reached yet"

    def is_fuller_than(self, share: float) -> bool:
        return 0 < share * self.memory_limit_bytes <= self.memory_bytes

    def measure(self) -> None:
        self.memory_bytes, self.memory_limit_bytes = self.store.memory()

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            was_away = self.away
            try:
                # With many rigs a pause lets their entries gather, so that each read fetches more than one.
                pause_s = len(self.followers) / 4000 if self.step(wait_s=0.5) else 0.01
            except StoreError as error:
                pause_s = RETRY_S
                if str(error) != was_away:
                    log.warning("%s", error)
            stopping.wait(pause_s)

    def step(self, wait_s: float = 0.0) -> bool:
        """Take in a page of each journal, and say whether there was any. Raises StoreError while Redis is away."""
        try:
            ready = [follower for follower in self.followers if follower.is_ready(recount=bool(self.away))]
            cursors = {follower.store.stream_key: follower.cursor_id for follower in ready}
            self.measure()
            pages = self.store.entries_of(cursors, max(PAGE // len(self.followers), 100), wait_s) if ready else {}
        except StoreError as error:
            self.away = str(error)
            raise
        self.away = ""
        taken = [follower.take(pages[key]) for follower in ready if (key := follower.store.stream_key) in pages]
        return any(taken)


class Follower:
    def __init__(self, journals: Journals, rig: str, registry: Registry, controller: ControllerPeer) -> None:
        self.journals, self.store = journals, Store(journals.store.client, rig)
        self._rig, self._registry, self._controller = rig, registry, controller
        self.steps = RecentSteps()
        self.counting = threading.Lock()
        """Hold it to move transitions out of Redis, or they would be counted as lost."""
        self._trouble, self._retry_at_s = "", 0.0
        self._oldest: EntryId | None = None
        self._inspect_at_s = 0.0
        journals.followers = [*journals.followers, self]

    @property
    def cursor_id(self) -> EntryId:
        return self._registry.view.ledger.cursor.id

    @property
    def health(self) -> Health:
        away, lost = self.journals.away, self._registry.view.ledger.lost
        warnings = [
            away or self._trouble,
            lost and f"{lost} transitions were lost, since Redis was emptied or could not take them in time",
            self.journals.is_fuller_than(0.95)
            and "Redis is out of memory, or nearly; raise its maxmemory or lower --retention",
        ]
        waiting_for = "Redis to answer" if away else ""
        return Health(healthy=not away, waiting_for=waiting_for, warnings=[text for text in warnings if text])

    def is_ready(self, recount: bool) -> bool:
        """Counts again first if asked to, or if the journal no longer begins where it did or ends too soon."""
        if recount:
            self._oldest, self._inspect_at_s = None, 0.0
        if (now_s := time.monotonic()) < self._retry_at_s:
            return False
        if now_s >= self._inspect_at_s:
            oldest = self.store.first_id()
            if oldest != self._oldest or self.store.last_id() < self.cursor_id:
                try:
                    self._recount()
                except StorageError as error:
                    return self._put_off(error)
            self._oldest, self._inspect_at_s = oldest, now_s + INSPECT_EVERY_S
        return True

    def take(self, entries: list[RawEntry]) -> bool:
        """Whether they are stored. If not, they are read again later."""
        try:
            chunks = self.store.chunks(entries, self._registry.view.ledger.cursor)
            # A backlog may be of an earlier track than the one that the controller is on now.
            self._registry.take_in(chunks, follow_track=not self._controller.drive.state.track_id)
        except (StorageError, StoreError) as error:
            return self._put_off(error)
        self._trouble = ""
        for chunk in chunks:
            self.steps.add(chunk)
        return True

    def _put_off(self, error: Exception) -> bool:
        trouble = f"the records of the rig {self._rig} wait in Redis: {error}"
        if trouble != self._trouble:
            log.warning("%s", trouble)
        self._trouble, self._retry_at_s = trouble, time.monotonic() + RETRY_S
        return False

    def _recount(self) -> None:
        with self.counting:
            ledger, steps, stored = self._registry.view.ledger, RecentSteps(), 0
            for chunk in self.store.read_all(ledger.archived_to, until=ledger.cursor.id):
                stored += 0 if chunk.scope.show else len(chunk.transitions)
                steps.add(chunk)
            self.steps = steps
            if vanished := ledger.transitions - ledger.archived - stored:
                with self._registry.edit() as draft:
                    draft.ledger.transitions -= vanished
                    draft.ledger.lost = max(draft.ledger.lost + vanished, 0)
        if vanished > 0:
            log.warning("Redis has lost %d transitions of the rig %s; its laps and policies stand", vanished, self._rig)
