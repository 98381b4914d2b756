"""What every service process needs: a log, a way to be stopped, and /metrics."""

from __future__ import annotations

import logging
import signal
import threading

from prometheus_client import start_http_server

from neuroslot.errors import NeuroslotError


def begin_service(name: str) -> threading.Event:
    """Set up logging, and return an event that SIGTERM, SIGINT and SIGHUP set. Call it on the main thread."""
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s {name} %(levelname)s %(message)s")
    logging.getLogger("httpx").setLevel(logging.WARNING)
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        # A handler may interrupt a wait on the event while that holds its lock, so another thread sets it.
        signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
    return stopping


def port_error(host: str, port: int, flag: str, cause: str = "it is in use") -> NeuroslotError:
    return NeuroslotError(
        f"cannot listen on {host} port {port}: {cause}; stop what holds it or pick another with {flag}"
    )


def serve_metrics(host: str, port: int) -> None:
    """Serve /metrics from a daemon thread."""
    try:
        start_http_server(port, host)
    except OSError as error:
        raise port_error(host, port, "--metrics-port", str(error.strerror)) from error


class Waiting:
    """What a service is waiting for, logged each time that changes. Empty while it waits for nothing."""

    def __init__(self) -> None:
        self.reason = ""

    def set(self, reason: str) -> None:
        if reason and reason != self.reason:
            logging.getLogger(__name__).info("waiting for %s", reason)
        self.reason = reason
