"""What the USB and the serial driver share: a box is armed from its first reading until it is closed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from neuroslot.box import BoxError, BoxReading

SILENT_S = 1.0
"""A box that has not answered for so long is given up."""


class BoxDriver(ABC):
    def __init__(self, name: str) -> None:
        self._name = name
        self._held = ExitStack()
        """Closing it cuts power, and then lets go of the box."""
        self._latest: BoxReading | None = None

    def close(self) -> None:
        self._latest = None
        with suppress(OSError):
            self._held.close()

    def _require_armed(self) -> BoxReading:
        if self._latest is None:
            raise BoxError(f"{self._name} is not armed")
        return self._latest

    @contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BoxError:
            self.close()
            raise
        except OSError as error:
            self.close()
            raise self._explain(error) from error

    @abstractmethod
    def _explain(self, error: OSError) -> BoxError: ...
