import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from neuroslot import wire
from neuroslot.archive import Archive
from neuroslot.errors import NeuroslotError
from neuroslot.logs import read_steps
from neuroslot.policies.file import PolicyFile
from neuroslot.records import Lap
from neuroslot.store import Entry, EntryId, Scope
from neuroslot_cli.main import app
from support.random_driving import random_driving

STEPS = random_driving(600)


@pytest.fixture
def neuroslot(redis_server, tmp_path):
    """Runs a command on a journal with an old track, a show, and a present track whose first part is archived."""
    spoiled = STEPS[:1].copy()
    spoiled["speed"] = np.nan
    records = [
        (Scope("old"), STEPS[:50], [Lap(1, 1, 9.0)]),
        (Scope("new"), STEPS[:300], [Lap(2, 4, 6.25)]),
        (Scope("new"), np.concatenate([STEPS[300:], spoiled]), [Lap(3, -1, 5.5, lane=2)]),
        (Scope("new", show=1), STEPS[:70], [Lap(4, 9, 7.0)]),
    ]
    store, before = redis_server.store(), 0
    for number, (scope, steps, laps) in enumerate(records, 1):
        store.append([Entry(EntryId(1, number), scope, before, len(steps), wire.encode_batch(steps, laps))])
        before += len(steps)
        if number == 2:
            chunks = list(store.read_all())
            Archive(tmp_path).write(1, chunks, chunks[-1].cursor)
            store.trim(chunks[-1].cursor.id)

    def run(*arguments):
        flags = "--data", tmp_path, "--redis-url", redis_server.url
        return CliRunner().invoke(app, list(map(str, (*arguments, *flags))), catch_exceptions=False).stdout

    return run


@pytest.mark.parametrize(("kind", "read"), [("csv", pl.read_csv), ("parquet", pl.read_parquet)])
def test_the_present_track_is_exported_whole(neuroslot, tmp_path, kind, read):
    assert "Other tracks, for --track-id: old" in neuroslot("export", "--format", kind, "--out", tmp_path / "out")
    log = read_steps(tmp_path / f"out/steps.{kind}")
    columns = ["position", "speed", "throttle", "crashed"]
    assert (log.track_id, log.transitions[columns].tolist()) == ("new", STEPS[columns].tolist())
    assert read(tmp_path / f"out/laps.{kind}").rows() == [(1, 6.25, 4, 1), (2, 5.5, -1, 2)]


def test_another_track_is_exported_by_its_id(neuroslot, tmp_path):
    assert "50 transitions of track old" in neuroslot("export", "--track-id", "old", "--out", tmp_path)
    with pytest.raises(NeuroslotError, match="--track-id may be old, new"):
        neuroslot("export", "--track-id", "other", "--out", tmp_path)


def test_training_on_the_journal_and_on_its_export_gives_the_same_policy(neuroslot, tmp_path):
    neuroslot("export", "--out", tmp_path)
    for name, source in {"stored": "redis", "exported": tmp_path / "steps.csv"}.items():
        neuroslot("train", "--from", source, "--iterations", 2, "--out", tmp_path / name)
    stored, exported = (PolicyFile.read(tmp_path / name / "policy.safetensors") for name in ("stored", "exported"))
    assert stored.info.track_id == "new"
    assert stored.to_bytes() == exported.to_bytes()
