"""Kernel locks on files. Each ends with its process, however that ends."""

from __future__ import annotations

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from neuroslot.errors import NeuroslotError


class LockHeld(NeuroslotError):
    """Another process has the lock."""


@contextmanager
def sole_use(path: Path, patience_s: float, refusal: str) -> Iterator[int]:
    """Hold the file's lock, or raise LockHeld with `refusal`. A child that inherits the descriptor holds it too."""
    descriptors: list[int] = []
    try:
        held = FileLock(path, on_acquired=descriptors.append).acquire(patience_s)
    except Timeout as error:
        raise LockHeld(refusal) from error
    with held:
        yield descriptors[0]


def try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    """For what `sole_use` cannot do: shared locks, and files that may only be read. It does not block."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
