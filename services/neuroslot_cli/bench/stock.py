"""A data folder as it would be after days of driving, made in seconds."""

from __future__ import annotations

import itertools
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from neuroslot import wire
from neuroslot.archive import Archive, rig_folder
from neuroslot.policies.file import PolicyFile, PolicyInfo
from neuroslot.records import TICK_S, TRANSITION, Event, EventKind, Outcome, Transitions
from neuroslot.store import Chunk, Cursor, Entry, EntryId, Store
from neuroslot_cli.bench.feeders import SCOPE, even_lap
from neuroslot_kiosk.entries import Control, Entries
from neuroslot_kiosk.entries import Entry as Turn
from neuroslot_registry.registry import Registry
from neuroslot_registry.retention import LARGEST_PART

EPISODE_STEPS = 1000
ENTRY_STEPS = 8
"""The controller writes twice a second."""
STEPS_IN_REDIS = 450_000
"""As many as the default retention leaves there."""


def random_driving(steps: int, random: np.random.Generator) -> Transitions:
    """Episodes that each end in a crash, with noise enough that the files do not compress unduly."""
    rows, speed = np.zeros(steps, TRANSITION), random.uniform(0.15, 0.3, steps + 1)
    rows["episode"], rows["step"] = np.divmod(np.arange(steps), EPISODE_STEPS)
    rows["driver"], rows["duration_s"], rows["crashed"] = 1, TICK_S, rows["step"] == EPISODE_STEPS - 1
    rows["throttle"] = random.random(steps)
    states = {"position": np.cumsum(speed * TICK_S) % 1, "speed": speed, "slip_rad": random.normal(0, 0.1, steps + 1)}
    for name, values in states.items():
        rows[name], rows[f"next_{name}"] = values[:-1], values[1:]
    return rows


def padded_policy(random: np.random.Generator) -> bytes:
    """A constant throttle, padded to the size of a small network."""
    info = PolicyInfo(kind="constant", track_id=SCOPE.track_id, origin="a benchmark", parameters={"throttle": 0.3})
    return PolicyFile(info, {"padding": random.random(2000, np.float32)}).to_bytes()


def stock_laps(data: Path, laps: int, policies: int, random: np.random.Generator) -> list[Outcome]:
    """Each policy drives its share of the laps, and every other one then crashes."""
    registry, serials, stored = Registry(rig_folder(data, "default")), itertools.count(1), []
    with closing(registry.database):
        registry.see_track(SCOPE.track_id)
        for share in np.array_split(random.uniform(4.0, 6.0, laps), policies):
            version, _ = registry.upload(padded_policy(random))
            outcomes: list[Outcome] = [even_lap(version, lap_s, serial=next(serials)) for lap_s in share.tolist()]
            if version % 2:
                outcomes.append(Event(next(serials), version, EventKind.CRASH, random.random()))
            registry.take_in([Chunk(SCOPE, np.empty(0, TRANSITION), outcomes, 0, Cursor())])
            stored += outcomes
    return stored


def stock_journal(data: Path, store: Store, steps: Transitions, outcomes: list[Outcome]) -> None:
    """The newest go into Redis, and the rest into the archive. The registry counts them all as read."""

    def outcomes_of(start: int, end: int) -> list[Outcome]:
        return outcomes[start * len(outcomes) // len(steps) : end * len(outcomes) // len(steps)]

    archived, archived_to = max(len(steps) - STEPS_IN_REDIS, 0), Cursor()
    parts = list(itertools.pairwise([*range(0, archived, LARGEST_PART), archived]))
    for number, (start, end) in enumerate(parts, 1):
        archived_to = Cursor(EntryId(1, end), end)
        Archive(data).write(
            number, [Chunk(SCOPE, steps[start:end], outcomes_of(start, end), 0, archived_to)], archived_to
        )
    store.client.config_set("appendfsync", "no")
    for start, end in itertools.pairwise([*range(archived, len(steps), ENTRY_STEPS), len(steps)]):
        batch = wire.encode_batch(steps[start:end], outcomes_of(start, end))
        store.append([Entry(EntryId(1, end), SCOPE, start, end - start, batch)])
    registry = Registry(rig_folder(data, "default"))
    with closing(registry.database), registry.edit() as draft:
        draft.ledger.cursor, draft.ledger.transitions = Cursor(store.last_id(), len(steps)), len(steps)
        draft.ledger.archived_to, draft.ledger.archived, draft.ledger.archive_parts = archived_to, archived, len(parts)


def stock_visitors(data: Path, turns: int, random: np.random.Generator) -> None:
    """Each under a name of their own, over the last week."""
    now = datetime.now().astimezone()
    with closing(Entries(data / "kiosk" / "entries.sqlite")) as entries:
        for turn, time_s in enumerate(random.uniform(4.0, 6.0, turns).tolist()):
            race = {"lap_time_s": time_s, "champion_s": 4.2, "champion_version": 1, "laps": 3, "crashes": 0}
            where = {"track_id": SCOPE.track_id, "driven_at": now - timedelta(days=7 * (1 - turn / turns))}
            entries.add(Turn.model_validate({"name": f"Driver {turn}", "control": Control.TOUCH} | race | where))
