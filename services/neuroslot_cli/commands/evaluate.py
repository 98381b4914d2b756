from __future__ import annotations

import json
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from neuroslot.environment import DEFAULT_ENV, make_env
from neuroslot.evaluation import EVALUATION_SEED, evaluate
from neuroslot.policies.file import PolicyFile
from neuroslot_cli.flags import EnvId
from neuroslot_cli.progress import progress_bar


def command(
    policy: Annotated[Path, typer.Argument(help="A .safetensors policy file.")],
    env: EnvId = DEFAULT_ENV,
    laps: Annotated[int, typer.Option(min=1, max=100_000, help="Flying laps to time.")] = 20,
    seed: Annotated[int, typer.Option(min=0, help="The environment's seed.")] = EVALUATION_SEED,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    file = PolicyFile.read(policy)
    with closing(make_env(env)) as track, progress_bar("driving", laps) as show:
        result = evaluate(
            track, file, laps, seed, on_progress=lambda r: show(len(r.lap_times_s), f"{r.crashes} crashes")
        )
    if result.track_id != file.info.track_id:
        typer.echo(
            f"note: the policy is for track {file.info.track_id}, and {env} is track {result.track_id}", err=True
        )
    timed = len(result.lap_times_s)
    if as_json:
        figures = {"laps": timed, "mean_lap_s": result.mean_lap_s, "best_lap_s": result.best_lap_s}
        typer.echo(json.dumps(figures | asdict(result)))
    else:
        pace = f": mean {result.mean_lap_s:.3f} s, best {result.best_lap_s:.3f} s" if timed else ""
        typer.echo(f"{timed} of {laps} laps{pace}; {result.crashes} crashes, {result.stalls} stalls")
