"""Carries what the control thread records to Redis, once and in order, however long Redis is away."""

from __future__ import annotations

import itertools
import logging
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from neuroslot import wire
from neuroslot.lane import LaneMap
from neuroslot.records import CREEP, HUMAN, TRANSITION, EventKind, Lap, Outcome
from neuroslot.store import Entry, EntryId, Scope, Store, StoreError
from neuroslot_controller import metrics

FLUSH_S = 0.5
BUFFERED_ENTRIES = 50_000
"""About five hours of driving, in 30 MB."""

log = logging.getLogger(__name__)


class _Sealed(NamedTuple):
    entry: Entry
    laps: int


class Journal:
    def __init__(
        self, store: Store, session: int, fetch_lane: Callable[[], LaneMap | None], capacity: int = BUFFERED_ENTRIES
    ) -> None:
        self._store, self._session, self._fetch_lane, self._capacity = store, session, fetch_lane, capacity
        self._fresh: deque[tuple[Scope, tuple[Any, ...] | Outcome]] = deque()
        self._sealed: deque[_Sealed] = deque()
        self._urgent = threading.Event()
        self._entries = self._recorded = self._buffered = self._lost = 0
        self._refusal, self._has_reached_redis = "", False
        self.track_id = ""
        """The track whose lane Redis should hold."""

    def record(self, scope: Scope, record: tuple[Any, ...] | Outcome) -> None:
        """Never blocks."""
        self._fresh.append((scope, record))
        if not isinstance(record, tuple):
            self._urgent.set()

    @property
    def warnings(self) -> list[str]:
        away = f"{self._refusal} ({self._buffered} transitions wait)" if self._refusal else ""
        lost = f"{self._lost} transitions were lost while Redis was away" if self._lost else ""
        return [warning for warning in (away, lost) if warning]

    def run(self, finished: threading.Event) -> None:
        while not finished.is_set():
            self.flush()
            self._urgent.wait(FLUSH_S)
            self._urgent.clear()
        self.flush()
        if self._sealed:
            laps = sum(sealed.laps for sealed in self._sealed)
            log.warning("%d transitions and %d laps are lost, since Redis never took them", self._buffered, laps)

    def flush(self) -> None:
        self._seal()
        try:
            self._send()
            self._refusal = ""
        except StoreError as error:
            if str(error) != self._refusal:
                log.warning("%s; the car drives on, and its records wait", error)
            self._refusal = str(error)
        metrics.REDIS_UP.set(not self._refusal)
        metrics.BUFFERED.set(self._buffered)

    def _seal(self) -> None:
        taken = [self._fresh.popleft() for _ in range(len(self._fresh))]
        for scope, group in itertools.groupby(taken, lambda pair: pair[0]):
            records = [record for _, record in group]
            rows = np.array([record for record in records if isinstance(record, tuple)], TRANSITION)
            outcomes = [record for record in records if not isinstance(record, tuple)]
            for outcome in outcomes:
                _announce(outcome)
            self._enqueue(
                scope, len(rows), wire.encode_batch(rows, outcomes), sum(isinstance(o, Lap) for o in outcomes)
            )
        while len(self._sealed) > self._capacity:
            dropped = self._sealed.popleft().entry.size
            self._lost += dropped
            self._buffered -= dropped
            metrics.LOST.inc(dropped)

    def _enqueue(self, scope: Scope, size: int, batch: bytes, laps: int) -> None:
        self._entries += 1
        self._sealed.append(
            _Sealed(Entry(EntryId(self._session, self._entries), scope, self._recorded, size, batch), laps)
        )
        self._recorded += size
        self._buffered += size

    def _send(self) -> None:
        top = self._store.last_id()
        if top.session > self._session or (top.session == self._session and not self._has_reached_redis):
            self._begin_session(top.session + 1)
        self._has_reached_redis = True
        if self.track_id and not self._store.has_lane(self.track_id) and (lane := self._fetch_lane()):
            self._store.put_lane(lane)
        while self._sealed:
            entry, laps = self._sealed[0]
            if entry.id > top:  # Otherwise it arrived, and only the answer was lost.
                self._store.append([entry])
            self._sealed.popleft()
            self._buffered -= entry.size
            metrics.STORED.inc(entry.size)
            metrics.LAPS_STORED.inc(laps)

    def _begin_session(self, session: int) -> None:
        """Another life wrote this session or a later one, as after a restore or a wrong clock: go on above it."""
        waiting, self._sealed = self._sealed, deque()
        self._session, self._entries, self._recorded, self._buffered = session, 0, 0, 0
        for entry, laps in waiting:
            self._enqueue(entry.scope, entry.size, entry.batch, laps)


def _announce(outcome: Outcome) -> None:
    who = {CREEP: "the creep", HUMAN: "a person"}.get(outcome.driver, f"version {outcome.driver}")
    if isinstance(outcome, Lap):
        log.info("lap of %.3f s by %s on lane %d", outcome.time_s, who, outcome.lane)
    elif outcome.kind is EventKind.FAULT:
        metrics.FAULTS.inc()
        log.warning("power was cut: %s", outcome.detail)
    elif outcome.kind in (EventKind.CRASH, EventKind.STALL):
        log.info("%s by %s at %.2f of the lap", outcome.kind, who, outcome.position)
