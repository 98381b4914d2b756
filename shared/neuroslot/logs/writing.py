"""Writes steps and laps. A path that ends in .parquet gets Parquet, and any other CSV."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from neuroslot.files import write_atomically
from neuroslot.records import Lap, Transitions
from neuroslot.runs import run_starts


def write_steps(path: Path, transitions: Transitions, track_id: str = "") -> None:
    """Each unbroken run becomes an episode, numbered from 1, whose last row is the state that it ended in."""
    first = run_starts(transitions)
    last = np.roll(first, -1)
    ends = np.flatnonzero(last) + 1

    def column(name: str, closing: ArrayLike) -> NDArray[Any]:
        return np.insert(transitions[name], ends, closing)

    closed, duration_s = transitions[last], column("duration_s", 0).astype(np.float64)
    table = pl.DataFrame(
        {
            "episode": np.repeat(np.cumsum(first), 1 + last),
            "time_s": (np.cumsum(duration_s) - duration_s).round(5) + 0.0,
            "position": column("position", closed["next_position"]),
            "speed": column("speed", closed["next_speed"]),
            "slip": column("slip_rad", closed["next_slip_rad"]),
            "on_track": np.insert(np.ones(len(transitions), np.int8), ends, ~closed["crashed"]),
            "throttle": column("throttle", 0),
            "driver": column("driver", closed["driver"]),
        }
    )
    _write(path, table.with_columns(track_id=pl.lit(track_id)) if track_id else table)


def write_laps(path: Path, laps: Sequence[Lap]) -> None:
    rows = [(number, lap.time_s, lap.driver, lap.lane) for number, lap in enumerate(laps, 1)]
    schema = {"lap": pl.Int64, "time_s": pl.Float64, "driver": pl.Int32, "lane": pl.Int8}
    _write(path, pl.DataFrame(rows, schema, orient="row").with_columns(pl.col("time_s").round(4)))


def _write(path: Path, table: pl.DataFrame) -> None:
    content = io.BytesIO()
    if path.suffix.lower() == ".parquet":
        table.write_parquet(content)
    else:
        table.write_csv(content)
    write_atomically(path, content.getbuffer())
