"""The journal in Redis: one stream per rig holds its transitions, laps and events, in order.

An entry's id is `SESSION-NUMBER`, given by the rig's one controller. Sessions rise across restarts, so a retry cannot
store an entry twice, and the system clock plays no part. Methods block for at most a few seconds, and raise StoreError.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import redis
from google.protobuf.message import DecodeError
from redis.backoff import NoBackoff
from redis.retry import Retry

from neuroslot import wire
from neuroslot.errors import NeuroslotError, unknown_format
from neuroslot.lane import LaneMap
from neuroslot.records import Outcome, Transitions
from neuroslot.settings import StackSettings
from neuroslot.v1 import state_pb2

FORMAT_VERSION = 1
PAGE = 5000

_APPEND = """
if #redis.call('XRANGE', KEYS[1], ARGV[1], ARGV[1]) == 0 then
  redis.call('XADD', KEYS[1], ARGV[1], 'format', ARGV[2], 'scope', ARGV[3], 'before', ARGV[4], 'batch', ARGV[6])
  redis.call('INCRBY', KEYS[2], ARGV[5])
end
"""
_DROP = """
for index = 2, #ARGV do redis.call('XDEL', KEYS[1], ARGV[index]) end
redis.call('HSET', KEYS[2], ARGV[#ARGV], ARGV[1])
"""

RawEntry = tuple[bytes, dict[bytes, bytes]]


class StoreError(NeuroslotError):
    """Redis is away, or refuses."""


class EntryId(NamedTuple):
    session: int = 0
    number: int = 0

    def __str__(self) -> str:
        return f"{self.session}-{self.number}"

    @classmethod
    def parse(cls, text: bytes | str) -> EntryId:
        return cls(*map(int, (text.decode() if isinstance(text, bytes) else text).split("-")))

    def next(self) -> EntryId:
        return EntryId(self.session, self.number + 1)


class Scope(NamedTuple):
    """What records belong to: a track, and on it either real life (show 0) or one show."""

    track_id: str
    show: int = 0


class Entry(NamedTuple):
    id: EntryId
    scope: Scope
    before: int
    """How many transitions its session had recorded before it, stored or not."""
    size: int
    batch: bytes


class Cursor(NamedTuple):
    """How far a reader has come."""

    id: EntryId = EntryId()
    transitions: int = 0
    """How many transitions the session of `id` had recorded up to there."""


@dataclass(frozen=True)
class Chunk:
    """Consecutive entries of one session and scope."""

    scope: Scope
    transitions: Transitions
    outcomes: list[Outcome]
    missed: int
    """Transitions of this session since the previous cursor that are not in Redis: trimmed, or lost."""
    cursor: Cursor
    """Read on from here."""


class Store:
    def __init__(self, client: redis.Redis, rig: str = "default") -> None:
        self.client = client
        self.stream_key, self.count_key, self.lanes_key, self.dropped_key = (
            f"neuroslot:{rig}:{name}" for name in ("journal", "count", "lanes", "dropped")
        )
        self._append = client.register_script(_APPEND)
        self._drop = client.register_script(_DROP)

    @classmethod
    def connect(cls, settings: StackSettings) -> Store:
        """Connects on first use, and again after any failure."""
        url, tls = settings.redis_url.get_secret_value(), settings.tls_files
        client = redis.Redis.from_url(
            url,
            password=settings.redis_password(),
            retry=Retry(NoBackoff(), 0),
            socket_connect_timeout=1,
            socket_timeout=3,
            protocol=2,
            **({"ssl_ca_certs": str(tls.ca)} if tls and url.startswith("rediss:") else {}),
        )
        return cls(client, settings.rig)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns redis-py's errors into StoreError, with the remedy and without the password."""
        given = self.client.get_connection_kwargs()
        where = f"Redis at {given.get('path') or ':'.join(str(given.get(part)) for part in ('host', 'port'))}"
        try:
            yield
        except redis.AuthenticationError as error:
            raise StoreError(f"{where} refuses the password; correct it in --redis-url") from error
        except redis.OutOfMemoryError as error:
            raise StoreError(f"{where} is out of memory; raise its maxmemory or lower --retention") from error
        except (redis.ConnectionError, redis.TimeoutError) as error:
            if "certificate verify failed" in str(error):
                raise StoreError(f"the certificate of {where} is not trusted; give its ca.pem in --tls") from error
            raise StoreError(f"{where} does not answer; start it, or name another with --redis-url") from error
        except redis.RedisError as error:
            raise StoreError(f"{where} refuses: {error}") from error

    def last_id(self) -> EntryId:
        """The highest id ever stored, trimmed or not."""
        with self.explained():
            if not self.client.exists(self.stream_key):
                return EntryId()
            return EntryId.parse(self.client.xinfo_stream(self.stream_key)["last-generated-id"])

    def answers(self) -> bool:
        try:
            self.last_id()
        except StoreError:
            return False
        return True

    def first_id(self) -> EntryId:
        """The oldest entry that is still there."""
        return next((EntryId.parse(name) for name, _ in self.entries(EntryId(), most=1)), EntryId())

    def memory(self) -> tuple[int, int]:
        """The bytes that Redis uses, and its limit or 0."""
        with self.explained():
            memory: Any = self.client.info("memory")
        return memory["used_memory"], memory["maxmemory"]

    def append(self, entries: Sequence[Entry]) -> None:
        """Store entries whose ids are above `last_id`. Those that are there already are passed over."""
        with self.explained():
            for entry in entries:
                scope = f"{entry.scope.track_id}/{entry.scope.show}"
                arguments: list[str | int | bytes] = [
                    str(entry.id),
                    FORMAT_VERSION,
                    scope,
                    entry.before,
                    entry.size,
                    entry.batch,
                ]
                self._append([self.stream_key, self.count_key], arguments)

    def transitions_stored(self) -> int:
        """How many transitions this Redis has taken, those trimmed since included."""
        with self.explained():
            return int(self.client.get(self.count_key) or 0)

    def read(self, cursor: Cursor, wait_s: float = 0.0) -> list[Chunk]:
        """Up to a page of what follows the cursor, waiting up to `wait_s` (2 at most) for there to be any."""
        return self.chunks(self.entries_of({self.stream_key: cursor.id}, PAGE, wait_s).get(self.stream_key, []), cursor)

    def entries_of(self, after: Mapping[str, EntryId], most: int, wait_s: float) -> dict[str, list[RawEntry]]:
        """What is new in any of several rigs' journals, by their `stream_key`."""
        streams: Any = {key: str(entry) for key, entry in after.items()}
        with self.explained():
            reply: Any = self.client.xread(streams, count=most, block=round(wait_s * 1000) or None)
        return {key.decode(): entries for key, entries in reply or ()}

    def read_up_to(self, cursor: Cursor, until: EntryId | None, most: int = PAGE) -> list[Chunk]:
        """The next `most` entries after the cursor, but none after `until`."""
        return self.chunks(self.entries(cursor.id, until, most), cursor)

    def entries(self, after: EntryId, until: EntryId | None = None, most: int = PAGE) -> list[RawEntry]:
        with self.explained():
            found: Any = self.client.xrange(self.stream_key, str(after.next()), str(until or "+"), count=most)
        return list(found)

    def chunks(self, entries: list[RawEntry], cursor: Cursor) -> list[Chunk]:
        chunks = []
        runs = itertools.groupby(
            entries,
            lambda entry: (entry[0].partition(b"-")[0], entry[1][b"format"], entry[1][b"scope"]),
        )
        for (_, version, scope), run in runs:
            if int(version) != FORMAT_VERSION:
                raise StoreError(unknown_format("the journal", int(version), FORMAT_VERSION))
            try:
                chunk = _chunk(list(run), scope, cursor)
            except (DecodeError, KeyError, ValueError) as error:
                remedy = "remove it with Redis's XDEL"
                raise StoreError(f"an entry after {cursor.id} in {self.stream_key} is damaged; {remedy}") from error
            if chunk.missed > 0:
                chunk = replace(chunk, missed=max(chunk.missed - self._dropped(cursor.id, chunk.cursor.id), 0))
            chunks.append(chunk)
            cursor = chunk.cursor
        return chunks

    def _dropped(self, after: EntryId, until: EntryId) -> int:
        """The transitions of shows that were removed between two entries, in the session of the second."""
        with self.explained():
            sizes: Any = self.client.hgetall(self.dropped_key)
        after = max(after, EntryId(until.session))
        return sum(int(size) for name, size in sizes.items() if after < EntryId.parse(name) <= until)

    def read_all(self, cursor: Cursor = Cursor(), until: EntryId | None = None) -> Iterator[Chunk]:  # noqa: B008
        """Everything that follows the cursor, up to and with `until`."""
        while chunks := self.read_up_to(cursor, until):
            yield from chunks
            cursor = chunks[-1].cursor

    def trim(self, until: EntryId) -> None:
        """Remove the entries up to and with this one."""
        with self.explained():
            self.client.xtrim(self.stream_key, minid=str(until.next()), approximate=False)

    def drop_shows(self, after: EntryId, until: EntryId, under_way: int) -> EntryId:
        """Remove past shows' entries, which readers then do not count as missed. Returns how far that has come."""
        while entries := self.entries(after, until):
            for (_, show), group in itertools.groupby(entries, _session_and_show):
                run = list(group)
                if show and show >= under_way > 0:
                    return after
                after = EntryId.parse(run[-1][0])
                if show:
                    size = len(wire.decode_batch(b"".join(fields[b"batch"] for _, fields in run))[0])
                    with self.explained():
                        self._drop([self.stream_key, self.dropped_key], [size, *(name for name, _ in run)])
        return after

    def put_lane(self, lane: LaneMap) -> None:
        with self.explained():
            self.client.hset(self.lanes_key, lane.track_id, wire.encode_lane(lane).SerializeToString())

    def has_lane(self, track_id: str) -> bool:
        with self.explained():
            return bool(self.client.hexists(self.lanes_key, track_id))

    def lane(self, track_id: str) -> LaneMap | None:
        with self.explained():
            content: Any = self.client.hget(self.lanes_key, track_id)
        return wire.decode_lane(state_pb2.LaneMap.FromString(content)) if content else None


def _session_and_show(entry: RawEntry) -> tuple[int, int]:
    return EntryId.parse(entry[0]).session, int(entry[1][b"scope"].partition(b"/")[2])


def _chunk(run: list[RawEntry], scope: bytes, cursor: Cursor) -> Chunk:
    last_id, last = EntryId.parse(run[-1][0]), run[-1][1]
    transitions, outcomes = wire.decode_batch(b"".join([fields[b"batch"] for _, fields in run]))
    recorded = int(last[b"before"]) + len(wire.decode_batch(last[b"batch"])[0])
    known = cursor.transitions if cursor.id.session == last_id.session else 0
    track_id, _, show = scope.decode().partition("/")
    missed = recorded - known - len(transitions)
    return Chunk(Scope(track_id, int(show)), transitions, outcomes, missed, Cursor(last_id, recorded))
