from __future__ import annotations

import typer

from neuroslot.errors import NeuroslotError
from neuroslot.settings import Keys, StackSettings
from neuroslot_cli.flags import with_settings
from neuroslot_cli.stack.directory import running_stacks
from neuroslot_controller.client import stop_controller


@with_settings
def command(settings: StackSettings) -> None:
    """Cut the car's power now, and end the run. It needs neither the registry nor Redis.

    Unless a data folder or a controller is named, it stops every stack that this user has up.
    """
    named = "data" in settings.model_fields_set or settings.was_named("controller_address")
    stacks = [settings] if named else [StackSettings(data=data) for data in running_stacks()]
    silent = [stack for stack in stacks or [settings] if not stop_controller(stack.controller_address, _keys(stack))]
    for stack in silent:
        _stop_for_later(stack)
    if silent:
        raise NeuroslotError(
            f"no controller answers at {', '.join(stack.controller_address for stack in silent)}. If it is down, its"
            " box has cut power by itself; if the car still moves, switch off the track and name the right stack with"
            " --data or --controller-address"
        )
    typer.echo("Power is off.")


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
