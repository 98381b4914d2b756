"""Streaming the newest values to gRPC clients, without letting abandoned streams take every worker."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator
from typing import Generic, TypeVar

import grpc

from neuroslot_vision.service import metrics
from neuroslot_vision.service.latest import Latest

T = TypeVar("T")

BLOCKED_S = 1.0


class Streams(Generic[T]):
    """Each stream holds a worker, so there are at most `limit`, and a newcomer always gets a place.

    It takes that of the client that has not read for longest, or else that of the last to come. So a client that has
    long been served and keeps reading, as the controller does, is never disturbed.
    """

    def __init__(self, kind: str, values: Latest[T], limit: int) -> None:
        self._values, self._limit, self._lock = values, limit, threading.Lock()
        self._sending_since_s: dict[grpc.ServicerContext, float] = {}
        metrics.STREAMS.labels(kind).set_function(lambda: len(self._sending_since_s))

    def serve(self, context: grpc.ServicerContext) -> Iterator[T]:
        """Values from now on, until the client leaves or loses its place."""
        serial = self._values.serial
        self._admit(context)
        while context.is_active():
            serial, value = self._values.after(serial, timeout_s=0.2)
            if value is not None:
                self._note(context, time.monotonic())
                yield value
                self._note(context, math.inf)

    def _admit(self, context: grpc.ServicerContext) -> None:
        with self._lock:
            streams = self._sending_since_s
            if len(streams) >= self._limit:
                slowest = min(streams, key=streams.__getitem__)
                leaving = slowest if time.monotonic() - streams[slowest] > BLOCKED_S else next(reversed(streams))
                del streams[leaving]
                leaving.cancel()
            streams[context] = math.inf
        if not context.add_callback(lambda: self._forget(context)):
            self._forget(context)

    def _note(self, context: grpc.ServicerContext, sending_since_s: float) -> None:
        with self._lock:
            if context in self._sending_since_s:
                self._sending_since_s[context] = sending_since_s

    def _forget(self, context: grpc.ServicerContext) -> None:
        with self._lock:
            self._sending_since_s.pop(context, None)
