"""Reaches a data folder's journal whether or not its stack is running."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pydantic import SecretStr

from neuroslot.data_folder import STACK_LOCK
from neuroslot.errors import NeuroslotError
from neuroslot.locks import LockHeld, sole_use
from neuroslot.ports import LOOPBACK, free_port
from neuroslot.redis_server import redis_command
from neuroslot.settings import ADDRESSES_FILE, StackSettings
from neuroslot.store import Store, StoreError

LOADING_S = 60.0
# The shell's input closes when this process ends, by SIGKILL too, so no server is left behind.
_WHILE_WE_LIVE = '"$@" & read _; kill $!; wait'


@contextmanager
def open_store(settings: StackSettings, create: bool = False) -> Iterator[Store]:
    """The Redis that was named, else the running stack's, else the folder's embedded one, started for the while.

    A folder that has never been used is refused, unless `create` is set.
    """
    data = settings.data
    embedded = (data / "redis").is_dir() or (data / "valkey").is_dir()
    if settings.was_named("redis_url") or (not embedded and (data / "registry").is_dir()):
        yield Store.connect(settings)
        return
    if not (embedded or create):
        raise NeuroslotError(f"{data} holds no neuroslot data; name the right folder with --data")
    busy = f"another neuroslot command is using {data}; try again when it is done"
    with ExitStack() as held:
        try:
            held.enter_context(sole_use(data / STACK_LOCK, 0, busy))
        except LockHeld:
            if not (data / ADDRESSES_FILE).exists():
                raise
            store = Store.connect(settings)
        else:
            store = held.enter_context(temporary_server(data, settings.rig))
        yield store


@contextmanager
def temporary_server(data: Path, rig: str = "default") -> Iterator[Store]:
    """The folder's embedded Redis, for as long as the block lasts. Nobody else may be running it."""
    port = free_port()
    command = ["/bin/sh", "-c", _WHILE_WE_LIVE, "sh", *redis_command(data, port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0):
        store = Store.connect(StackSettings(data=data, rig=rig, redis_url=SecretStr(f"redis://{LOOPBACK}:{port}")))
        deadline_s = time.monotonic() + LOADING_S
        while not store.answers():
            if time.monotonic() > deadline_s:
                raise StoreError(f"the Redis of {data} does not start; `neuroslot up` will say why")
            time.sleep(0.02)
        yield store
