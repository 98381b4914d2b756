"""A slot that holds only the newest value, so that a slow reader never falls behind."""

from __future__ import annotations

import threading
from typing import Generic, TypeVar

T = TypeVar("T")


class Latest(Generic[T]):
    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._value: T | None = None
        self.serial = 0
        """How many values have been put."""

    def put(self, value: T) -> None:
        with self._changed:
            self._value, self.serial = value, self.serial + 1
            self._changed.notify_all()

    def after(self, serial: int, timeout_s: float) -> tuple[int, T | None]:
        """The newest value and its serial, as soon as that is past `serial`; None in its place at the timeout."""
        with self._changed:
            fresh = self._changed.wait_for(lambda: self.serial > serial, timeout_s)
            return self.serial, self._value if fresh else None
