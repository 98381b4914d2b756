import re

import pytest
import typer
from typer.testing import CliRunner

from neuroslot_cli.bench.learning import command


def bench(*flags):
    app = typer.Typer()
    app.command()(command)
    result = CliRunner().invoke(app, [*flags, "--processes", "1"], catch_exceptions=False)
    return {
        line.split()[0]: [float(n) for n in re.findall(r"([\d.]+) \(", line)] for line in result.stdout.splitlines()
    }


def test_the_table_compares_the_learners_and_the_curves_are_drawn(tmp_path):
    picture = tmp_path / "curves.png"
    terms = "--minutes", "0.7", "--laps", "10", "--seeds", "1"
    rows = bench(*terms, "--learners", "dyna-nfq,nfq,constant", "--plot", str(picture))
    assert rows["dyna-nfq"][0] < rows["nfq"][0]
    assert rows["dyna-nfq"][1] < rows["constant"][1] < 6.1
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.long
def test_sac_runs_on_a_random_rig_and_its_crashes_are_counted():
    rows = bench("--rigs", "1", "--minutes", "0.3", "--laps", "3", "--learners", "sac")
    assert rows["sac"][0] > 0
