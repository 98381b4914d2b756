"""Lap times and crashes of the default learner, beside the paper's NFQ, constant throttle and SAC."""

from __future__ import annotations

import importlib.util
import statistics
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from pydantic import Field

from neuroslot.cluster import ClusterSettings, workers
from neuroslot.environment import DEFAULT_ENV, make_env
from neuroslot.errors import NeuroslotError
from neuroslot_cli.flags import with_settings
from neuroslot_learner.dyna.settings import DynaSettings

if TYPE_CHECKING:
    from neuroslot_cli.bench.learners import Result, Score

COLUMNS = "{:<12} {:>7} {:>18} {:>24} {:>18} {:>9}"


class BenchSettings(DynaSettings, ClusterSettings):
    env: str = DEFAULT_ENV
    """A Gymnasium id, as module:Name-v0."""
    minutes: tuple[Annotated[float, Field(gt=0, le=600)], ...] = Field((2.0, 5.0), min_length=1)
    """After how much driving the saved policy is timed."""
    laps: int = Field(500, ge=1, le=100_000)
    """How many further laps it is timed over."""
    seeds: int = Field(5, ge=1, le=1000)
    """Runs of each learner, from seed 0."""
    learners: tuple[Literal["dyna-nfq", "nfq", "constant", "sac"], ...] = Field(
        ("dyna-nfq", "nfq", "constant", "sac"), min_length=1
    )
    """Whom to compare. SAC takes about a minute of CPU for each five of driving."""
    rigs: int = Field(0, ge=0, le=10_000)
    """Instead of --env: this many random rigs, one run on each, with laps relative to each rig's physical limit."""
    first_rig: int = Field(1000, ge=0)
    """The first random rig's seed."""
    plot: Path | None = None
    """Draw the learning curves into this .png file."""
    processes: int | None = Field(None, ge=1, le=1024)
    """Runs at a time on this machine. Left out, one for each core."""


@with_settings
def command(settings: BenchSettings) -> None:
    """Compare lap times and crashes with the paper's NFQ, constant throttle and Stable-Baselines3 SAC."""
    if "sac" in settings.learners and not importlib.util.find_spec("stable_baselines3"):
        raise NeuroslotError("SAC needs stable-baselines3; install neuroslot[bench], or leave sac out of --learners")
    if settings.plot and (settings.rigs or settings.plot.suffix != ".png" or not settings.plot.parent.is_dir()):
        raise NeuroslotError("--plot needs a .png file in a folder that exists, and one --env in place of --rigs")
    from neuroslot_cli.bench.learners import Terms, run_on_env, run_on_random_rig
    from neuroslot_cli.bench.learning_curves import draw_curves

    terms = Terms(tuple(sorted(set(settings.minutes))), settings.laps, settings.daring)
    job: Callable[..., Result]
    if settings.rigs:
        job, seeds = run_on_random_rig, range(settings.first_rig, settings.first_rig + settings.rigs)
    else:
        make_env(settings.env).close()
        job, seeds = partial(run_on_env, settings.env), range(settings.seeds)
    runs = [(name, seed, terms) for name in dict.fromkeys(settings.learners) for seed in seeds]
    results: dict[str, list[Result]] = {}
    with workers(settings.ray_address, settings.processes) as run:
        for (name, _, _), result in zip(runs, run(job, runs), strict=True):
            results.setdefault(name, []).append(result)
            last = result.scores[-1]
            crashes = f"{last.crashes_learning} + {last.crashes_after:.0f} crashes"
            typer.echo(f"{name}, {result.setting}: {last.mean_lap_s:.3f}, {crashes}", err=True)

    where = f"{settings.rigs} random rigs" if settings.rigs else f"{settings.seeds} seeds on {settings.env}"
    typer.echo(f"Median (best to worst) of {where}")
    lap = "lap / limit" if settings.rigs else "mean lap, s"
    typer.echo(COLUMNS.format("learner", "after", "crashes learning", lap, f"crashes in {terms.laps}", "round, s"))
    for learner, own in results.items():
        for index, minutes in enumerate(terms.minutes):
            typer.echo(_row(learner, minutes, [result.scores[index] for result in own]))
    if settings.plot:
        draw_curves(results, terms.minutes[-1], settings.plot)


def _row(name: str, minutes: float, scores: Sequence[Score]) -> str:
    rounds_s = [round_s for score in scores for round_s in score.rounds_s]
    return COLUMNS.format(
        name,
        f"{minutes:g} min",
        _spread((score.crashes_learning for score in scores), "g"),
        _spread((score.mean_lap_s for score in scores), ".3f"),
        _spread((round(score.crashes_after) for score in scores), "g"),
        f"{statistics.median(rounds_s):.2f}" if rounds_s else "",
    )


def _spread(values: Iterable[float], style: str) -> str:
    ordered = sorted(values)
    text = f"{statistics.median(ordered):{style}} ({ordered[0]:{style}} to {ordered[-1]:{style}})"
    return text.replace("inf", "none")
