"""The API's response times on a large store, over HTTP, while the car's records go on arriving."""

from __future__ import annotations

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, cast
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil
import typer
from rich.console import Console
from rich.table import Table

from neuroslot.assignment import Enrolment
from neuroslot.errors import NeuroslotError
from neuroslot.offline import temporary_server
from neuroslot.ports import LOOPBACK, free_port
from neuroslot.registry_client import RegistryAway, RegistryClient
from neuroslot.settings import StackSettings
from neuroslot.store import Store
from neuroslot_cli.bench.feeders import Feeder, feeding
from neuroslot_cli.bench.stock import padded_policy, stock_laps, stock_visitors
from neuroslot_cli.bench.stopwatch import timed
from neuroslot_cli.stack.invocation import invocation
from neuroslot_registry.service import MOST_RIGS

TARGET_MS = 50.0
LOAD_WINDOW_S = 5.0
DOWNLOADS = "/laps?limit=100000", "/kiosk/entries.csv"
"""Whole tables, which are timed a few times and held to no target."""
LAG = "a lap, from Redis to /status"


def command(
    laps: Annotated[int, typer.Option(min=1, help="Laps stored.")] = 100_000,
    policies: Annotated[int, typer.Option(min=2, help="Policies stored, and visitors' turns.")] = 5000,
    rigs: Annotated[int, typer.Option(min=1, max=MOST_RIGS, help="Rigs that drive meanwhile.")] = 1,
    requests: Annotated[int, typer.Option(min=1, help="Of each kind.")] = 300,
) -> None:
    """Time each kind of request, on a connection of its own, against a registry process. Fails above 50 ms at p99."""
    with tempfile.TemporaryDirectory() as folder, temporary_server(Path(folder)) as store:
        data, random = Path(folder), np.random.default_rng(0)
        typer.echo(f"Storing {laps:,} laps and {policies:,} policies...", err=True)
        stock_laps(data, laps, policies, random)
        stock_visitors(data, policies, random)
        with _registry(data, store) as (settings, process):
            names = [settings.rig, *(f"rig{number}" for number in range(1, rigs))]
            clients = {name: RegistryClient(settings.model_copy(update={"rig": name}), Enrolment()) for name in names}
            for client in clients.values():
                client.assignment()
            feeders = [Feeder(client, Store(store.client, name)) for name, client in clients.items()]
            with feeding(feeders):
                load = _load(process, store)
                calls = _calls(feeders[0], settings.registry_url, laps, policies, random)
                times_ms = {
                    name: [timed(call).taken_s * 1e3 for _ in range(5 if name.endswith(DOWNLOADS) else requests)]
                    for name, call in calls.items()
                }
    table = Table("request", "p50 ms", "p99 ms", "max ms", box=None)
    for name, taken_ms in times_ms.items():
        table.add_row(name, *(f"{value:.1f}" for value in np.percentile(taken_ms, [50, 99, 100])))
    Console().print(table, f"With {rigs} driving and no other requests, {load}.")
    held = {name: taken for name, taken in times_ms.items() if not name.endswith((LAG, *DOWNLOADS))}
    if slow := [name for name, taken in held.items() if np.percentile(taken, 99) >= TARGET_MS]:
        raise NeuroslotError(f"over {TARGET_MS:.0f} ms at p99: {', '.join(slow)}; is the machine busy?")


def _load(registry: psutil.Process, store: Store) -> str:
    redis = psutil.Process(cast(dict[str, int], store.client.info("server"))["process_id"])
    time.sleep(3)  # Past the registry's first tidying.
    redis.cpu_percent()
    percent = registry.cpu_percent(LOAD_WINDOW_S)
    megabytes = registry.memory_info().rss / 1e6
    return f"the registry takes {percent:.0f} % of a core and {megabytes:.0f} MB, and Redis {redis.cpu_percent():.0f} %"


def _calls(
    own: Feeder, url: str, laps: int, policies: int, random: np.random.Generator
) -> dict[str, Callable[[], object]]:
    request, direct = own.registry.request, build_opener(ProxyHandler({}))

    def get(path: str) -> Callable[[], object]:
        return lambda: request("GET", path.format(version=version(), lap=random.integers(laps) + 1))

    def version() -> int:
        return int(random.integers(policies)) + 1

    def lap_and_look() -> None:
        before = request("GET", "/status").json()["laps"]
        own.write(with_lap=True)
        while request("GET", "/status").json()["laps"] == before:
            time.sleep(0.001)

    paths = "/status", "/laps", "/laps?limit=1000&before={lap}", "/laps?version={version}", "/laps?lane=2"
    more = "/policies", "/policies?limit=50", "/policies/{version}", "/policies/{version}/file", "/history"
    rest = "/events?kind=crash", "/profile", "/rigs", "/assignment", "/kiosk/leaderboard", "/kiosk/entries"
    return {f"GET {path}": get(path) for path in (*paths, *more, *rest, *DOWNLOADS)} | {
        "GET /metrics": lambda: direct.open(f"{url}/metrics").read(),
        "POST /policies/{version}/promote": lambda: request("POST", f"/policies/{version()}/promote"),
        "POST /policies": lambda: request("POST", "/policies", content=padded_policy(random)),
        "pin, then unpin": lambda: [request("POST", f"/policies/{version()}/pin"), request("DELETE", "/pin")],
        "start, then stop": lambda: [request("POST", "/run/start"), request("POST", "/run/stop")],
        LAG: lap_and_look,
    }


@contextmanager
def _registry(data: Path, store: Store) -> Iterator[tuple[StackSettings, psutil.Process]]:
    port, redis_port = free_port(), store.client.get_connection_kwargs()["port"]
    nobody = f"{LOOPBACK}:{free_port()}"
    addresses = {
        "redis_url": f"redis://{LOOPBACK}:{redis_port}",
        "vision_address": nobody,
        "controller_address": nobody,
    }
    words = invocation("registry", data=data, host=LOOPBACK, port=port, **addresses)
    settings = StackSettings(data=data, registry_url=f"http://{LOOPBACK}:{port}")
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
        try:
            while not _is_up(RegistryClient(settings)):
                if process.poll() is not None:
                    raise NeuroslotError("the registry did not start; run `neuroslot registry` to see why")
                time.sleep(0.1)
            yield settings, psutil.Process(process.pid)
        finally:
            process.terminate()


def _is_up(registry: RegistryClient) -> bool:
    try:
        return bool(registry.request("GET", "/status").json()["services"]["redis"]["healthy"])
    except RegistryAway:
        return False
