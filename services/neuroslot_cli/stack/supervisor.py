"""Starts processes, restarts those that die, and leaves none behind however it ends itself."""

from __future__ import annotations

import logging
import os
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from neuroslot.errors import NeuroslotError

STEADY_S = 5.0
"""A process that dies sooner than this after its start is restarted ever more slowly."""
LONGEST_PAUSE_S = 2.0
GRACE_S = 4.0

# Its input closes when the supervisor ends, by SIGKILL too, and it then ends the group that it leads.
_REAPER = "trap '' TERM; read _; kill -CONT 0; kill -TERM 0; sleep 4; kill -KILL 0"

log = logging.getLogger(__name__)


@dataclass
class Service:
    name: str
    command: Sequence[str]
    is_ready: Callable[[], bool]
    process: subprocess.Popen[str] | None = None
    reader: threading.Thread | None = None
    last_lines: deque[str] = field(default_factory=lambda: deque(maxlen=1))
    started_s: float = 0.0
    pause_s: float = 0.0
    restart_s: float | None = None

    def last_words(self) -> str:
        if self.reader:
            self.reader.join(timeout=1)
        return self.last_lines[-1].removeprefix("error: ") if self.last_lines else "it gave no reason"


class Supervisor:
    """The processes get a group of their own, so that Ctrl-C reaches only the supervisor, which stops them in order."""

    def __init__(
        self, environment: Mapping[str, str], on_line: Callable[[str, str], None], held: Sequence[int]
    ) -> None:
        """`held` are file descriptors that stay open until the last process has ended."""
        self._environment, self._on_line, self._held = environment, on_line, held
        self._reaper = subprocess.Popen(["/bin/sh", "-c", _REAPER], stdin=subprocess.PIPE, process_group=0)
        self._services: list[Service] = []

    def start(self, *services: Service) -> None:
        for service in services:
            self._services.append(service)
            self._spawn(service)

    def wait_ready(self, services: Sequence[Service], stopping: threading.Event, timeout_s: float = 120) -> None:
        """Returns early once `stopping` is set. Raises NeuroslotError with the last words of any process that dies."""
        deadline_s, waiting = time.monotonic() + timeout_s, list(services)
        while waiting and not stopping.wait(0.05):
            for service in self._services:
                if service.process and service.process.poll() is not None:
                    raise NeuroslotError(f"{service.name}: {service.last_words()}")
            if time.monotonic() > deadline_s:
                raise NeuroslotError(
                    f"{waiting[0].name} did not come up in {timeout_s:.0f} s: {waiting[0].last_words()}"
                )
            while waiting and waiting[0].is_ready():
                del waiting[0]

    def restart_the_dead(self) -> None:
        now_s = time.monotonic()
        for service in self._services:
            if service.process is None or (code := service.process.poll()) is None:
                continue
            if service.restart_s is None:
                brief = now_s - service.started_s < STEADY_S
                service.pause_s = min(2 * service.pause_s + 0.25, LONGEST_PAUSE_S) if brief else 0.0
                service.restart_s = now_s + service.pause_s
                why = signal.strsignal(-code) if code < 0 else service.last_words()
                log.warning("%s ended (%s); restarting it", service.name, why)
            if now_s >= service.restart_s:
                self._spawn(service)

    def end(self, *names: str) -> None:
        """Ask these processes to end and wait for them; one that does not is killed."""
        ending = [service.process for service in self._services if service.name in names and service.process]
        for process in ending:
            process.send_signal(signal.SIGCONT)
            process.terminate()
        deadline_s = time.monotonic() + GRACE_S
        for process in ending:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0.0, deadline_s - time.monotonic()))
            process.kill()
            process.wait()

    def close(self) -> None:
        self.end(*(service.name for service in self._services))
        os.killpg(self._reaper.pid, signal.SIGKILL)
        self._reaper.communicate()

    def _spawn(self, service: Service) -> None:
        service.process = process = subprocess.Popen(
            service.command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            env=self._environment,
            pass_fds=self._held,
            process_group=self._reaper.pid,
        )
        service.started_s, service.restart_s = time.monotonic(), None
        service.reader = threading.Thread(target=self._relay, args=(service, process), daemon=True)
        service.reader.start()

    def _relay(self, service: Service, process: subprocess.Popen[str]) -> None:
        assert process.stdout
        with process.stdout as output:
            for line in filter(None, map(str.rstrip, output)):
                service.last_lines.append(line)
                self._on_line(service.name, line)
