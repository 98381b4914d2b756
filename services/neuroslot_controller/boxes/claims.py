"""Keeps a box to one controller. A claim is a kernel lock, so it ends with its process, however that ends."""

from __future__ import annotations

import fcntl
import hashlib
import os
from contextlib import ExitStack
from pathlib import Path

from neuroslot.box import BoxError

SHARED_FOLDER = Path("/tmp")  # not the temporary folder, which differs from one user or shell to the next


class BoxInUseError(BoxError):
    def __init__(self, name: str) -> None:
        super().__init__(f"another controller is driving {name}; stop that one first")


def claim_identity(held: ExitStack, identity: str, name: str) -> None:
    """Claim a board by its serial number or address, whatever port it is reached through, until `held` closes."""
    path = SHARED_FOLDER / f"neuroslot-box-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.lock"
    if not path.exists():
        path.touch()
        path.chmod(0o444)
    claim_file(held, path, name)


def claim_file(held: ExitStack, path: Path, name: str) -> None:
    """Claim a file until `held` closes. A claim on a device node also holds between a container and its host."""
    handle = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    held.callback(os.close, handle)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise BoxInUseError(name) from None
