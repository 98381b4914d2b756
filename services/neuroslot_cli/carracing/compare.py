from __future__ import annotations

import csv
import io
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from neuroslot.errors import NeuroslotError
from neuroslot.files import write_atomically
from neuroslot.policies.file import PolicyFile
from neuroslot_carracing.recipes import Recipe
from neuroslot_carracing.run_record import POLICY_FILE, RECORD_FILE, RunRecord
from neuroslot_carracing.settings import FIRST_SEED
from neuroslot_cli.flags import load_settings
from neuroslot_cli.stack.invocation import invocation

COMPARED = "article,article-resnet,article-no-grass,double-dqn,sb3-dqn,sb3-ppo,default"


def command(
    out: Annotated[Path, typer.Option(help="The folder for table.csv, and a folder for each recipe's run.")],
    minutes: Annotated[float, typer.Option(min=0.05, max=10_080, help="Wall clock for each recipe.")] = 10.0,
    recipes: Annotated[str, typer.Option(metavar="A,B,...")] = COMPARED,
    tracks: Annotated[int, typer.Option(min=1, max=100_000, help="Of the unmodified CarRacing-v3.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="For training.")] = 0,
) -> None:
    """Train the recipes one after another, and score each. Runs that are finished in --out are not trained again."""
    from neuroslot_carracing.evaluation import drive_all, figures

    chosen = [load_settings(Recipe, {"recipe": name.strip()}) for name in recipes.split(",")]
    records = [_trained(recipe, minutes, seed, out / recipe.recipe) for recipe in chosen]
    table = csv.writer(text := io.StringIO())
    table.writerow(["recipe", "minutes", "learner_cpu_s", "frames_per_s", "tracks", "laps", "mean", "sd"])
    for recipe, record in zip(chosen, records, strict=True):
        file = PolicyFile.read(out / recipe.recipe / POLICY_FILE)
        result = figures(list(drive_all(file, range(FIRST_SEED, FIRST_SEED + tracks))))
        pace = round(record.cpu_s), round(record.frames / record.time_s)
        scores = round(result["mean"], 1), round(result["sd"], 1)
        table.writerow([recipe.recipe, minutes, *pace, tracks, result["laps"], *scores])
        typer.echo(f"{recipe.recipe:24} {scores[0]:6} ± {scores[1]:<6} {pace[1]:7,} frames a second")
        write_atomically(out / "table.csv", text.getvalue().encode())


def _trained(recipe: Recipe, minutes: float, seed: int, folder: Path) -> RunRecord:
    def finished() -> RunRecord | None:
        path = folder / RECORD_FILE
        record = RunRecord.model_validate_json(path.read_bytes()) if path.exists() else None
        same = record and (record.recipe, record.minutes, record.seed) == (recipe.model_dump(), minutes, seed)
        return record if record and same and record.finished else None

    if not finished():
        command = invocation("carracing", "train", recipe=recipe.recipe, minutes=minutes, seed=seed, out=folder)
        subprocess.run(command, stdout=sys.stderr)
    if record := finished():
        return record
    raise NeuroslotError(f"the run of {recipe.recipe} did not finish; delete {folder} and give this command again")
