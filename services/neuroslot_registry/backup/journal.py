"""The journal as lines of JSON. Redis and Valkey cannot read each other's files, but both take commands."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pydantic import BaseModel, ConfigDict

from neuroslot.store import PAGE, EntryId, Store, StoreError


class _Line(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Head(_Line):
    last_id: EntryId
    count: int
    lanes: dict[str, bytes]
    dropped: dict[str, bytes]


class Entry(_Line):
    id: str
    fields: dict[str, bytes]


def dump(store: Store, until: EntryId) -> Iterator[bytes]:
    with store.explained():
        lanes, dropped = (_named(store.client.hgetall(key)) for key in (store.lanes_key, store.dropped_key))
    yield _encode(Head(last_id=until, count=store.transitions_stored(), lanes=lanes, dropped=dropped))
    after = EntryId()
    while entries := store.entries(after, until):
        yield b"".join(_encode(Entry(id=name.decode(), fields=_named(fields))) for name, fields in entries)
        after = EntryId.parse(entries[-1][0])


@contextmanager
def staged(store: Store, rig: str, lines: Iterable[bytes]) -> Iterator[None]:
    """Loads a rig's lines under keys of their own, for `swap_in`. Whatever is left of those is removed afterwards."""
    stage = _stage(store, rig)
    try:
        with store.explained():
            store.client.delete(*_keys(stage))
            _load(stage, iter(lines))
        yield
    finally:
        with suppress(StoreError), store.explained():
            store.client.delete(*_keys(stage))


def swap_in(store: Store, rigs: Iterable[str]) -> None:
    """At one instant, each rig's keys become what was staged for it, or nothing."""
    with store.explained(), store.client.pipeline(transaction=True) as commands:
        for rig in rigs:
            for source, target in zip(_keys(_stage(store, rig)), _keys(Store(store.client, rig)), strict=True):
                commands.delete(target)
                if store.client.exists(source):
                    commands.rename(source, target)
        commands.execute()


def _stage(store: Store, rig: str) -> Store:
    return Store(store.client, f"~restore~{rig}")


def _load(stage: Store, lines: Iterator[bytes]) -> None:
    head = Head.model_validate_json(next(lines, b""))
    commands: Any = stage.client.pipeline(transaction=False)
    commands.set(stage.count_key, head.count)
    for key, fields in ((stage.lanes_key, head.lanes), (stage.dropped_key, head.dropped)):
        if fields:
            commands.hset(key, mapping=fields)
    commands.execute()
    while entries := [Entry.model_validate_json(line) for line in itertools.islice(lines, PAGE)]:
        for entry in entries:
            commands.xadd(stage.stream_key, entry.fields, id=entry.id)
        commands.execute()
    if stage.last_id() < head.last_id:
        # The controller numbers on from the highest id ever stored, and the registry reads on from there.
        commands.xadd(stage.stream_key, {"": ""}, id=str(head.last_id))
        commands.xdel(stage.stream_key, str(head.last_id))
        commands.execute()


def _keys(store: Store) -> list[str]:
    return [store.stream_key, store.count_key, store.lanes_key, store.dropped_key]


def _named(fields: Any) -> dict[str, bytes]:
    return {name.decode(): value for name, value in fields.items()}


def _encode(line: _Line) -> bytes:
    return line.model_dump_json().encode() + b"\n"
