"""Brings back a backup. Nothing is touched until all of it has been unpacked and checked, and the run is left off."""

from __future__ import annotations

import shutil
import sqlite3
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from neuroslot.archive import rig_folder, stored_rigs
from neuroslot.data_folder import UNFINISHED_RESTORE, vacated
from neuroslot.errors import NeuroslotError
from neuroslot.files import sync, write_atomically
from neuroslot.offline import open_store
from neuroslot.settings import StackSettings
from neuroslot.store import EntryId, Store
from neuroslot_registry.backup import journal
from neuroslot_registry.backup.create import write_backup
from neuroslot_registry.backup.layout import FOLDERS, JOURNALS, MANIFEST, Manifest, journal_name, open_backup
from neuroslot_registry.database import FILE_NAME
from neuroslot_registry.registry import RUNNING_FILE, Registry


class Restored(NamedTuple):
    manifest: Manifest
    replaced: Path | None
    """A backup of what was there before."""


def restore(settings: StackSettings, source: Path, replace: bool) -> Restored:
    """Services that use the folder stop for it, and find the restored data when they are started again."""
    data = settings.data
    with open_backup(source) as (bundle, manifest), open_store(settings, create=True) as store, ExitStack() as held:
        in_use = _holds_data(data, [Store(store.client, rig) for rig in manifest.rigs])
        if in_use and not replace:
            raise NeuroslotError(f"{data} or its Redis holds data already; add --replace, or name another with --data")
        data.mkdir(parents=True, exist_ok=True)
        unpacked = Path(held.enter_context(tempfile.TemporaryDirectory(dir=data, prefix=".restoring-")))
        _unpack(bundle, unpacked)
        for rig in manifest.rigs:
            with bundle.open(journal_name(rig)) as lines:
                held.enter_context(journal.staged(store, rig, lines))

        held.enter_context(vacated(data))
        for rig in stored_rigs(unpacked):
            _prepare(rig_folder(unpacked, rig), manifest, _last_version(rig_folder(data, rig) / FILE_NAME))
        replaced = data / f"replaced-{datetime.now():%Y%m%d-%H%M%S-%f}.zip" if in_use else None
        rigs = {*manifest.rigs, *stored_rigs(data)}
        if replaced:
            write_backup(data, store, sorted(rigs), replaced, salvage=True)

        write_atomically(data / UNFINISHED_RESTORE, b"")
        journal.swap_in(store, rigs)
        _swap_folders(unpacked, data)
        (data / UNFINISHED_RESTORE).unlink()
        sync(data)
    return Restored(manifest, replaced)


def _holds_data(data: Path, stores: list[Store]) -> bool:
    in_redis = any(store.last_id() != EntryId() for store in stores)
    return in_redis or any(any((data / folder).glob("[!.]*")) for folder in FOLDERS)


def _unpack(bundle: zipfile.ZipFile, folder: Path) -> None:
    members = [member for member in bundle.infolist() if member.filename.partition("/")[0] not in (MANIFEST, JOURNALS)]
    if (needed := sum(member.file_size for member in members)) > shutil.disk_usage(folder).free:
        raise NeuroslotError(f"the backup needs {needed >> 20} MiB on the disk of {folder.parent}; free some space")
    for member in members:
        parts = PurePosixPath(member.filename).parts
        if len(parts) == 0 or parts[0] not in FOLDERS or ".." in parts:
            raise zipfile.BadZipFile(member.filename)
        bundle.extract(member, folder)
    with ThreadPoolExecutor(32) as threads:  # The disk serves many syncs with one flush.
        list(threads.map(sync, folder.rglob("*")))


def _prepare(folder: Path, manifest: Manifest, last_version: int) -> None:
    (folder / RUNNING_FILE).unlink(missing_ok=True)
    registry = Registry(folder)
    with closing(registry.database), registry.edit() as draft:
        draft.note("restored", f"from the backup of {manifest.created_at:%Y-%m-%d %H:%M} UTC")
        # Versions that were given out here after the backup was taken are not given out again.
        draft.db.execute(
            "INSERT INTO sqlite_sequence SELECT 'policies', 0"
            " WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = 'policies')"
        )
        draft.db.execute("UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = 'policies'", [last_version])


def _last_version(database: Path) -> int:
    if database.exists():
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(database)) as db:
            for (version,) in db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'policies'"):
                return int(version)
    return 0


def _swap_folders(unpacked: Path, data: Path) -> None:
    for folder in ("controller", *FOLDERS):
        if (data / folder).exists():
            (data / folder).rename(unpacked / f"former-{folder}")
        if (unpacked / folder).exists():
            (unpacked / folder).rename(data / folder)
