from __future__ import annotations

from typing import Annotated

import typer

from neuroslot.service import begin_service
from neuroslot_carracing.recipes import Recipe
from neuroslot_carracing.settings import CarRacingSettings
from neuroslot_cli.flags import with_settings


@with_settings
def command(
    settings: CarRacingSettings,
    recipe: Recipe,
    number: Annotated[int, typer.Argument(min=0, help="Which of the run's actors this is, from 0.")],
) -> None:
    stopping = begin_service("actor")

    from neuroslot_carracing.actor import run_actor

    run_actor(settings, recipe, number, stopping)
