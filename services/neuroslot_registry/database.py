"""The registry's SQLite file: one writer at a time, and a few readers that never wait for it."""

from __future__ import annotations

import errno
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from neuroslot.errors import NeuroslotError, unknown_format

FORMAT_VERSION = 1
FILE_NAME = "registry.sqlite"
READERS = 4

Document = TypeVar("Document", bound=BaseModel)


class StorageError(NeuroslotError):
    """The disk refuses. Nothing of the attempted change was kept."""


class Database:
    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self.trouble = ""
        """Why the last write failed; empty after one that worked."""
        self.lock = threading.RLock()
        """Held through every transaction."""
        self._readers: list[sqlite3.Connection] = []
        self._reading = threading.Semaphore(READERS)
        folder.mkdir(parents=True, exist_ok=True)
        with self.explained():
            self._writer = self._connect()
            (version,) = self._writer.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise StorageError(unknown_format(self.path, version, FORMAT_VERSION))
            self._writer.executescript("PRAGMA journal_mode = WAL")
            self.is_new = version == 0
            if self.is_new:
                schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
                self._writer.executescript(f"BEGIN; {schema} PRAGMA user_version = {FORMAT_VERSION}; COMMIT")

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)

    @contextmanager
    def transaction(self, durable: bool = True) -> Iterator[sqlite3.Connection]:
        """All of it is stored when this ends, or none of it. Raises StorageError, for file writes inside too.

        Unless it is `durable`, it does not wait for the disk, and a power cut may undo it as a whole.
        """
        with self.lock, self.explained(), self._writer:
            self._writer.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer
        self.trouble = ""

    def rows(self, query: str, parameters: Sequence[object] | Mapping[str, object] = ()) -> list[Any]:
        """Sees what has been committed."""
        with self._reading, self.explained():
            try:
                reader = self._readers.pop()
            except IndexError:
                reader = self._connect()
            try:
                return reader.execute(query, parameters).fetchall()
            finally:
                self._readers.append(reader)

    def value(self, query: str, parameters: Sequence[object] | Mapping[str, object] = ()) -> Any:
        """The first column of the first row, or None."""
        found = self.rows(query, parameters)
        return found[0][0] if found else None

    def load(self, name: str, kind: type[Document]) -> Document:
        """The document saved under this name, or one with its defaults. Busy readers do not hold it up."""
        with self.lock, self.explained():
            found = self._writer.execute("SELECT json FROM documents WHERE name = ?", [name]).fetchall()
        return kind.model_validate_json(found[0][0] if found else "{}")

    def close(self) -> None:
        with self.lock:
            for connection in (*self._readers, self._writer):
                connection.close()

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns a refusal of the disk into StorageError, and keeps it in `trouble`."""
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except (sqlite3.DatabaseError, OSError) as error:
            self.trouble = explain(error, self.path)
            raise StorageError(self.trouble) from error


def save(db: sqlite3.Connection, name: str, document: BaseModel) -> None:
    db.execute("REPLACE INTO documents VALUES (?, ?)", (name, document.model_dump_json()))


def explain(error: sqlite3.DatabaseError | OSError, path: Path) -> str:
    """One line on why `path` or a file beside it cannot be used."""
    code = error.errno if isinstance(error, OSError) else error.sqlite_errorname
    if code in (errno.ENOSPC, errno.EDQUOT, "SQLITE_FULL"):
        return f"the disk that holds {path.parent} is full; free some space"
    if code in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
        return damaged(path)
    return f"cannot write to {path.parent} ({error}); check the disk's free space and the folder's permissions"


def damaged(path: Path) -> str:
    return f"{path} is damaged; bring back a backup with `neuroslot restore --replace`"
