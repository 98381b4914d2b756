"""From a decoded frame to the command at the box, on a whole stack that drives the simulator."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from neuroslot_cli.stack.invocation import invocation

BUCKET = "neuroslot_controller_latency_seconds_bucket{"


def command(seconds: Annotated[float, typer.Option(min=5, max=3600, help="For each of the two rows.")] = 60) -> None:
    from neuroslot_cli.bench.live_stack import LiveStack

    def measure(name: str) -> None:
        before = stack.metrics("controller")
        time.sleep(seconds)
        gained = {key: value - before[key] for key, value in stack.metrics("controller").items()}
        ticks, missed = (gained[f"neuroslot_controller_{key}_total"] for key in ("ticks", "missed_ticks"))
        shares = "".join(f"{f'≤ {_percentile_ms(gained, share):g} ms':>12}" for share in (0.5, 0.99))
        typer.echo(f"{name:<18}{shares}{ticks:>8.0f}{missed:>8.0f}")

    with tempfile.TemporaryDirectory() as folder, LiveStack(Path(folder), "--start") as stack:
        stack.wait(lambda: stack.get("/status")["champion_version"], "a champion", timeout_s=180)
        typer.echo(f"{'':<18}{'p50':>12}{'p99':>12}{'ticks':>8}{'missed':>8}")
        # The live learner rests between rounds, so a second one trains beside it without a pause.
        train = invocation("train", minutes=1440, out=f"{folder}/train")
        with subprocess.Popen(train, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as trainer:
            try:
                os.setpriority(os.PRIO_PROCESS, trainer.pid, stack.processes()["learner"].nice())
                measure("learner training")
            finally:
                trainer.kill()
        stack.registry.request("PUT", "/mode", json={"mode": "race"})
        measure("idle")


def _percentile_ms(gained: dict[str, float], share: float) -> float:
    """The bound of the histogram's first bucket that holds this share of the ticks."""
    buckets = {float(key[len(BUCKET) : -1]): count for key, count in gained.items() if key.startswith(BUCKET)}
    return 1000 * min(bound for bound, count in buckets.items() if count >= share * max(buckets.values()))
