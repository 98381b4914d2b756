"""The API's response times on a large store, over HTTP, while the car's records go on arriving."""

from __future__ import annotations

import itertools
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich.console import Console
from rich.table import Table

from neuroslot import wire
from neuroslot.archive import rig_folder
from neuroslot.errors import NeuroslotError
from neuroslot.laps import SECTORS
from neuroslot.offline import temporary_server
from neuroslot.policies.file import PolicyFile, PolicyInfo
from neuroslot.records import TRANSITION, Event, EventKind, Lap, Outcome
from neuroslot.redis_server import free_port
from neuroslot.registry_http import RegistryAway, RegistryHttp
from neuroslot.settings import StackSettings
from neuroslot.store import Chunk, Cursor, Entry, EntryId, Scope, Store
from neuroslot_registry.registry import Registry

TARGET_MS = 50.0
SCOPE = Scope("bench")


def command(
    laps: Annotated[int, typer.Option(min=1, help="Laps stored.")] = 100_000,
    policies: Annotated[int, typer.Option(min=2, help="Policies stored.")] = 5000,
    requests: Annotated[int, typer.Option(min=1, help="Of each kind.")] = 300,
) -> None:
    """Time each kind of request, on a connection of its own, against a registry process. Fails above 50 ms at p99."""
    with tempfile.TemporaryDirectory() as folder:
        data, random = Path(folder), np.random.default_rng(0)
        with temporary_server(data) as store:
            typer.echo(f"Storing {laps:,} laps and {policies:,} policies...", err=True)
            serials = _fill(data, laps, policies, random)
            with _registry(data, store) as registry, _driving(store, serials):
                times_ms = {
                    name: [_time_ms(call) for _ in range(requests)]
                    for name, call in _calls(registry, laps, policies, random).items()
                }
    table = Table("request", "p50 ms", "p99 ms", "max ms", box=None)
    for name, taken_ms in times_ms.items():
        table.add_row(name, *(f"{value:.1f}" for value in np.percentile(taken_ms, [50, 99, 100])))
    Console().print(table)
    if slow := [name for name, taken_ms in times_ms.items() if np.percentile(taken_ms, 99) >= TARGET_MS]:
        raise NeuroslotError(f"over {TARGET_MS:.0f} ms at p99: {', '.join(slow)}; is the machine busy?")


def _calls(
    registry: RegistryHttp, laps: int, policies: int, random: np.random.Generator
) -> dict[str, Callable[[], object]]:
    def get(path: str) -> Callable[[], object]:
        return lambda: registry.request("GET", path.format(version=version(), lap=random.integers(laps) + 1))

    def version() -> int:
        return int(random.integers(policies)) + 1

    paths = "/status", "/laps", "/laps?limit=1000&before={lap}", "/laps?version={version}", "/laps?lane=2"
    more = "/policies", "/policies?limit=50", "/policies/{version}", "/policies/{version}/file", "/history"
    return {f"GET {path}": get(path) for path in (*paths, *more, "/events?kind=crash", "/profile")} | {
        "POST /policies/{version}/promote": lambda: registry.request("POST", f"/policies/{version()}/promote"),
        "POST /policies": lambda: registry.request("POST", "/policies", content=_policy(random)),
    }


def _time_ms(call: Callable[[], object]) -> float:
    began_s = time.perf_counter()
    call()
    return (time.perf_counter() - began_s) * 1000


def _policy(random: np.random.Generator) -> bytes:
    """A constant throttle, padded to the size of a small network."""
    info = PolicyInfo(kind="constant", track_id=SCOPE.track_id, origin="a benchmark", parameters={"throttle": 0.3})
    return PolicyFile(info, {"padding": random.random(2000, np.float32)}).to_bytes()


def _fill(data: Path, laps: int, policies: int, random: np.random.Generator) -> Iterator[int]:
    """Each policy drives its share of the laps, and every other one then crashes. Returns the unused serials."""
    registry, serials = Registry(rig_folder(data, "default")), itertools.count(1)
    with closing(registry.database):
        registry.see_track(SCOPE.track_id)
        for share in np.array_split(random.uniform(4.0, 6.0, laps), policies):
            version, _ = registry.upload(_policy(random))
            outcomes: list[Outcome] = [_lap(next(serials), version, time_s) for time_s in share.tolist()]
            if version % 2:
                outcomes.append(Event(next(serials), version, EventKind.CRASH, random.random()))
            registry.take_in([Chunk(SCOPE, np.empty(0, TRANSITION), outcomes, 0, Cursor())])
    return serials


def _lap(serial: int, version: int, time_s: float) -> Lap:
    return Lap(serial, version, time_s, 1, (time_s / SECTORS,) * SECTORS)


@contextmanager
def _registry(data: Path, store: Store) -> Iterator[RegistryHttp]:
    port, redis_port = free_port(), store.client.get_connection_kwargs()["port"]
    nobody = f"127.0.0.1:{free_port()}"
    flags = {"data": data, "port": port, "redis-url": f"redis://127.0.0.1:{redis_port}", "host": "127.0.0.1"}
    flags |= {"vision-address": nobody, "controller-address": nobody}
    words = [sys.executable, "-m", "neuroslot_cli", "registry", *(f"--{name}={value}" for name, value in flags.items())]
    registry = RegistryHttp(StackSettings(data=data, registry_url=f"http://127.0.0.1:{port}"))
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
        try:
            while not _is_up(registry):
                if process.poll() is not None:
                    raise NeuroslotError("the registry did not start; run `neuroslot registry` to see why")
                time.sleep(0.1)
            yield registry
        finally:
            process.terminate()


def _is_up(registry: RegistryHttp) -> bool:
    try:
        return bool(registry.request("GET", "/status").json()["services"]["redis"]["healthy"])
    except RegistryAway:
        return False


@contextmanager
def _driving(store: Store, serials: Iterator[int]) -> Iterator[None]:
    """An entry every half second, as the controller writes them, but each with a lap."""
    done, rows = threading.Event(), np.zeros(8, TRANSITION)
    rows["driver"] = 1

    def write() -> None:
        for number in itertools.takewhile(lambda _: not done.wait(0.5), itertools.count()):
            batch = wire.encode_batch(rows, [_lap(next(serials), 1, 5.0)])
            store.append([Entry(EntryId(1, number + 1), SCOPE, number * len(rows), len(rows), batch)])

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        done.set()
        writer.join()
