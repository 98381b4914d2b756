"""The time and memory of the commands and the pages, as a user meets them, on a day's data and on ten times that."""

from __future__ import annotations

import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import psutil
import typer
from rich.console import Console
from rich.table import Table

from neuroslot.errors import NeuroslotError
from neuroslot.offline import temporary_server
from neuroslot_cli.bench.live_stack import LiveStack
from neuroslot_cli.bench.stock import random_driving, stock_journal, stock_laps, stock_visitors
from neuroslot_cli.stack.invocation import invocation

STEPS, LAPS, POLICIES, TURNS = 300_000, 14_000, 500, 500
PAGES = {"/": "#chart circle", "/kiosk": "#tally:not(:empty)", "/docs": ".opblock"}
"""With what shows last on each."""


class Cost(NamedTuple):
    time_s: float
    peak_mb: float | None = None

    def __str__(self) -> str:
        return f"{self.time_s:.2f} s" + (f", {self.peak_mb:.0f} MB" if self.peak_mb else "")


def command(
    film: Annotated[
        list[Path] | None, typer.Option(exists=True, help="Time only `neuroslot track`, on each film that is given.")
    ] = None,
    pages: Annotated[
        Path | None, typer.Option(exists=True, metavar="CHROMIUM", help="Time the pages too. This needs playwright.")
    ] = None,
    sizes: Annotated[
        list[float] | None, typer.Option("--size", min=0.1, max=10, help="In days' data. Left out, 1 and 10.")
    ] = None,
) -> None:
    """Time each command as a process. A day's data is 300,000 steps, 14,000 laps, 500 policies and 500 turns."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if film:
            columns = {path.name: {"track": _run("track", path, out=folder)} for path in film}
        else:
            columns = {f"{size:g} ×": dict(_measure(folder / f"{size}", size, pages)) for size in sizes or (1, 10)}
    table = Table("", *columns, box=None)
    for row in next(iter(columns.values())):
        table.add_row(row, *(str(costs[row]) for costs in columns.values()))
    Console(markup=False).print(table)


def _measure(folder: Path, size: float, chromium: Path | None) -> Iterator[tuple[str, Cost]]:
    data, random = folder / "data", np.random.default_rng(0)
    typer.echo(f"Storing {size:g} × a day's data...", err=True)
    with temporary_server(data) as store:
        outcomes = stock_laps(data, round(size * LAPS), round(size * POLICIES), random)
        stock_journal(data, store, random_driving(round(size * STEPS), random), outcomes)
    stock_visitors(data, round(size * TURNS), random)

    yield "--help", _run("--help")
    yield "train --minutes 2, or ten times that", _run("train", minutes=2 * size, out=folder / "run")
    yield (
        "evaluate --laps 100, or ten times that",
        _run("evaluate", folder / "run/policy.safetensors", laps=round(100 * size)),
    )
    for kind in ("csv", "parquet"):
        yield f"export --format {kind}", _run("export", data=data, format=kind, out=folder)
    for name in ("steps.csv", "steps.parquet", "redis"):
        source = name if name == "redis" else folder / name
        cost = _run("train", "--from", source, sampling="nps", data=data, out=folder / "offline")
        yield f"train --from {name} --sampling nps", cost
    yield "backup", _run("backup", folder / "backup.zip", data=data)
    yield "restore", _run("restore", folder / "backup.zip", data=folder / "restored")

    LiveStack(data).close()  # It is warm once its kernels have been compiled.
    began_s = time.perf_counter()
    with LiveStack(data) as stack:
        stack.get("/status")
        up_s = time.perf_counter() - began_s
        stack.wait(lambda: all(one["healthy"] for one in stack.get("/status")["services"].values()), "the services")
        _settle(stack)
        stack_mb = sum(process.memory_info().rss for process in stack.processes().values()) / 1e6
        yield "up, until it serves", Cost(up_s, stack_mb)
        # These are short enough for one run to be mostly noise, so each is the median of five.
        for words in ("", "--limit 5000", "status", "history", "promote 1", "pin 2", "unpin"):
            yield f"policies {words}".strip(), sorted(_run("policies", *words.split(), data=data) for _ in range(5))[2]
        yield "doctor", _run("doctor", data=data)
        yield "stop", _run("stop", data=data)
        if chromium:
            yield from _load_pages(stack, chromium)


def _settle(stack: LiveStack) -> None:
    """Wait until the services have loaded their kernels and tidied up."""
    for name in ("learner", "controller", "registry"):
        stack.wait(lambda: stack.processes()[name].cpu_percent(2.0) < 25, f"the {name} to settle")  # noqa: B023


def _run(*words: object, **flags: object) -> Cost:
    """Memory is the most that the process was seen to hold, at 50 looks a second."""
    began_s, peak, done = time.perf_counter(), 0, threading.Event()
    process = subprocess.Popen(invocation(*words, **flags), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def watch(watched: psutil.Process) -> None:
        nonlocal peak
        with suppress(psutil.Error):
            while not done.wait(0.02):
                peak = max(peak, watched.memory_info().rss)

    threading.Thread(target=watch, args=[psutil.Process(process.pid)], daemon=True).start()
    said = process.communicate()[0]
    done.set()
    if process.returncode:
        raise NeuroslotError(f"neuroslot {words[0]} failed: {said[-500:]}")
    return Cost(time.perf_counter() - began_s, peak / 1e6)


def _load_pages(stack: LiveStack, chromium: Path) -> Iterator[tuple[str, Cost]]:
    from playwright.sync_api import sync_playwright

    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        for path, last in PAGES.items():
            with browser.new_page() as page:
                began_s = time.perf_counter()
                page.goto(stack.url + path, wait_until="commit")
                page.wait_for_function("last => document.querySelector(last)", arg=last)
                yield f"the page {path}", Cost(time.perf_counter() - began_s)
