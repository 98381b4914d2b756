from pathlib import Path
from typing import Annotated

import typer

from neuroslot.settings import StackSettings
from neuroslot_cli.flags import with_settings


@with_settings
def command(
    settings: StackSettings,
    file: Annotated[Path, typer.Argument(help="What `neuroslot backup` wrote.")],
    replace: Annotated[bool, typer.Option("--replace", help="Replace the data there, after backing it up.")] = False,
) -> None:
    """Bring back a backup. A running stack restarts its services for it. The car stays stopped."""
    from neuroslot_registry.backup.restore import restore

    manifest, replaced = restore(settings, file, replace)
    typer.echo(f"Restored {manifest} to {settings.data}. The run is stopped.")
    if replaced:
        typer.echo(f"What was there before is in {replaced}.")
