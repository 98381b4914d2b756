from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from neuroslot.environment import DEFAULT_ENV
from neuroslot_cli.flags import EnvId, with_settings
from neuroslot_cli.progress import progress_bar
from neuroslot_learner.nfq.settings import ReproduceSettings


@with_settings
def command(
    settings: ReproduceSettings,
    out: Annotated[Path, typer.Option(help="The folder for report.html and a CSV file for each table.")],
    env: EnvId = DEFAULT_ENV,
) -> None:
    from rich.console import Console
    from rich.table import Table

    from neuroslot_learner.nfq.paper import experiments, report, tables

    out.mkdir(parents=True, exist_ok=True)
    with progress_bar("reproducing", 1.0) as show:
        results = experiments.reproduce(env, settings, show)
    found = tables.tables(results)
    for name, rows in found.items():
        tables.write_csv(out / f"{name}.csv", rows)
    report.paper_report(results, found).save(out / "report.html")

    header, cells = report.readable(found["table2"])
    table = Table(*header[:5], box=None)
    for row in cells:
        table.add_row(*row[:5])
    Console().print(table)
    for claim, verdict in report.findings(found):
        typer.echo(f"{claim}: {verdict}")
    typer.echo(f"{report.best_crash_share(found['crash_share'])}\nWrote report.html and the tables to {out}")
