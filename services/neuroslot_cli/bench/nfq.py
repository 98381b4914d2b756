"""One NFQ iteration beside the same in torch, and the time to read a large journal."""

from __future__ import annotations

import importlib.util
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import typer

from neuroslot.errors import NeuroslotError
from neuroslot.offline import temporary_server
from neuroslot.store import Cursor, Entry, EntryId, Scope, Store
from neuroslot.wire import encode_batch
from neuroslot_cli.bench.stock import random_driving
from neuroslot_cli.bench.stopwatch import timed
from neuroslot_learner.nfq.iteration import iterations
from neuroslot_learner.nfq.network import QNetwork
from neuroslot_learner.nfq.patterns import Patterns, make_patterns
from neuroslot_learner.nfq.settings import NfqSettings

CASES = ((30_000, (10, 10)), (5_000, (10, 10)), (300_000, (10, 10)), (30_000, (32, 32)))
REPEAT_FOR_S = 2.0
STORED_TRANSITIONS = 300_000
TRANSITIONS_IN_AN_ENTRY = 4
"""The fewest that the controller writes while the car drives, which makes the most entries to read."""
COLUMNS = "{:>11} {:>7} {:>10} {:>10} {:>10} {:>8} {:>13} {:>8}   {}"

Iterate = Callable[[QNetwork, Patterns, NfqSettings, int], float]


class Timing(NamedTuple):
    median_s: float
    result: float


def command() -> None:
    """Time a whole NFQ iteration (targets and 300 epochs) beside torch, and the reading of a large journal."""
    if not importlib.util.find_spec("torch"):
        raise NeuroslotError("the peer is torch, which is not installed; install neuroslot[bench]")
    from neuroslot_cli.bench.nfq_torch import torch_iteration

    cores = joblib.cpu_count()
    typer.echo(f"Median times on {cores} cores. torch gets the better of one thread and all.")
    header = "transitions", "network", "1 thread", "all cores", "torch", "speed-up", "feature-major", "speed-up"
    typer.echo(COLUMNS.format(*header, "error: ours, torch's"))
    for count, hidden in CASES:
        settings = NfqSettings.model_construct(hidden=hidden)
        rng = np.random.default_rng(0)
        task = QNetwork.random(settings, rng), make_patterns(random_driving(count, rng), settings)
        alone, ours = (_at_its_best(_our_iteration, *task, settings, {threads}) for threads in (1, cores))
        peers = [_at_its_best(partial(torch_iteration, tuned), *task, settings, {1, cores}) for tuned in (False, True)]
        cells = [f"{count:,}", "-".join(map(str, hidden)), *(f"{t.median_s * 1e3:.1f} ms" for t in (alone, ours))]
        for peer in peers:
            cells += [f"{peer.median_s * 1e3:.0f} ms", f"{peer.median_s / ours.median_s:.1f}×"]
        typer.echo(COLUMNS.format(*cells, f"{ours.result:.2e}, {peers[0].result:.2e}"))
    with tempfile.TemporaryDirectory() as data, temporary_server(Path(data)) as store:
        _time_reading(store)


def _our_iteration(network: QNetwork, patterns: Patterns, settings: NfqSettings, threads: int) -> float:
    return next(iterations(network, patterns, settings, np.random.default_rng(1), threads)).error


def _at_its_best(
    iterate: Iterate, network: QNetwork, patterns: Patterns, settings: NfqSettings, thread_counts: set[int]
) -> Timing:
    """Short trials warm it up and choose its number of threads."""
    brief = partial(iterate, network, patterns, settings.model_copy(update={"epochs": 10}))
    brief(max(thread_counts))
    threads = min(thread_counts, key=lambda count: _repeated(partial(brief, count), REPEAT_FOR_S / 8).median_s)
    return _repeated(partial(iterate, network, patterns, settings, threads), REPEAT_FOR_S)


def _repeated(work: Callable[[], float], for_s: float) -> Timing:
    times_s: list[float] = []
    while sum(times_s) < for_s:
        result, taken_s = timed(work)
        times_s.append(taken_s)
    return Timing(statistics.median(times_s), result)


def _time_reading(store: Store) -> None:
    store.client.config_set("appendfsync", "no")  # Only the filling would wait for the disk.
    size = TRANSITIONS_IN_AN_ENTRY
    batches = random_driving(STORED_TRANSITIONS + size, np.random.default_rng(0)).reshape(-1, size)
    entries = [
        Entry(EntryId(1, number + 1), Scope("bench"), number * size, size, encode_batch(batch, ()))
        for number, batch in enumerate(batches)
    ]

    def read(cursor: Cursor) -> float:
        return len(np.concatenate([chunk.transitions for chunk in store.read_all(cursor)]))

    store.append(entries[:-1])
    everything = _repeated(partial(read, Cursor()), REPEAT_FOR_S)
    store.append(entries[-1:])
    news = _repeated(partial(read, Cursor(entries[-2].id, STORED_TRANSITIONS)), REPEAT_FOR_S / 8)
    typer.echo(
        f"Reading {everything.result:,} transitions from Redis, {TRANSITIONS_IN_AN_ENTRY} to an entry: "
        f"{everything.median_s:.2f} s; then the {news.result} that are new: {news.median_s * 1e3:.2f} ms."
    )
