from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer

from neuroslot.files import write_atomically
from neuroslot.policies.carracing import read_design
from neuroslot.policies.file import PolicyFile
from neuroslot_carracing import SHIPPED_POLICY
from neuroslot_carracing.settings import FIRST_SEED


def command(
    policy: Annotated[Path | None, typer.Argument(help="A .safetensors file. Left out, the shipped policy.")] = None,
    tracks: Annotated[int, typer.Option(min=1, max=100_000, help="Each takes a few seconds of one core.")] = 5,
    seed: Annotated[int, typer.Option(min=0, help="The first track's; the others follow it.")] = FIRST_SEED,
    gif: Annotated[Path | None, typer.Option(help="Save the first lap to this file.")] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Show the laps in a window, in real time.")] = False,
    jobs: Annotated[int | None, typer.Option(min=1, help="Processes. Left out, one for each core.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score a policy on the unmodified CarRacing-v3. No seed gives a track that training or validation has used."""
    if watch and gif:
        raise typer.BadParameter("give either --watch or --gif")
    file = PolicyFile.read(policy or SHIPPED_POLICY)
    read_design(file)

    from neuroslot_carracing.evaluation import drive, drive_all, figures

    seeds, episodes = range(seed, seed + tracks), []
    driven = (drive(file, one, watched=True) for one in seeds) if watch else drive_all(file, seeds, jobs, bool(gif))
    for episode in driven:
        episodes.append(episode)
        if gif and episode.gif:
            write_atomically(gif, episode.gif)
        ending = f"a lap in {episode.frames / 50:.2f} s" if episode.lapped else "no full lap"
        typer.echo(f"track {episode.seed}: {episode.score:.1f}, {ending}", err=as_json)
    result = figures(episodes)
    if as_json:
        typer.echo(json.dumps(result | {"scores": [episode.score for episode in episodes]}))
    else:
        typer.echo("mean {mean:.1f} ± {sd:.1f} (sd), worst {worst:.1f}; {laps} of {tracks} laps".format(**result))
