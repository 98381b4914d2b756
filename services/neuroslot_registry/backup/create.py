"""Takes a backup. The services go on running; only retention pauses."""

from __future__ import annotations

import sqlite3
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from neuroslot.archive import stillness, stored_rigs
from neuroslot.errors import NeuroslotError
from neuroslot.files import sync
from neuroslot.offline import open_store
from neuroslot.settings import StackSettings
from neuroslot.store import Store
from neuroslot_registry.backup import journal
from neuroslot_registry.backup.layout import FOLDERS, MANIFEST, Manifest, journal_name, open_backup
from neuroslot_registry.database import FILE_NAME, Database, StorageError, damaged, explain
from neuroslot_registry.draft import Ledger
from neuroslot_registry.registry import RUNNING_FILE


def back_up(settings: StackSettings, target: Path) -> Manifest:
    """`target` appears whole or not at all. Only an earlier backup is written over."""
    if not (rigs := stored_rigs(settings.data)):
        raise NeuroslotError(f"{settings.data} holds no neuroslot data; name the right folder with --data")
    if any(target.resolve().is_relative_to(settings.data.resolve() / folder) for folder in FOLDERS):
        raise NeuroslotError(f"{target} is among the files that are backed up; name a place outside the data folder")
    if target.exists() and target.stat().st_size:
        try:
            with open_backup(target):
                pass
        except NeuroslotError as error:
            raise NeuroslotError(f"{target} exists and is not a backup; name another file") from error
    with open_store(settings) as store:
        return write_backup(settings.data, store, rigs, target)


def write_backup(data: Path, store: Store, rigs: list[str], target: Path, salvage: bool = False) -> Manifest:
    """With `salvage`, a database that cannot be read is taken as it lies."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with stillness(data), tempfile.TemporaryDirectory(dir=target.parent, prefix=".backup-") as name:
        draft = Path(name) / "backup.zip"
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as bundle:
            manifest = _fill(bundle, data, {rig: Store(store.client, rig) for rig in rigs}, Path(name), salvage)
        sync(draft)
        draft.chmod(0o600)  # it holds visitors' names
        draft.replace(target)
    sync(target.parent)
    return manifest


def _fill(bundle: zipfile.ZipFile, data: Path, stores: dict[str, Store], scratch: Path, salvage: bool) -> Manifest:
    # The order matters. The journal up to here names no policy that the databases lack, and the databases name no
    # file that is not there when the folders are listed again.
    until = {rig: store.last_id() for rig, store in stores.items()}
    manifest = Manifest(created_at=datetime.now(UTC), rigs=list(stores))
    for path in [path for path in _files(data) if path.suffix == ".sqlite"]:
        name = path.relative_to(data).as_posix()
        try:
            _snapshot(path, scratch / name)
        except StorageError:
            if not salvage:
                raise
            bundle.write(path, name)
            continue
        if path.name == FILE_NAME and (rig := path.parent.name) in until:
            with closing(Database((scratch / name).parent)) as database:
                ledger = database.load("ledger", Ledger)
                manifest.policies += database.value("SELECT count(*) FROM policies WHERE show = 0")
            manifest.laps += ledger.laps
            manifest.transitions += ledger.transitions
            until[rig] = max(until[rig], ledger.cursor.id)
        bundle.write(scratch / name, name)
    for path in _files(data):
        if ".sqlite" not in path.suffix:
            stored = zipfile.ZIP_STORED if path.suffix in (".parquet", ".safetensors") else None
            with suppress(FileNotFoundError):  # its service has just removed it
                bundle.write(path, path.relative_to(data).as_posix(), stored)
    for rig, store in stores.items():
        with bundle.open(journal_name(rig), "w", force_zip64=True) as file:
            file.writelines(journal.dump(store, until[rig]))
    bundle.writestr(MANIFEST, manifest.model_dump_json())
    return manifest


def _files(data: Path) -> Iterator[Path]:
    """Without locks, half-written files, and the mark of a run that is on."""
    for folder in FOLDERS:
        for path in sorted((data / folder).rglob("[!.]*")):
            if path.is_file() and path.name != RUNNING_FILE:
                yield path


def _snapshot(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(source)) as live, closing(sqlite3.connect(target)) as copy:
            live.backup(copy)
            sound = copy.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
    except sqlite3.DatabaseError as error:
        raise StorageError(explain(error, target if error.sqlite_errorname == "SQLITE_FULL" else source)) from error
    if not sound:
        raise StorageError(damaged(source))
