"""The data folders of this user's running stacks, so that `neuroslot stop` finds a car without being told where."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_state_path

from neuroslot.settings import ADDRESSES_FILE


@contextmanager
def listed(data: Path) -> Iterator[None]:
    """A home folder that cannot be written keeps no stack from running."""
    link = _folder() / str(os.getpid())
    with suppress(OSError):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(data.resolve())
    try:
        yield
    finally:
        with suppress(OSError):
            link.unlink()


def running_stacks() -> list[Path]:
    """One that was killed leaves its link behind, named after a process that is gone."""
    import psutil

    alive = [link for link in _folder().glob("[0-9]*") if psutil.pid_exists(int(link.name))]
    return sorted({link.resolve() for link in alive if (link / ADDRESSES_FILE).is_file()})


def _folder() -> Path:
    return user_state_path("neuroslot") / "stacks"
