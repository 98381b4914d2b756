from __future__ import annotations

from typing import Annotated

import typer

from neuroslot_cli.doctor.finding import Verdict
from neuroslot_cli.doctor.settings import DoctorSettings
from neuroslot_cli.flags import with_settings

_COLOURS = {Verdict.OK: "green", Verdict.SKIP: None, Verdict.WARN: "yellow", Verdict.FAIL: "red"}


# These two are not settings, so that no variable left in the environment can write to a box or move a car.
@with_settings
def command(
    settings: DoctorSettings,
    fix: Annotated[bool, typer.Option("--fix", help="Set a Pololu's watchdog, and make the secrets private.")] = False,
    delay: Annotated[bool, typer.Option("--delay", help="Measure throttle to picture. This moves the car.")] = False,
) -> None:
    """Check camera, box, permissions, disk, Redis, ports, services and containers. Exits with 1 if a check fails."""
    from neuroslot_cli.doctor.examination import examine

    failed = False
    for verdict, subject, text in examine(settings, fix, delay):
        typer.echo(f"{typer.style(f'{verdict:4}', fg=_COLOURS[verdict])}  {subject:11}  {text}")
        failed |= verdict is Verdict.FAIL
    raise typer.Exit(int(failed))
