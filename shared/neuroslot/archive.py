"""The Parquet archive: what retention has moved out of Redis, in numbered parts.

A part is two files. `outcomes-N.parquet` is written first; `transitions-N.parquet` completes the part, and its metadata
holds the journal's cursor at the part's end.
"""

from __future__ import annotations

import dataclasses
import io
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock

from neuroslot.errors import NeuroslotError, unknown_format
from neuroslot.files import write_atomically
from neuroslot.offline import open_store
from neuroslot.records import TRANSITION, Event, EventKind, Lap, Outcome
from neuroslot.settings import StackSettings
from neuroslot.store import Chunk, Cursor, EntryId, Scope
from neuroslot.wire import COLUMNS

if TYPE_CHECKING:
    import polars as pl

FORMAT_VERSION = 1


def rig_folder(data: Path, rig: str) -> Path:
    """Where the registry keeps all that belongs to one rig."""
    return data / "registry" / rig


def stored_rigs(data: Path) -> list[str]:
    return sorted(path.parent.name for path in data.glob("registry/*/*.sqlite"))


class Archive:
    def __init__(self, data: Path, rig: str = "default") -> None:
        self.folder = rig_folder(data, rig) / "archive"

    def write(self, part: int, chunks: Sequence[Chunk], end: Cursor) -> None:
        """Writing a part again replaces it. Raises OSError if the disk refuses."""
        import polars as pl

        transitions = pl.concat(
            pl.DataFrame({name: np.ascontiguousarray(chunk.transitions[name]) for name in COLUMNS}).with_columns(
                track_id=pl.lit(chunk.scope.track_id)
            )
            for chunk in chunks
        )
        schema: dict[str, Any] = {"track_id": pl.String, "serial": pl.Int64, "driver": pl.Int32, "kind": pl.String}
        schema |= {"time_s": pl.Float64, "lane": pl.Int32, "splits_s": pl.List(pl.Float64)}
        schema |= {"position": pl.Float64, "detail": pl.String}
        rows = [_row(outcome, chunk.scope.track_id) for chunk in chunks for outcome in chunk.outcomes]
        outcomes = pl.DataFrame(rows, schema)
        metadata = {"neuroslot": json.dumps({"format_version": FORMAT_VERSION, "cursor": end})}
        for name, table in (("outcomes", outcomes), ("transitions", transitions)):
            content = io.BytesIO()
            table.write_parquet(content, metadata=metadata)
            write_atomically(self.folder / f"{name}-{part:06}.parquet", content.getvalue())

    def parts(self) -> list[Path]:
        return sorted(self.folder.glob("transitions-*.parquet"))

    def read(self, part: Path) -> list[Chunk]:
        """A chunk for each track in the part, each with the cursor of the part's end."""
        import polars as pl

        try:
            described = json.loads(pl.read_parquet_metadata(part)["neuroslot"])
            if (version := described["format_version"]) != FORMAT_VERSION:
                raise NeuroslotError(unknown_format(part, version, FORMAT_VERSION))
            transitions = pl.read_parquet(part, glob=False)
            outcomes = pl.read_parquet(part.with_name(part.name.replace("transitions", "outcomes")), glob=False)
        except (pl.exceptions.PolarsError, KeyError, FileNotFoundError) as error:
            raise NeuroslotError(f"{part} or its outcomes file is damaged; move both away or restore them") from error
        entry, recorded = described["cursor"]
        tracks = pl.concat([transitions["track_id"], outcomes["track_id"]]).unique(maintain_order=True)
        return [_chunk(track_id, transitions, outcomes, Cursor(EntryId(*entry), recorded)) for track_id in tracks]


def stillness(data: Path) -> FileLock:
    """While this lock is held, retention moves and removes nothing, so the archive and Redis fit together."""
    return FileLock(data / "registry" / ".retention.lock", thread_local=False)


def read_everything(settings: StackSettings) -> Iterator[Chunk]:
    """Every real record once, oldest first: the archive, then Redis. The stack may be running or not."""
    archive, cursor = Archive(settings.data, settings.rig), Cursor()
    with open_store(settings) as store, stillness(settings.data):
        for part in archive.parts():
            for chunk in archive.read(part):
                cursor = chunk.cursor
                yield chunk
        yield from (chunk for chunk in store.read_all(cursor) if not chunk.scope.show)


def _row(outcome: Outcome, track_id: str) -> dict[str, Any]:
    row = dataclasses.asdict(outcome) | {"track_id": track_id}
    if isinstance(outcome, Lap):
        return row | {"kind": "lap", "splits_s": list(outcome.splits_s)}
    return row | {"kind": outcome.kind.value}


def _outcome(row: dict[str, Any]) -> Outcome:
    if row["kind"] == "lap":
        return Lap(row["serial"], row["driver"], row["time_s"], row["lane"], tuple(row["splits_s"]))
    return Event(row["serial"], row["driver"], EventKind(row["kind"]), row["position"], row["detail"])


def _chunk(track_id: str, transitions: pl.DataFrame, outcomes: pl.DataFrame, end: Cursor) -> Chunk:
    ours = transitions.filter(track_id=track_id)
    rows = np.empty(len(ours), TRANSITION)
    for name in COLUMNS:
        rows[name] = ours[name].to_numpy()
    return Chunk(Scope(track_id), rows, list(map(_outcome, outcomes.filter(track_id=track_id).to_dicts())), 0, end)
