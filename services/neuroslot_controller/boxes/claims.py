"""Keeps a box to one controller. A claim is a kernel lock, so it ends with its process, however that ends."""

from __future__ import annotations

import hashlib
import os
from contextlib import ExitStack, suppress
from pathlib import Path

from neuroslot.box import BoxError
from neuroslot.locks import try_lock

SHARED_FOLDER = Path("/tmp")  # not the temporary folder, which differs from one user or shell to the next


class BoxInUseError(BoxError):
    def __init__(self, name: str) -> None:
        super().__init__(f"another controller is driving {name}; stop that one first")


def claim_identity(held: ExitStack, identity: str, name: str) -> None:
    """Claim a board by its serial number or address, whatever port it is reached through, until `held` closes."""
    path = SHARED_FOLDER / f"neuroslot-box-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.lock"
    while True:
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            path.chmod(0o444)
        with suppress(FileNotFoundError):  # Its last holder has just removed it.
            if os.path.samestat(os.fstat(claim_file(held, path, name)), path.lstat()):
                break
    held.callback(_remove, path)


def claim_file(held: ExitStack, path: Path, name: str) -> int:
    """Claim a file until `held` closes. A claim on a device node also holds between a container and its host."""
    handle = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    held.callback(os.close, handle)
    if not try_lock(handle):
        raise BoxInUseError(name)
    return handle


def _remove(path: Path) -> None:
    with suppress(OSError):  # It may be another user's.
        path.unlink()
