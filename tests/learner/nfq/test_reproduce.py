import csv

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

from neuroslot_cli.main import app
from neuroslot_learner.nfq.paper import intervals
from neuroslot_learner.nfq.paper.experiments import Plan
from neuroslot_learner.nfq.paper.intervals import Estimate
from neuroslot_learner.nfq.paper.report import best_crash_share, findings

SMALL = ["--runs=2", "--iterations=8", "--policies=3", "--transitions=1200", "--epochs=60"]


def reproduce(out, *flags):
    CliRunner().invoke(app, ["reproduce", *SMALL, "--out", str(out), *flags], catch_exceptions=False)
    return {path.stem: list(csv.DictReader(path.read_text().splitlines())) for path in out.glob("*.csv")}


def test_it_writes_every_table_and_a_report_that_needs_no_other_file(tmp_path):
    tables = reproduce(tmp_path, "--jobs=1")
    assert list(tables["table2"][0])[:5] == ["sampling", "samples", "success_pct", "mean_lap_s", "best_lap_s"]
    rows = [(row["sampling"], row["samples"], row["policies"]) for row in tables["table2"]]
    assert rows == [("all", "1200", "6"), ("random", "200", "6"), ("nps", "200", "6"), ("nps-neg", "200", "6")]
    assert float(tables["baseline"][0]["mean_lap_s"]) == pytest.approx(6.10, abs=0.1)
    lengths = {name: len(tables[name]) for name in ("table1", "alternating", "crash_share", "nps_variants")}
    assert lengths == {"table1": 8, "alternating": 3, "crash_share": 6, "nps_variants": 4}
    report = (tmp_path / "report.html").read_text()
    assert report.count("src=") == report.count('src="data:image/png') >= 3


@pytest.mark.long
def test_a_seed_gives_the_same_tables_with_any_number_of_jobs(tmp_path):
    alone = reproduce(tmp_path / "alone", "--jobs=1")
    assert (
        reproduce(tmp_path / "parallel", "--jobs=2") == alone != reproduce(tmp_path / "other", "--jobs=1", "--seed=1")
    )


def test_the_default_sizes_are_the_papers():
    plan = Plan(30_000)
    assert [design.samples for design in plan.table1] == [5000, 15_000, 22_500, 30_000] * 2
    assert [design.samples for design in plan.table2] == [30_000, 5000, 5000, 5000]


def test_one_value_a_run_gives_students_interval():
    values = [4.9, 5.3, 5.1, 5.6]
    expected = stats.t.interval(0.95, 3, np.mean(values), stats.sem(values))
    assert intervals.mean([*values, np.nan]) == pytest.approx((np.mean(values), *expected))
    assert np.isnan(intervals.mean([[np.nan], [np.nan]])).all()


@pytest.mark.parametrize("truth", [0.05, 0.5])
def test_intervals_cover_the_truth_when_the_policies_of_a_run_resemble_each_other(truth):
    rng = np.random.default_rng(0)
    shares = [
        intervals.percentage(rng.random((10, 30)) < rng.beta(9 * truth, 9 - 9 * truth, (10, 1))) for _ in range(400)
    ]
    laps = [intervals.mean(rng.normal(rng.normal(5, 0.2, (10, 1)), 0.3, (10, 30))) for _ in range(400)]
    assert 0.9 < np.mean([low <= 100 * truth <= high for _, low, high in shares]) < 0.995
    assert 0.9 < np.mean([low <= 5 <= high for _, low, high in laps]) < 0.99


def test_findings_go_against_the_paper_when_the_figures_do():
    def about(value):
        return Estimate(value, value - 0.5, value + 0.5)

    success = {"all": 50.0, "random": 30.0, "nps": 10.0, "nps-neg": 10.5}
    table2 = [{"sampling": name, "success_pct": about(pct), "mean_lap_s": Estimate()} for name, pct in success.items()]
    tables = {"table2": table2, "alternating": [{"pocket_lap_s": about(4.0)}], "baseline": [{"mean_lap_s": about(6.0)}]}
    verdicts = [verdict.split(":")[0] for _, verdict in findings(tables)]
    assert verdicts == ["agrees", "disagrees", "not settled", "agrees", *["not settled"] * 3]

    sweep = [
        {"crash_share_pct": share, "success_pct": about(pct), "yield_of_10_s": about(lap_s)}
        for share, pct, lap_s in [(1, 20.0, 7.0), (2, 40.0, 5.0), (4, 60.0, 5.5)]
    ]
    assert "4 % (60 %) for success, and 2 % (5.00 s; the runs cannot tell it from 4 %)" in best_crash_share(sweep)
