"""Reaches the journal whether or not the stack is running."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from neuroslot.settings import StackSettings
from neuroslot.store import Store


@contextmanager
def open_store(settings: StackSettings) -> Iterator[Store]:
    raise NotImplementedError
