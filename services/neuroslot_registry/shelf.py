"""The policy files: one for each version, never changed once it is written."""

from __future__ import annotations

import hashlib
import sqlite3
from pathlib import Path

from neuroslot.errors import NeuroslotError
from neuroslot.files import write_atomically
from neuroslot.policies.file import PolicyInfo
from neuroslot.store import Scope
from neuroslot_registry.database import Database

KEPT_FILES = 5000
"""Beyond the newest so many, a rejected policy keeps its record but not its file."""


class NotFound(NeuroslotError):
    """There is no such thing, or there is no longer."""


class Shelf:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._folder = database.path.with_name("policies")

    def find(self, content: bytes, show: int) -> int | None:
        """The version that these bytes already have. Should its file have been damaged, they mend it."""
        query = "SELECT version FROM policies WHERE sha256 = ? AND show = ?"
        version: int | None = self._database.value(query, (_digest(content), show))
        if version is not None and self._on_disk(version) != content:
            with self._database.explained():
                write_atomically(self._path(version), content)
        return version

    def add(self, db: sqlite3.Connection, content: bytes, info: PolicyInfo, scope: Scope) -> int:
        """The file is on the disk before the transaction makes its version known."""
        (version,) = db.execute(
            "INSERT INTO policies (track_id, show, kind, origin, size_bytes, sha256) VALUES (?, ?, ?, ?, ?, ?)"
            " RETURNING version",
            (*scope, info.kind, info.origin, len(content), _digest(content)),
        ).fetchone()
        write_atomically(self._path(version), content)
        return int(version)

    def scope(self, version: int) -> Scope:
        return Scope(*self._row(version)[:2])

    def content(self, version: int) -> bytes:
        """Raises NotFound unless the file is exactly what was uploaded."""
        digest = self._row(version)[2]
        if digest is None:
            raise NotFound(f"version {version} was rejected long ago, and its file is no longer kept")
        if _digest(content := self._on_disk(version)) != digest:
            raise NotFound(f"the file of version {version} is missing or damaged; upload it again or restore a backup")
        return content

    def prune(self, keep: int = KEPT_FILES) -> None:
        """Remove the files of old rejected policies, and those of no policy: a past show's, or a failed upload's."""
        old = "state = 'rejected' AND NOT chosen AND sha256 NOT NULL"
        old += " AND version <= (SELECT version FROM policies ORDER BY version DESC LIMIT 1 OFFSET ?)"
        if self._database.value(f"SELECT 1 FROM policies WHERE {old} LIMIT 1", [keep]):
            with self._database.transaction() as db:
                db.execute(f"UPDATE policies SET sha256 = NULL WHERE {old}", [keep])
        with self._database.lock:
            kept = self._database.rows("SELECT version || '.safetensors' FROM policies WHERE sha256 NOT NULL")
            for name in {path.name for path in self._folder.glob("*")} - {name for (name,) in kept}:
                (self._folder / name).unlink()

    def _row(self, version: int) -> tuple[str, int, str | None]:
        for track_id, show, digest in self._database.rows(
            "SELECT track_id, show, sha256 FROM policies WHERE version = ?", [version]
        ):
            return track_id, show, digest
        raise no_such_version(version)

    def _on_disk(self, version: int) -> bytes:
        try:
            return self._path(version).read_bytes()
        except FileNotFoundError:
            return b""

    def _path(self, version: int) -> Path:
        return self._folder / f"{version}.safetensors"


def no_such_version(version: int) -> NotFound:
    return NotFound(f"there is no version {version}; `neuroslot policies` lists them")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
