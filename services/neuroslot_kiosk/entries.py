"""Every visitor's turn, in SQLite, and the leaderboards that follow from them."""

from __future__ import annotations

import csv
import io
import sqlite3
import threading
from datetime import date, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from neuroslot.errors import NeuroslotError, unknown_format
from neuroslot_kiosk.names import identity, spreadsheet_text

FORMAT_VERSION = 1
PLACES = 10

_SCHEMA = f"""
BEGIN;
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    lap_time_s REAL,
    champion_s REAL NOT NULL,
    champion_version INTEGER NOT NULL,
    control TEXT NOT NULL,
    laps INTEGER NOT NULL,
    crashes INTEGER NOT NULL,
    track_id TEXT NOT NULL,
    driven_at TEXT NOT NULL,
    identity TEXT NOT NULL,
    day TEXT NOT NULL
);
CREATE INDEX by_visitor ON entries (track_id, identity, lap_time_s);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_BEST_OF_EACH = """
SELECT *, MIN(lap_time_s) FROM entries
WHERE track_id = :track_id AND lap_time_s IS NOT NULL AND (:day IS NULL OR day = :day)
GROUP BY identity ORDER BY lap_time_s, id LIMIT :places
"""
_COUNTS = """
SELECT COUNT(DISTINCT identity), COUNT(DISTINCT CASE WHEN lap_time_s < champion_s THEN identity END)
FROM entries WHERE track_id = :track_id AND (:day IS NULL OR day = :day)
"""
_AHEAD = """
SELECT COUNT(DISTINCT identity) FROM entries
WHERE track_id = :track_id AND day = :day AND identity != :identity AND lap_time_s <= :lap_time_s
"""


class Control(StrEnum):
    KEYBOARD = "keyboard"
    TOUCH = "touch"
    GAMEPAD = "gamepad"
    HAND_THROTTLE = "hand_throttle"
    OTHER_LANE = "other_lane"


class Entry(BaseModel):
    """One turn."""

    name: str
    lap_time_s: float | None
    """Its best lap; null if every lap ended in a crash."""
    champion_s: float
    """The time to beat when the turn began."""
    champion_version: int
    control: Control
    laps: int
    crashes: int
    track_id: str
    driven_at: datetime
    """In the hall's time zone, whose midnight begins a new day."""
    id: int = 0


class Standings(BaseModel):
    """Turns under one name are one visitor's."""

    best: list[Entry] = []
    visitors: int = 0
    winners: int = 0
    """Those who have beaten the champion of their day."""


class Leaderboard(BaseModel):
    today: Standings = Standings()
    all_time: Standings = Standings()


class Entries:
    """Any thread may call any method; each may block on the disk, and raise `sqlite3.Error`."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        self.revision = 0
        """Rises with every change."""
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
            self._database.row_factory = sqlite3.Row
            version = self._query("PRAGMA user_version")[0][0]
            if version > FORMAT_VERSION:
                raise NeuroslotError(unknown_format(path, version, FORMAT_VERSION))
            # With this, and no write-ahead log, a name that the operator removes is gone from the file.
            self._database.executescript("PRAGMA secure_delete = ON;" + ("" if version else _SCHEMA))
        except (OSError, sqlite3.Error) as error:
            raise NeuroslotError(
                f"cannot open the leaderboard {path}: {error}; restore it from a backup, or move it away"
            ) from error

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def add(self, entry: Entry) -> tuple[int, int | None]:
        """Store the entry. Returns its id, and the place of its lap among the other visitors of its day."""
        row = entry.model_dump(mode="json", exclude={"id"})
        row |= {"identity": identity(entry.name), "day": entry.driven_at.date().isoformat()}
        place = None if entry.lap_time_s is None else self._query(_AHEAD, row)[0][0] + 1
        stored = self._query(f"INSERT INTO entries ({', '.join(row)}) VALUES (:{', :'.join(row)}) RETURNING id", row)
        self.revision += 1
        return stored[0][0], place

    def remove(self, entry_id: int) -> bool:
        removed = self._query("DELETE FROM entries WHERE id = :id RETURNING id", {"id": entry_id})
        self.revision += 1
        return bool(removed)

    def next_guest(self) -> str:
        """A name for someone who gives none."""
        return f"Driver {self._query('SELECT COALESCE(MAX(seq), 0) + 1 FROM sqlite_sequence')[0][0]}"

    def newest(self, limit: int = -1, containing: str = "") -> list[Entry]:
        query = "SELECT * FROM entries WHERE instr(identity, :part) ORDER BY id DESC LIMIT :limit"
        return [Entry(**row) for row in self._query(query, {"limit": limit, "part": identity(containing)})]

    def leaderboard(self, track_id: str, today: date) -> Leaderboard:
        return Leaderboard(today=self._standings(track_id, today.isoformat()), all_time=self._standings(track_id, None))

    def as_csv(self) -> bytes:
        """Oldest first. The byte order mark makes spreadsheets read it as UTF-8."""
        text = io.StringIO()
        # The quoted name comes first, so that it stays one cell even where the separator is a semicolon.
        writer = csv.DictWriter(text, list(Entry.model_fields), quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        for entry in reversed(self.newest()):
            writer.writerow(entry.model_dump(mode="json") | {"name": spreadsheet_text(entry.name)})
        return text.getvalue().encode("utf-8-sig")

    def _standings(self, track_id: str, day: str | None) -> Standings:
        wanted = {"track_id": track_id, "day": day, "places": PLACES}
        ((visitors, winners),) = self._query(_COUNTS, wanted)
        best = [Entry(**row) for row in self._query(_BEST_OF_EACH, wanted)]
        return Standings(best=best, visitors=visitors, winners=winners)

    def _query(self, query: str, values: dict[str, Any] | None = None) -> list[sqlite3.Row]:
        with self._lock:
            return self._database.execute(query, values or {}).fetchall()
