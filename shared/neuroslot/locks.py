"""Kernel locks on files. Each ends with its process, however that ends."""

from __future__ import annotations

import fcntl
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from neuroslot.errors import NeuroslotError


class LockHeld(NeuroslotError):
    """Another process has the lock."""


@contextmanager
def sole_use(path: Path, patience_s: float, refusal: str) -> Iterator[int]:
    """Hold the file's lock, or raise LockHeld with `refusal`.

    A child that inherits the descriptor holds the lock until it ends too. filelock's release would take it away.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        await_locks([file.fileno()], patience_s, refusal)
        yield file.fileno()


def await_locks(descriptors: Iterable[int], patience_s: float, refusal: str) -> None:
    """Take each in turn, all within `patience_s`, or raise LockHeld with `refusal`."""
    deadline_s = time.monotonic() + patience_s
    for descriptor in descriptors:
        while not try_lock(descriptor):
            if time.monotonic() >= deadline_s:
                raise LockHeld(refusal)
            time.sleep(0.05)


def try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    """It does not block."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
