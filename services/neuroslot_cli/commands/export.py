from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

import typer

from neuroslot.logs import write_laps, write_steps
from neuroslot.logs.stored import StoredSettings, read_stored
from neuroslot_cli.flags import with_settings


class ExportSettings(StoredSettings):
    format: Literal["csv", "parquet"] = "csv"
    """The kind of file to write."""


@with_settings
def command(
    settings: ExportSettings, out: Annotated[Path, typer.Option(help="The folder for the steps and the laps.")]
) -> None:
    stored = read_stored(settings)
    steps, laps = (out / f"{name}.{settings.format}" for name in ("steps", "laps"))
    write_steps(steps, stored.transitions, stored.track_id)
    write_laps(laps, stored.laps)
    typer.echo(
        f"Wrote {len(stored.transitions)} transitions of track {stored.track_id} to {steps}, "
        f"and {len(stored.laps)} laps to {laps}"
    )
    if stored.other_tracks:
        typer.echo(f"Other tracks, for --track-id: {', '.join(stored.other_tracks)}")
