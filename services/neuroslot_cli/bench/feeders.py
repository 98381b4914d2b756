"""Stand-ins for rigs: the load that each puts on Redis and the registry, without a car."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from neuroslot import wire
from neuroslot.laps import SECTORS
from neuroslot.records import TRANSITION, Lap
from neuroslot.registry_client import RegistryClient
from neuroslot.store import Entry, EntryId, Scope, Store

SCOPE = Scope("bench")
BEAT_S = 0.5
BEATS_PER_LAP = 10


def even_lap(driver: int, time_s: float, lane: int = 1, serial: int = 1) -> Lap:
    return Lap(serial, driver, time_s, lane, (time_s / SECTORS,) * SECTORS)


class Feeder:
    """A controller that writes 15 transitions a second and watches its assignment, and a learner that reports in."""

    def __init__(self, registry: RegistryClient, store: Store) -> None:
        self.registry, self._store = registry, store
        self._lock = threading.Lock()
        self._entries = self._recorded = 0

    def write(self, with_lap: bool) -> None:
        with self._lock:
            self._entries += 1
            rows = np.zeros(7 + self._entries % 2, TRANSITION)
            rows["driver"] = 1
            laps = [even_lap(1, 5.0, serial=10**9 + self._entries)] * with_lap
            entry = Entry(EntryId(1, self._entries), SCOPE, self._recorded, len(rows), wire.encode_batch(rows, laps))
            self._store.append([entry])
            self._recorded += len(rows)

    def drive(self, done: threading.Event) -> None:
        beats = np.random.default_rng().uniform(0, BEATS_PER_LAP)  # Real rigs do not keep step.
        done.wait(beats % 1 * BEAT_S)
        last_change = 0
        while not done.wait(BEAT_S):
            beats += 1
            self.write(with_lap=int(beats) % BEATS_PER_LAP == 0)
            last_change = self.registry.report_in("", last_change).last_change

    def watch(self, done: threading.Event) -> None:
        revision = None
        while not done.is_set():
            revision = self.registry.assignment(revision).revision


@contextmanager
def feeding(feeders: Sequence[Feeder]) -> Iterator[None]:
    """Raises whatever a feeder raised."""
    done = threading.Event()
    jobs: list[Callable[[threading.Event], None]] = [job for feeder in feeders for job in (feeder.drive, feeder.watch)]
    with ThreadPoolExecutor(len(jobs)) as threads:
        running = [threads.submit(job, done) for job in jobs]
        try:
            yield
        finally:
            done.set()
    for job in running:
        job.result()
