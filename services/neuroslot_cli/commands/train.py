from __future__ import annotations

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from neuroslot.environment import DEFAULT_ENV, make_env
from neuroslot.errors import NeuroslotError
from neuroslot.training import Run, Training
from neuroslot_cli.flags import with_settings
from neuroslot_cli.offline_settings import OfflineSettings
from neuroslot_cli.progress import progress_bar
from neuroslot_learner.methods import MethodSettings, build_method


class TrainSettings(MethodSettings):
    env: str = DEFAULT_ENV
    """A Gymnasium id, as module:Name-v0."""
    minutes: float = Field(5.0, ge=0.01, le=1440)
    """Driving time, trials included."""


@with_settings
def command(
    settings: TrainSettings,
    offline: OfflineSettings,
    out: Annotated[Path, typer.Option(help="The folder for policy.safetensors, steps.csv and report.html.")],
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="LOG|redis", help="Learn offline, from a log or from what is stored."),
    ] = None,
) -> None:
    if source is not None:
        from neuroslot_cli.offline import train_offline

        screens_on_env = offline.screen == "env" or "env" in settings.model_fields_set
        train_offline(source, settings, offline, settings.env if screens_on_env else None, out)
    elif offline.model_fields_set & {"iterations", "candidates", "screen"}:
        raise NeuroslotError("--iterations, --candidates and --screen go with --from; otherwise give --minutes")
    else:
        _train_on_environment(settings, out)


def _train_on_environment(settings: TrainSettings, out: Path) -> None:
    from neuroslot.logs import write_steps
    from neuroslot_learner.training_report import summary, training_report

    with closing(make_env(settings.env)) as env, progress_bar("training", settings.minutes * 60) as show:
        out.mkdir(parents=True, exist_ok=True)
        training = Training(env, partial(build_method, settings), settings.seed)
        try:
            training.drive_until(settings.minutes, lambda run: show(run.time_s, _standing(run)))
        finally:  # Ctrl-C keeps what has been learnt.
            if (run := training.run).policies:
                run.best.save(out / "policy.safetensors")
                write_steps(out / "steps.csv", run.transitions, run.lane.track_id)
                training_report(run, settings.env, settings.model_dump(mode="json")).save(out / "report.html")
    typer.echo(f"{summary(run)}\nWrote policy.safetensors, steps.csv and report.html to {out}")


def _standing(run: Run) -> str:
    last_lap = f"last lap {run.laps[-1][1].time_s:.2f} s" if run.laps else "no lap yet"
    return f"{last_lap}, {len(run.crashes)} crashes"
