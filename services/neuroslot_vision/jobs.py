"""Long work, done a little with each frame so that no frame waits for it."""

from __future__ import annotations

from collections.abc import Generator
from typing import Generic, TypeAlias, TypeVar

T = TypeVar("T")
Work: TypeAlias = Generator[None, None, T]
"""Yields every few milliseconds, and returns its result."""


class Job(Generic[T]):
    def __init__(self, work: Work[T | None]) -> None:
        self._work = work
        self.result: T | None = None

    def advance(self, to_the_end: bool = False) -> bool:
        """Whether it has now finished."""
        try:
            next(self._work)
            while to_the_end:
                next(self._work)
        except StopIteration as finished:
            self.result = finished.value
            return True
        return False
