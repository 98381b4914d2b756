"""The tracker's map on disk."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from neuroslot.errors import NeuroslotError
from neuroslot.files import write_atomically

if TYPE_CHECKING:
    from neuroslot_vision.tracker import Tracker


class MapFile:
    """Takes snapshots on the tracking thread and writes them on another, since a disk may block for seconds."""

    def __init__(self, data: Path) -> None:
        self._path = data / "vision" / "map"
        self._writing = threading.Lock()
        self._wanted = self._written = b""
        self.warning = ""
        """Why the map is not on disk, while it is not."""

    def load(self) -> Tracker:
        """Raises NeuroslotError, and leaves the file alone, if it cannot be used."""
        from neuroslot_vision.tracker import Tracker  # compiles for seconds, which a missing camera need not wait for

        try:
            return Tracker(self._path.read_bytes() if self._path.exists() else None)
        except NeuroslotError as error:
            raise NeuroslotError(f"{self._path}: {error}") from error

    def keep(self, content: bytes) -> None:
        """Note what the next `flush` should write."""
        self._wanted = content

    def flush(self) -> None:
        """Write the newest map, if it is not on disk yet. A failure sets `warning`, and the next call tries again."""
        with self._writing:
            if (content := self._wanted) is self._written:
                return
            try:
                write_atomically(self._path, content)
            except OSError as error:
                self.warning = f"the track's map cannot be saved ({error.strerror}); a restart would lose it"
            else:
                self._written, self.warning = content, ""
