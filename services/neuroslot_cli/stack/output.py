"""Where a stack's log goes. Nothing that happens to the terminal may hold up a service."""

from __future__ import annotations

import logging
import logging.handlers
import os
import queue
import threading
from contextlib import suppress
from pathlib import Path

LOG_BYTES = 5 * 2**20
WAITING_LINES = 1000


class Output(logging.Handler):
    """Every line goes to a rotated file; the terminal gets the controller's story and everyone's warnings."""

    def __init__(self, data: Path, terminal: int = 2) -> None:
        """`terminal` is a file descriptor."""
        super().__init__()
        self._file = logging.handlers.RotatingFileHandler(data / "neuroslot.log", maxBytes=LOG_BYTES, backupCount=2)
        self._waiting: queue.Queue[str] = queue.Queue(WAITING_LINES)
        self.shown = False
        threading.Thread(target=self._show, args=[terminal], daemon=True).start()

    def take_over_logging(self) -> None:
        """This process's own lines take the same way."""
        self.setFormatter(logging.getLogger().handlers[0].formatter)
        logging.basicConfig(level=logging.INFO, handlers=[self], force=True)
        logging.raiseExceptions = False  # A full disk must not fill the terminal with tracebacks.

    def emit(self, record: logging.LogRecord) -> None:
        self.take("up", self.format(record))

    def take(self, service: str, line: str) -> None:
        own = f" {service} " in line[:48]
        self._file.handle(logging.makeLogRecord({"msg": line if own else f"{service}: {line}"}))
        if self.shown and own and (service == "controller" or " INFO " not in line):
            with suppress(queue.Full):  # Nobody is reading.
                self._waiting.put_nowait(line)

    def _show(self, terminal: int) -> None:
        # Not through sys.stderr, whose lock a blocked write would hold, so that Python could not exit.
        with suppress(OSError):
            while True:
                os.write(terminal, f"{self._waiting.get()}\n".encode(errors="replace"))
