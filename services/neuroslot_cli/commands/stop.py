from __future__ import annotations

import typer

from neuroslot.errors import NeuroslotError
from neuroslot.settings import Keys, StackSettings
from neuroslot_cli.flags import with_settings
from neuroslot_controller.client import stop_controller


@with_settings
def command(settings: StackSettings) -> None:
    """Cut the car's power now, and end the run. It needs neither the registry nor Redis."""
    if stop_controller(settings.controller_address, _keys(settings)):
        typer.echo("Power is off.")
        return
    _stop_for_later(settings)
    raise NeuroslotError(
        f"no controller answers at {settings.controller_address}. If it is down, its box has cut power by itself; "
        "if the car still moves, switch off the track and name the right stack with --data or --controller-address"
    )


def _keys(settings: StackSettings) -> Keys:
    """On loopback a stop needs no token, so one that cannot be read must not stand in its way."""
    try:
        return settings.link_keys()
    except (OSError, NeuroslotError):
        return Keys("", settings.tls_files)


def _stop_for_later(settings: StackSettings) -> None:
    """See to it that a controller that comes back does not go on with the run."""
    from contextlib import suppress

    from neuroslot.registry_client import RegistryClient
    from neuroslot_controller.memory import Memory

    if (memory := Memory(settings.data)).folder.exists():
        memory.stop_run()
        with suppress(NeuroslotError):
            RegistryClient(settings).request("POST", "/run/stop")
