"""A log's cells as people save them, turned into numbers. Whatever is refused is named by row and column."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from neuroslot.errors import NeuroslotError
from neuroslot.records import Floats

REQUIRED = ("episode", "time_s", "position", "speed", "on_track", "throttle")
OPTIONAL = ("slip", "driver", "track_id")
SYNONYMS = {
    "time": "time_s",
    "position_laps": "position",
    "speed_laps_s": "speed",
    "slip_rad": "slip",
    "ontrack": "on_track",
    "throttle_pct": "throttle",
    "throttle_percent": "throttle",
}
TRUTH = {"true": "1", "yes": "1", "y": "1", "false": "0", "no": "0", "n": "0"}
HEADER_WITHIN_LINES = 50
LARGEST_BYTES, MOST_ROWS = 2**30, 10_000_000


class LogError(NeuroslotError):
    """The log is broken or ambiguous."""


class Sheet:
    """The known columns of a log, without its blank rows. Rows are numbered as a spreadsheet shows them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.stat().st_size > LARGEST_BYTES:
            raise LogError(f"{path} is over {LARGEST_BYTES >> 30} GiB; use a part of it, or save CSV as Parquet")
        try:
            table, header, header_row = _load(path)
        except pl.exceptions.PolarsError as error:
            raise LogError(f"{path} is not a whole table ({str(error).splitlines()[0]}); save it again") from error
        places = _places(header, f"{path}, row {header_row}")
        self.titles = {name: header[place].strip() for name, place in places.items()}
        table = table.select(
            *(_trimmed(table.to_series(place)).alias(name) for name, place in places.items()),
            surplus=_trimmed(table.to_series(len(header))) if table.width > len(header) else None,
        ).with_row_index("row", header_row + 1)
        blank = pl.all_horizontal(pl.col(*places).is_null())
        repeated_header = pl.col("time_s").cast(pl.String).eq_missing(self.titles["time_s"])
        self._table = table.filter(~blank & ~repeated_header)
        if all(_parsed(self.text(name).head(1)).is_null().all() for name in ("time_s", "position", "speed")):
            self._table = self._table[1:]  # A row of units.
        if self._table["surplus"].is_not_null().any():
            raise LogError(
                f"{path}, row {self._table.drop_nulls('surplus')['row'][0]}, column {len(header) + 1}: the row has "
                "more cells than the header; with decimal commas, separate the cells by semicolons"
            )

    def __len__(self) -> int:
        return len(self._table)

    def has(self, column: str) -> bool:
        return column in self.titles and self._table[column].is_not_null().any()

    def text(self, column: str) -> pl.Series:
        return self._table[column].cast(pl.String)

    def numbers(self, column: str, needed: NDArray[np.bool_] | bool = True) -> Floats:
        """Refuses a cell that is `needed` and holds no finite number; others such are NaN. `25%` reads as 0.25."""
        cells = self._table[column]
        values = np.array(_parsed(cells) if cells.dtype == pl.String else cells.cast(pl.Float64, strict=False))
        values[abs(values) > np.finfo(np.float32).max] = np.nan
        self.refuse(np.isnan(values) & needed, column, "is not a number; correct it, or delete the row")
        return values

    def refuse(self, wrong: NDArray[np.bool_], column: str, problem: str) -> None:
        """Raises LogError for the first of the wrong rows, if there is one."""
        if wrong.any():
            index = int(wrong.argmax())
            cell = self.text(column)[index]
            shown = "an empty cell" if cell is None else repr(cell[:40])
            raise LogError(f"{self.path}, row {self._table['row'][index]}, column {column}: {shown} {problem}")


def _load(path: Path) -> tuple[pl.DataFrame, Sequence[str], int]:
    """The rows under the header, the header, and its row number."""
    content = path.read_bytes()
    if content.startswith(b"PAR1"):
        _refuse_too_many(pl.scan_parquet(content).select(pl.len()).collect().item(), path)
        table = pl.read_parquet(content)
        return table, table.columns, 0
    _refuse_too_many(max(content.count(b"\n"), content.count(b"\r")), path)
    lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", errors="replace")
    top = list(itertools.islice(lines, HEADER_WITHIN_LINES))
    splits = [
        (next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []), separator, row)
        for row, line in enumerate(top, 1)
        for separator in ",;\t|"
    ]
    header, separator, row = max(
        splits, key=lambda split: len({*map(_name, split[0])} & {*REQUIRED}), default=([], ",", 1)
    )
    if not {*map(_name, header)} & {*REQUIRED}:
        raise LogError(
            f"{path} has no header with the columns {', '.join(REQUIRED)} in its first {HEADER_WITHIN_LINES} rows; "
            "give the columns those names, and save the log as UTF-8 CSV or as Parquet"
        )
    # One column more than the header has catches rows that would otherwise be read shifted.
    names = [str(place) for place in range(len(header) + 1)]
    body = io.BytesIO("".join([separator.join(names), "\n", *top[row:]]).encode())
    body.seek(0, io.SEEK_END)
    body.writelines(map(str.encode, iter(partial(lines.read, 2**20), "")))
    del content, lines
    table = pl.read_csv(body.getvalue(), separator=separator, infer_schema=False, truncate_ragged_lines=True)
    return table, header, row


def _refuse_too_many(rows: int, path: Path) -> None:
    if rows > MOST_ROWS:
        raise LogError(f"{path} has {rows:,} rows, and {MOST_ROWS:,} is the most; use a part of it")


def _name(title: str) -> str:
    name = "_".join(re.findall(r"[a-z0-9]+", title.lower()))
    return SYNONYMS.get(name, name)


def _places(header: Sequence[str], where: str) -> dict[str, int]:
    places: dict[str, int] = {}
    for place, name in enumerate(map(_name, header)):
        if name in places:
            raise LogError(f"{where}: columns {places[name] + 1} and {place + 1} are both {name}; delete one")
        if name in REQUIRED + OPTIONAL:
            places[name] = place
    if missing := [name for name in REQUIRED if name not in places]:
        raise LogError(f"{where}: the header has no column {', '.join(missing)}; a log needs {', '.join(REQUIRED)}")
    return places


def _trimmed(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().replace("", None) if cells.dtype == pl.String else cells


def _parsed(cells: pl.Series) -> pl.Series:
    plain = cells.cast(pl.Float64, strict=False)
    if plain.null_count() == cells.null_count():
        return plain
    text = cells.str.to_lowercase().replace(TRUTH).str.replace_all(r"[\s'\u2019\"]", "").str.replace("−", "-")
    # Of a comma and a point, the later is the decimal mark. No value but a time reaches a thousand, and a time
    # whose lone grouping mark is taken for a decimal one runs backwards, which is refused.
    text = text.str.replace(r"^(\d{1,3}),(\d{3}\.)", "${1}${2}").str.replace(r"^(\d{1,3})\.(\d{3},)", "${1}${2}")
    return text.str.replace(",", ".").str.replace("%$", "e-2").cast(pl.Float64, strict=False)
