"""Kills and suspends the services of a running stack at random, then audits what it stored."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from neuroslot.errors import NeuroslotError


def command(
    minutes: Annotated[float, typer.Option(min=0.5, max=1440)] = 30,
    faults: Annotated[int, typer.Option(min=1, max=10_000, help="How many kills and suspensions.")] = 100,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    from neuroslot_cli.bench.live_stack import LiveStack
    from neuroslot_cli.bench.soaking import Soak
    from neuroslot_cli.progress import progress_bar

    with tempfile.TemporaryDirectory() as folder, LiveStack(Path(folder), "--start") as stack:
        soak = Soak(stack, seed)
        with progress_bar("soaking", minutes * 60) as show:
            soak.run(minutes * 60, faults, show)
        checks = soak.audit()
    for holds, text in checks:
        typer.echo(f"{'ok  ' if holds else 'FAIL'} {text}")
    if not all(holds for holds, _ in checks):
        raise NeuroslotError("the soak test failed")
