"""What every service process needs: a log, a way to be stopped, threads that fail together, and /metrics."""

from __future__ import annotations

import logging
import signal
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from prometheus_client import start_http_server

from neuroslot.errors import NeuroslotError
from neuroslot.ports import port_error

T = TypeVar("T")

LATE_DEVICE_S = 3.0

log = logging.getLogger(__name__)


def begin_service(name: str) -> threading.Event:
    """Set up logging, and return an event that SIGTERM, SIGINT and SIGHUP set. Call it on the main thread."""
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s {name} %(levelname)s %(message)s")
    logging.getLogger("httpx").setLevel(logging.WARNING)
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number is signal.SIGHUP and signal.getsignal(number) is signal.SIG_IGN:
            continue  # Under nohup it is meant to outlive the terminal.
        # A handler may interrupt a wait on the event while that holds its lock, so another thread sets it.
        signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
    return stopping


def open_patiently(open_device: Callable[[], T], stopping: threading.Event) -> T:
    """Tries for a few seconds before it raises, since a device that was switched on with us may be a moment late."""
    deadline_s = time.monotonic() + LATE_DEVICE_S
    while True:
        try:
            return open_device()
        except NeuroslotError:
            if time.monotonic() > deadline_s or stopping.wait(0.25):
                raise


class Crew:
    """Daemon threads that set `stopping` if one of them fails, so that a supervisor restarts the whole service."""

    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        self.threads: list[threading.Thread] = []
        self.failed = False

    def start(self, job: Callable[[threading.Event], None], until: threading.Event | None = None) -> threading.Thread:
        """The job is given the event at which it should end: `stopping`, unless another is named."""

        def guarded() -> None:
            try:
                job(until or self._stopping)
            except BaseException:
                self.failed = True
                self._stopping.set()
                log.exception("stopping, since %s failed", job.__qualname__)

        self.threads.append(thread := threading.Thread(target=guarded, name=job.__qualname__, daemon=True))
        thread.start()
        return thread

    def raise_if_failed(self) -> None:
        if self.failed:
            raise NeuroslotError("a thread failed, so the service has stopped; its traceback is above")


def serve_metrics(host: str, port: int) -> None:
    """Serve /metrics from a daemon thread."""
    try:
        start_http_server(port, host)
    except OSError as error:
        raise port_error(host, port, "--metrics-port", error) from error


class Waiting:
    """What a service is waiting for, logged each time that changes. Empty while it waits for nothing."""

    def __init__(self) -> None:
        self.reason = ""

    def set(self, reason: str) -> None:
        if reason and reason != self.reason:
            log.info("waiting for %s", reason)
        self.reason = reason
