from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import psutil
import typer

from neuroslot.errors import NeuroslotError
from neuroslot.files import write_atomically
from neuroslot.locks import sole_use
from neuroslot.policies.carracing_sight import Singles
from neuroslot.policies.file import PolicyFile
from neuroslot.service import begin_service, serve_metrics
from neuroslot.settings import flag_name
from neuroslot_carracing.exploration import Exploration
from neuroslot_carracing.recipes import Recipe
from neuroslot_carracing.run_record import (
    CHECKPOINT_FILE,
    POLICY_FILE,
    RECORD_FILE,
    REPORT_FILE,
    RunRecord,
    read_checkpoint,
)
from neuroslot_carracing.settings import CarRacingSettings
from neuroslot_cli.carracing.stack import started_stack
from neuroslot_cli.flags import load_settings, with_settings
from neuroslot_cli.progress import progress_bar

REPORT_SEED = 9999
MOST_LEARNER_THREADS = 8


@with_settings
def command(
    settings: CarRacingSettings,
    recipe: Recipe,
    out: Annotated[Path, typer.Option(help="The folder for policy.safetensors, report.html and the checkpoint.")],
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out, by its own recipe.")] = False,
) -> None:
    """Train a policy from pixels. Ctrl-C keeps what has been learnt, and --resume goes on from there."""
    began_s = time.monotonic() - (time.time() - psutil.Process().create_time())
    stopping = begin_service("carracing")
    logging.getLogger().setLevel(logging.WARNING)
    with sole_use(out / ".lock", 0, f"another run is using {out}; wait for it, or give another --out"):
        record, state = _stopped_run(settings, recipe, out) if resume else (_new_run(settings, recipe, out), {})
        with progress_bar("training", record.budget_s) as show:

            def on_progress(waiting_for: str) -> None:
                show(record.time_s, f"waiting for {waiting_for}" if waiting_for else _standing(record))

            if record.recipe["learner"] == "dqn":
                _train(settings, record, state, out, began_s, stopping, on_progress)
            else:
                from neuroslot_carracing.baselines import train_baseline

                train_baseline(record, out, began_s, stopping, on_progress)
        _report(record, out)


def _new_run(settings: CarRacingSettings, recipe: Recipe, out: Path) -> RunRecord:
    if recipe.learner != "dqn" and (settings.join or settings.actors > 1):
        raise NeuroslotError("Stable-Baselines3 runs in one process, so leave out --join and --actors")
    if (out / CHECKPOINT_FILE).exists() and not read_checkpoint(out)[0].finished:
        raise NeuroslotError(f"{out} holds a run that was stopped; go on with --resume, or give another --out")
    for name in (CHECKPOINT_FILE, RECORD_FILE):
        (out / name).unlink(missing_ok=True)
    exploration = Exploration(epsilon=recipe.epsilon)
    return RunRecord(recipe=recipe.model_dump(), seed=settings.seed, minutes=settings.minutes, exploration=exploration)


def _stopped_run(settings: CarRacingSettings, recipe: Recipe, out: Path) -> tuple[RunRecord, dict[str, Singles]]:
    record, state = read_checkpoint(out)
    kept = load_settings(Recipe, record.recipe).model_dump() | {"seed": record.seed}
    for part in (recipe, settings):
        for name in sorted(part.model_fields_set & kept.keys()):
            if getattr(part, name) != kept[name]:
                flag = flag_name(name)
                raise NeuroslotError(f"the run in {out} has {flag} {kept[name]}; repeat all its flags, or give none")
    if "minutes" in settings.model_fields_set:
        record.minutes = settings.minutes
    if record.time_s >= record.budget_s:
        raise NeuroslotError(f"the run in {out} has had its {record.minutes:g} minutes; give more with --minutes")
    record.finished = False
    return record, state


def _train(
    settings: CarRacingSettings,
    record: RunRecord,
    state: dict[str, Singles],
    out: Path,
    began_s: float,
    stopping: threading.Event,
    on_progress: Callable[[str], None],
) -> None:
    if settings.metrics_port:
        serve_metrics(settings.host, settings.metrics_port)
    new_tracks = {"seed": (record.seed + record.decisions) % 2**32}  # for a run that is resumed, too
    with started_stack(settings.model_copy(update=new_tracks), Recipe(**record.recipe), out) as stack:
        from joblib import cpu_count

        from neuroslot_carracing.dqn import prepare_process
        from neuroslot_carracing.learner import Learner

        prepare_process(min(max(cpu_count() - settings.actors, 1), MOST_LEARNER_THREADS))
        learner = Learner(stack.settings, record, state, out, began_s)
        stack.enrol(stopping)

        def look_after(waiting_for: str) -> None:
            stack.look_after()
            on_progress(waiting_for)

        learner.run(stopping, look_after)


def _standing(record: RunRecord) -> str:
    validated = f", validation {record.marks[-1].score:.1f}" if record.marks else ""
    return f"{record.frames / 1e6:.2f} M frames{validated}"


def _report(record: RunRecord, out: Path) -> None:
    from neuroslot_carracing.evaluation import drive
    from neuroslot_carracing.report import summary, training_report

    write_atomically(out / RECORD_FILE, record.model_dump_json(indent=1).encode())
    episode = drive(PolicyFile.read(out / POLICY_FILE), REPORT_SEED, filmed=True)
    training_report(record, episode).save(out / REPORT_FILE)
    typer.echo(f"{summary(record, episode)}\nWrote {POLICY_FILE} and {REPORT_FILE} to {out}")
    if not record.finished and record.recipe["learner"] == "dqn":
        typer.echo("Stopped early. The same command with --resume goes on.")
