from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from neuroslot.settings import StackSettings
from neuroslot_cli.flags import with_settings


@with_settings
def command(
    settings: StackSettings,
    file: Annotated[Path, typer.Argument(help="The zip file to write, or a folder to put a dated one in.")] = Path(),
) -> None:
    """Save policies, laps, transitions, the track and the leaderboard to one file. The stack may be running."""
    from neuroslot_registry.backup.create import back_up

    target = file / f"neuroslot-{datetime.now():%Y%m%d-%H%M%S}.zip" if file.is_dir() else file
    manifest = back_up(settings, target)
    typer.echo(f"Saved {manifest} to {target} ({target.stat().st_size / 1e6:.1f} MB).")
