"""A real `neuroslot up`, watched from outside. For the benchmarks and the system tests."""

from __future__ import annotations

import json
import math
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from neuroslot.errors import NeuroslotError
from neuroslot.ports import LOOPBACK, free_port
from neuroslot.registry_client import RegistryAway, RegistryClient
from neuroslot.settings import StackSettings
from neuroslot_cli.stack.invocation import invocation
from neuroslot_cli.stack.plan import TARGETS_FILE

T = TypeVar("T")


class LiveStack:
    def __init__(self, data: Path, *flags: str) -> None:
        """Blocks until the stack is up."""
        self.data, self.port = data, free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        command = invocation("up", *flags, data=data, port=self.port)
        self.up = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        assert self.up.stdout
        self.banner = self.up.stdout.readline()
        if not self.banner:
            self.close()
            raise NeuroslotError(f"the stack did not come up; {data / 'neuroslot.log'} ends: {self.log()[-2000:]}")
        self.settings = StackSettings(data=data)
        self.registry = RegistryClient(self.settings)
        groups = json.loads((data / TARGETS_FILE).read_bytes())
        self._targets = {group["labels"]["job"]: f"http://{group['targets'][0]}" for group in groups}
        self._http = httpx.Client(trust_env=False, timeout=5)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.up.terminate()
        self.up.wait(timeout=30)

    def log(self) -> str:
        path = self.data / "neuroslot.log"
        return path.read_text() if path.exists() else ""

    def get(self, path: str, **params: object) -> Any:
        return self.registry.request("GET", path, params=params).json()

    def post(self, path: str, **options: Any) -> Any:
        return self.registry.request("POST", path, **options).json()

    def truth(self) -> Any:
        """What really happened on the simulator."""
        return self._http.get(f"{self._targets['simulator']}/truth").json()

    def power_off_after(self, moment_s: float, within_s: float = 60.0) -> float | None:
        """How long after a moment on the monotonic clock power went off to stay off until `within_s` after it.

        None if there was no power in all that time, and infinity if it was still on.
        """
        changes = [(change["time_s"] - moment_s, change["throttle"]) for change in self.truth()["power_changes"]]
        off_s, was_on = -math.inf, False
        for after_s, throttle in changes:
            if after_s <= within_s and (throttle > 0) != was_on:
                off_s, was_on = math.inf if throttle > 0 else after_s, throttle > 0
        return off_s if off_s >= 0 else None

    def upset(self, **faults: str | float) -> None:
        """Change something in the simulator's hall, such as `camera="frozen"`."""
        self._http.post(self._targets["simulator"], params=faults).raise_for_status()

    def metrics(self, service: str) -> dict[str, float]:
        """Each sample by its name, followed by any label values in braces."""
        families = text_string_to_metric_families(self._http.get(f"{self._targets[service]}/metrics").text)
        return {
            sample.name + (f"{{{','.join(sample.labels.values())}}}" if sample.labels else ""): sample.value
            for family in families
            for sample in family.samples
        }

    def processes(self) -> dict[str, psutil.Process]:
        """The live services by name."""
        found = {}
        for child in psutil.Process(self.up.pid).children():
            with suppress(psutil.Error):
                words = child.cmdline()
                if "neuroslot_cli" in words:
                    found[words[words.index("neuroslot_cli") + 1]] = child
                elif "-server" in child.name():
                    found["redis"] = child
        return found

    def wait(self, condition: Callable[[], T | None], what: str, timeout_s: float = 60.0) -> T:
        """The condition's first true value. A service that is away meanwhile counts as false."""
        deadline_s = time.monotonic() + timeout_s
        while time.monotonic() < deadline_s:
            with suppress(RegistryAway, httpx.TransportError):
                if value := condition():
                    return value
            time.sleep(0.05)
        raise NeuroslotError(f"waited {timeout_s:.0f} s for {what}; the log ends: {self.log()[-2000:]}")
