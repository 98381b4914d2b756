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
def staged(store: Store, lines: Iterable[bytes]) -> Iterator[Store]:
    """The lines, loaded under keys that no rig can have. Whatever is left of those is removed afterwards."""
    stage = Store(store.client, rig="~restore")
    try:
        with store.explained():
            store.client.delete(*_keys(stage))
            _load(stage, iter(lines))
        yield stage
    finally:
        with suppress(StoreError), store.explained():
            store.client.delete(*_keys(stage))


def swap_in(stage: Store, store: Store) -> None:
    """All keys change at one instant."""
    with store.explained(), store.client.pipeline(transaction=True) as commands:
        commands.delete(*_keys(store))
        for source, target in zip(_keys(stage), _keys(store), strict=True):
            if stage.client.exists(source):
                commands.rename(source, target)
        commands.execute()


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
