"""Keeps storage bounded. Nothing leaves Redis before it is on the disk in the archive."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable

from filelock import Timeout

from neuroslot.archive import Archive, stillness
from neuroslot.store import Chunk, Cursor, EntryId, StoreError
from neuroslot_registry.database import StorageError, explain
from neuroslot_registry.follower import Follower
from neuroslot_registry.registry import Registry
from neuroslot_registry.settings import RegistrySettings

KEPT_ROWS = 1_000_000
"""Of each of the laps, the events and the history."""
LARGEST_PART = 200_000
FEWEST_KEPT = 2000
"""If Redis is short of memory with no more transitions than this, they are not the cause."""
TIDY_EVERY_S = 60.0

log = logging.getLogger(__name__)


def keep_bounded(retentions: Callable[[], list[Retention]], stopping: threading.Event) -> None:
    while not stopping.wait(2.0):
        for retention in retentions():
            retention.attend(stopping)


class Retention:
    def __init__(self, settings: RegistrySettings, rig: str, registry: Registry, follower: Follower) -> None:
        self._store, self._registry, self._follower = follower.store, registry, follower
        self._most, self._archive = settings.retention, Archive(settings.data, rig)
        self._stillness = stillness(settings.data)
        self._swept, self._tidy_at_s = EntryId(), 0.0
        self.trouble = ""

    def attend(self, stopping: threading.Event) -> None:
        """Do what is due. A failure is kept in `trouble`."""
        trouble = ""
        try:
            if self._registry.database.trouble:
                with self._registry.edit():
                    pass  # a write that works takes the report back
            with self._stillness.acquire(blocking=False):
                while not stopping.is_set() and self.archive():
                    pass
                if time.monotonic() >= self._tidy_at_s:
                    self._tidy_at_s = time.monotonic() + TIDY_EVERY_S
                    self.tidy()
        except (Timeout, StoreError):
            return  # a backup is under way, or the follower reports on Redis
        except StorageError as error:
            trouble = str(error)
        except OSError as error:
            trouble = explain(error, self._archive.folder)
        if trouble and trouble != self.trouble:
            log.warning("cannot archive or tidy: %s", trouble)
        self.trouble = trouble

    def archive(self) -> bool:
        """If Redis holds too much, move its oldest records to the archive, and say so."""
        with self._follower.counting:
            ledger = self._registry.view.ledger
            held = ledger.transitions - ledger.archived
            crowded = held > FEWEST_KEPT and self._follower.journals.is_fuller_than(0.8)
            if held <= self._most and not crowded:
                return False
            # A tenth below the limit, so that parts are not tiny.
            keep = min(self._most * 9 // 10, held // 2 if crowded else held)
            chunks, end = self._oldest(min(held - keep, LARGEST_PART), ledger.archived_to, ledger.cursor.id)
            if not (moved := sum(len(chunk.transitions) for chunk in chunks)):
                return False
            self._archive.write(ledger.archive_parts + 1, chunks, end)
            with self._registry.edit() as draft:
                draft.ledger.archive_parts += 1
                draft.ledger.archived += moved
                draft.ledger.archived_to = end
            self._store.trim(end.id)
            self._follower.journals.measure()
        log.info("archived %d transitions", moved)
        return True

    def _oldest(self, wanted: int, cursor: Cursor, until: EntryId) -> tuple[list[Chunk], Cursor]:
        """The fewest entries that hold `wanted` real transitions, and the cursor that follows them."""
        chunks: list[Chunk] = []
        entries = 1024
        while wanted > 0 and (page := self._store.read_up_to(cursor, until, entries)):
            real = [chunk for chunk in page if not chunk.scope.show]
            size = sum(len(chunk.transitions) for chunk in real)
            if size > wanted and entries > 1:
                entries //= 2
            else:
                chunks, wanted, cursor = chunks + real, wanted - size, page[-1].cursor
        return chunks, cursor

    def tidy(self, kept_rows: int = KEPT_ROWS) -> None:
        database = self._registry.database
        self._registry.shelf.prune()
        for table in ("laps", "events", "history"):
            oldest, newest = (database.value(f"SELECT {end}(id) FROM {table}") or 0 for end in ("min", "max"))
            if oldest <= newest - kept_rows:
                with database.transaction() as db:
                    db.execute(f"DELETE FROM {table} WHERE id <= ?", [newest - kept_rows])
        ledger, _, assignment = self._registry.view
        self._store.trim(ledger.archived_to.id)  # in case a kill came between archiving and trimming
        if ledger.shows:
            self._swept = self._store.drop_shows(self._swept, ledger.cursor.id, assignment.show)
