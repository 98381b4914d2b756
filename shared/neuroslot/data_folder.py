"""Lets a restore have the data folder to itself, even while the stack is running.

Every service holds a shared lock on the folder. A restore raises a flag, at which the services stop; whatever
supervises them starts them again, and they wait until the flag is down. Both are kernel locks, so a kill frees them.
"""

from __future__ import annotations

import fcntl
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from neuroslot.errors import NeuroslotError
from neuroslot.locks import await_locks, try_lock

PATIENCE_S = 20.0
STACK_LOCK = ".up.lock"
"""Held by whoever runs the folder's embedded Redis."""
UNFINISHED_RESTORE = ".restore-unfinished"
"""This file exists while the folder is part old and part new."""

log = logging.getLogger(__name__)


def occupy(data: Path, stopping: threading.Event) -> None:
    """Wait out a restore, then hold the folder until the process ends. A later restore sets `stopping`."""
    flag, folder = _open_locks(data)
    if _is_raised(flag):
        log.info("waiting for the restore of %s to finish", data)
    while _is_raised(flag) or not try_lock(folder, fcntl.LOCK_SH):
        if stopping.wait(0.1):
            raise SystemExit(0)
    if (data / UNFINISHED_RESTORE).exists():
        raise NeuroslotError(f"a restore of {data} was cut short; run `neuroslot restore --replace` again")

    def watch() -> None:
        while not stopping.wait(0.5):
            if _is_raised(flag):
                log.info("stopping, since a backup is being restored")
                stopping.set()

    threading.Thread(target=watch, name="restore-watch", daemon=True).start()


@contextmanager
def vacated(data: Path) -> Iterator[None]:
    """Stop every service that uses the folder, and keep them out meanwhile."""
    flag, folder = _open_locks(data)
    try:
        await_locks(
            [flag, folder], PATIENCE_S, f"a service or another restore still uses {data}; stop it and try again"
        )
        yield
    finally:
        os.close(folder)
        os.close(flag)


def _open_locks(data: Path) -> list[int]:
    data.mkdir(parents=True, exist_ok=True)
    return [os.open(data / name, os.O_RDWR | os.O_CREAT, 0o666) for name in (".restore.lock", ".services.lock")]


def _is_raised(flag: int) -> bool:
    free = try_lock(flag, fcntl.LOCK_SH)
    fcntl.flock(flag, fcntl.LOCK_UN)
    return not free
