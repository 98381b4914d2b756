"""The API's response times on a large store, over HTTP, while the car's records go on arriving."""

from __future__ import annotations

import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, cast

import numpy as np
import psutil
import typer
from rich.console import Console
from rich.table import Table

from neuroslot.archive import rig_folder
from neuroslot.assignment import Enrolment
from neuroslot.errors import NeuroslotError
from neuroslot.offline import temporary_server
from neuroslot.policies.file import PolicyFile, PolicyInfo
from neuroslot.records import TRANSITION, Event, EventKind, Outcome
from neuroslot.redis_server import free_port
from neuroslot.registry_client import RegistryAway, RegistryClient
from neuroslot.settings import StackSettings
from neuroslot.store import Chunk, Cursor, Store
from neuroslot_cli.bench.feeders import SCOPE, Feeder, even_lap, feeding
from neuroslot_registry.registry import Registry
from neuroslot_registry.service import MOST_RIGS

TARGET_MS = 50.0
LOAD_WINDOW_S = 5.0
LAG = "a lap, from Redis to /status"


def command(
    laps: Annotated[int, typer.Option(min=1, help="Laps stored.")] = 100_000,
    policies: Annotated[int, typer.Option(min=2, help="Policies stored.")] = 5000,
    rigs: Annotated[int, typer.Option(min=1, max=MOST_RIGS, help="Rigs that drive meanwhile.")] = 1,
    requests: Annotated[int, typer.Option(min=1, help="Of each kind.")] = 300,
) -> None:
    """Time each kind of request, on a connection of its own, against a registry process. Fails above 50 ms at p99."""
    with tempfile.TemporaryDirectory() as folder, temporary_server(Path(folder)) as store:
        data, random = Path(folder), np.random.default_rng(0)
        typer.echo(f"Storing {laps:,} laps and {policies:,} policies...", err=True)
        _fill(data, laps, policies, random)
        with _registry(data, store) as (settings, process):
            names = [settings.rig, *(f"rig{number}" for number in range(1, rigs))]
            clients = {name: RegistryClient(settings.model_copy(update={"rig": name}), Enrolment()) for name in names}
            for client in clients.values():
                client.assignment()
            feeders = [Feeder(client, Store(store.client, name)) for name, client in clients.items()]
            with feeding(feeders):
                load = _load(process, store)
                calls = _calls(feeders[0], laps, policies, random)
                times_ms = {name: [_time_ms(call) for _ in range(requests)] for name, call in calls.items()}
    table = Table("request", "p50 ms", "p99 ms", "max ms", box=None)
    for name, taken_ms in times_ms.items():
        table.add_row(name, *(f"{value:.1f}" for value in np.percentile(taken_ms, [50, 99, 100])))
    Console().print(table, f"With {rigs} driving and no other requests, {load}.")
    if slow := [name for name, taken in times_ms.items() if name != LAG and np.percentile(taken, 99) >= TARGET_MS]:
        raise NeuroslotError(f"over {TARGET_MS:.0f} ms at p99: {', '.join(slow)}; is the machine busy?")


def _load(registry: psutil.Process, store: Store) -> str:
    redis = psutil.Process(cast(dict[str, int], store.client.info("server"))["process_id"])
    time.sleep(3)  # Past the registry's first tidying.
    redis.cpu_percent()
    percent = registry.cpu_percent(LOAD_WINDOW_S)
    megabytes = registry.memory_info().rss / 1e6
    return f"the registry takes {percent:.0f} % of a core and {megabytes:.0f} MB, and Redis {redis.cpu_percent():.0f} %"


def _calls(own: Feeder, laps: int, policies: int, random: np.random.Generator) -> dict[str, Callable[[], object]]:
    request = own.registry.request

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
    return {f"GET {path}": get(path) for path in (*paths, *more, "/events?kind=crash", "/profile")} | {
        "POST /policies/{version}/promote": lambda: request("POST", f"/policies/{version()}/promote"),
        "POST /policies": lambda: request("POST", "/policies", content=_policy(random)),
        LAG: lap_and_look,
    }


def _time_ms(call: Callable[[], object]) -> float:
    began_s = time.perf_counter()
    call()
    return (time.perf_counter() - began_s) * 1000


def _policy(random: np.random.Generator) -> bytes:
    """A constant throttle, padded to the size of a small network."""
    info = PolicyInfo(kind="constant", track_id=SCOPE.track_id, origin="a benchmark", parameters={"throttle": 0.3})
    return PolicyFile(info, {"padding": random.random(2000, np.float32)}).to_bytes()


def _fill(data: Path, laps: int, policies: int, random: np.random.Generator) -> None:
    """Each policy drives its share of the laps, and every other one then crashes."""
    registry, serials = Registry(rig_folder(data, "default")), itertools.count(1)
    with closing(registry.database):
        registry.see_track(SCOPE.track_id)
        for share in np.array_split(random.uniform(4.0, 6.0, laps), policies):
            version, _ = registry.upload(_policy(random))
            outcomes: list[Outcome] = [even_lap(next(serials), version, time_s) for time_s in share.tolist()]
            if version % 2:
                outcomes.append(Event(next(serials), version, EventKind.CRASH, random.random()))
            registry.take_in([Chunk(SCOPE, np.empty(0, TRANSITION), outcomes, 0, Cursor())])


@contextmanager
def _registry(data: Path, store: Store) -> Iterator[tuple[StackSettings, psutil.Process]]:
    port, redis_port = free_port(), store.client.get_connection_kwargs()["port"]
    nobody = f"127.0.0.1:{free_port()}"
    flags = {"data": data, "port": port, "redis-url": f"redis://127.0.0.1:{redis_port}", "host": "127.0.0.1"}
    flags |= {"vision-address": nobody, "controller-address": nobody}
    words = [sys.executable, "-m", "neuroslot_cli", "registry", *(f"--{name}={value}" for name, value in flags.items())]
    settings = StackSettings(data=data, registry_url=f"http://127.0.0.1:{port}")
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
