"""The journal in Redis: one stream per rig holds its transitions, laps and events, in order.

An entry's id is `SESSION-NUMBER`, given by the rig's one controller. Sessions rise across restarts, so a retry cannot
store an entry twice, and the system clock plays no part. Methods block for at most a few seconds, and raise StoreError.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from neuroslot import wire
from neuroslot.errors import NeuroslotError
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
        self.stream_key, self.count_key, self.lanes_key = (
            f"neuroslot:{rig}:{name}" for name in ("journal", "count", "lanes")
        )
        self._append = client.register_script(_APPEND)

    @classmethod
    def connect(cls, settings: StackSettings) -> Store:
        """Connects on first use, and again after any failure."""
        client = redis.Redis.from_url(
            settings.redis_url.get_secret_value(),
            password=settings.redis_password(),
            retry=Retry(NoBackoff(), 0),
            socket_connect_timeout=1,
            socket_timeout=3,
            protocol=2,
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
            raise StoreError(f"{where} does not answer; start it, or name another with --redis-url") from error
        except redis.RedisError as error:
            raise StoreError(f"{where} refuses: {error}") from error

    def last_id(self) -> EntryId:
        """The highest id ever stored, trimmed or not."""
        with self.explained():
            if not self.client.exists(self.stream_key):
                return EntryId()
            return EntryId.parse(self.client.xinfo_stream(self.stream_key)["last-generated-id"])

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
        with self.explained():
            block = round(wait_s * 1000) or None
            reply: Any = self.client.xread({self.stream_key: str(cursor.id)}, count=PAGE, block=block)
        chunks = []
        runs = itertools.groupby(
            reply[0][1] if reply else (),
            lambda entry: (entry[0].partition(b"-")[0], entry[1][b"format"], entry[1][b"scope"]),
        )
        for (_, version, scope), run in runs:
            if int(version) != FORMAT_VERSION:
                raise StoreError(
                    f"the journal has format {int(version)} and this neuroslot reads {FORMAT_VERSION}; upgrade it"
                )
            chunks.append(_chunk(list(run), scope, cursor))
            cursor = chunks[-1].cursor
        return chunks

    def read_all(self, cursor: Cursor = Cursor()) -> Iterator[Chunk]:  # noqa: B008
        """Everything that follows the cursor."""
        while chunks := self.read(cursor):
            yield from chunks
            cursor = chunks[-1].cursor

    def put_lane(self, lane: LaneMap) -> None:
        with self.explained():
            self.client.hset(self.lanes_key, lane.track_id, wire.encode_lane(lane).SerializeToString())

    def lane(self, track_id: str) -> LaneMap | None:
        with self.explained():
            content: Any = self.client.hget(self.lanes_key, track_id)
        return wire.decode_lane(state_pb2.LaneMap.FromString(content)) if content else None


def _chunk(run: list[tuple[bytes, dict[bytes, bytes]]], scope: bytes, cursor: Cursor) -> Chunk:
    last_id, last = EntryId.parse(run[-1][0]), run[-1][1]
    transitions, outcomes = wire.decode_batch(b"".join([fields[b"batch"] for _, fields in run]))
    recorded = int(last[b"before"]) + len(wire.decode_batch(last[b"batch"])[0])
    known = cursor.transitions if cursor.id.session == last_id.session else 0
    track_id, _, show = scope.decode().partition("/")
    missed = recorded - known - len(transitions)
    return Chunk(Scope(track_id, int(show)), transitions, outcomes, missed, Cursor(last_id, recorded))
