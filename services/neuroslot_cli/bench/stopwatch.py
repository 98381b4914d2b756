"""The wall-clock time of one call."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Timed(NamedTuple, Generic[T]):
    result: T
    taken_s: float


def timed(call: Callable[[], T]) -> Timed[T]:
    began_s = time.perf_counter()
    return Timed(call(), time.perf_counter() - began_s)
