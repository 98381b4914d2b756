"""What the controller keeps on disk, so that it can drive on, or stay stopped, without the registry."""

from __future__ import annotations

import logging
import threading
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from neuroslot.assignment import Assignment
from neuroslot.files import write_atomically

log = logging.getLogger(__name__)


class Remembered(BaseModel):
    format_version: Literal[1] = 1
    session: int = 0
    box: str = ""
    stopped_run: int = 0
    assignment: Assignment = Assignment()


class Memory:
    """Safe to use from any thread. A write blocks on the disk; one that fails is shown in `warning`."""

    def __init__(self, data: Path) -> None:
        self.folder = data / "controller"
        self._path = self.folder / "memory.json"
        self._lock = threading.RLock()
        self.warning = ""
        self.now = Remembered()
        try:
            self.now = Remembered.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            pass
        except ValidationError:
            log.warning("%s is damaged, so the controller waits for the registry's orders", self._path)

    def update(self, **changes: object) -> None:
        with self._lock:
            self.now = self.now.model_copy(update=changes)
            self.heed_stop()
            self.write(self._path, self.now.model_dump_json().encode())

    def heed_stop(self) -> None:
        """Take in a stop that `neuroslot stop` left on disk while this controller was hung or still starting."""
        with self._lock, suppress(OSError, ValidationError):
            on_disk = Remembered.model_validate_json(self._path.read_bytes())
            self.now = self.now.model_copy(update={"stopped_run": max(self.now.stopped_run, on_disk.stopped_run)})

    def stop_run(self) -> None:
        self.update(stopped_run=max(self.now.stopped_run, self.now.assignment.run))

    def write(self, path: Path, content: bytes) -> None:
        try:
            write_atomically(path, content)
            self.warning = ""
        except OSError as error:
            if not self.warning:
                log.warning("cannot write %s: %s", path, error.strerror)
            self.warning = f"cannot write to {self.folder}: {error.strerror}"
