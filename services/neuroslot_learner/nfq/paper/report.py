"""The report of `neuroslot reproduce`. Its findings are worked out from the tables, whichever way they fall."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.figure import Figure

from neuroslot.records import TICK_S
from neuroslot.report import Report, new_axes
from neuroslot_learner.nfq.figures import actions_on_lane, density_on_lane
from neuroslot_learner.nfq.paper.experiments import EVALUATION_LAPS, PAPER_MODE, Results
from neuroslot_learner.nfq.paper.intervals import Estimate, exceeds
from neuroslot_learner.nfq.paper.tables import Row

UNSETTLED = "not settled"
CLAIMS = (
    ("NPS succeeds more often than random sampling", "success_pct", "nps", "random"),
    ("NPS-neg succeeds more often than NPS", "success_pct", "nps-neg", "nps"),
    ("All the patterns succeed more often than NPS", "success_pct", "all", "nps"),
    ("NPS-neg laps slower than NPS", "mean_lap_s", "nps-neg", "nps"),
    ("Random sampling laps slower than NPS", "mean_lap_s", "random", "nps"),
    ("NPS laps slower than all the patterns", "mean_lap_s", "nps", "all"),
)
"""What the paper's Table 2 shows: in this column, the one sampling is higher than the other."""


def findings(tables: dict[str, list[Row]]) -> list[tuple[str, str]]:
    """Each of the paper's claims, and what came out. A difference whose interval holds 0 settles nothing."""
    table2 = {row["sampling"]: row for row in tables["table2"]}
    pocket_s, constant_s = tables["alternating"][0]["pocket_lap_s"], tables["baseline"][0]["mean_lap_s"]
    pairs = [("A constant 25 % laps slower than the pocket", "lap_s", constant_s, pocket_s)]
    pairs += [(claim, column, table2[high][column], table2[low][column]) for claim, column, high, low in CLAIMS]
    return [
        (claim, f"{_verdict(high, low)}: {_number(column, high.value)} against {_number(column, low.value)}")
        for claim, column, high, low in pairs
    ]


def paper_report(results: Results, tables: dict[str, list[Row]]) -> Report:
    report = Report(f"The Neuro Slot Car Racer, on {results.env_id}")
    report.paragraph(
        "The experiments of Kietzmann and Riedmiller (2009). They used a real track, so their lap times are a "
        "yardstick and not the same test. Brackets hold 95 % confidence intervals over runs; a dash stands for none."
    )
    report.table(("The paper's finding", "Here"), findings(tables))

    report.heading("Constant throttle")
    report.paragraph(f"The paper's throttle, and the fastest that drove {EVALUATION_LAPS} laps without failing.")
    _add_table(report, tables["baseline"])
    _add_alternating(report, results, tables["alternating"])

    report.heading("Offline mode")
    report.paragraph(
        f"Every run learns from the same {len(results.data):,} transitions of the alternating runs, "
        f"{results.data['crashed'].sum()} of them crashes. Policies are picked at random from a run's iterations. "
        f"One succeeds if it drives {results.settings.trial_laps} flying laps from a standing start without failing."
    )
    density = density_on_lane(results.lane, results.data, results.settings)
    report.figure(density, "The NPS density of that data. Crosses are crashes, and the arrow starts at position 0.")
    report.heading("Table 1: the best of 10 policies, by sample size")
    report.paragraph("The mean over groups of ten. Drawing every pattern is the same by either sampling.")
    _add_table(report, tables["table1"])
    report.heading("Table 2: success and lap time, by sampling")
    report.paragraph("The best lap is the best of all the policies screened, of which the paper had 50.")
    _add_table(report, tables["table2"])

    report.heading("Left open: the share of crash patterns")
    report.paragraph(best_crash_share(tables["crash_share"]))
    caption = "NPS-neg with a fixed share. Where none of ten policies finishes, the yield is the constant 25 %."
    report.figure(_crash_share_chart(tables["crash_share"]), caption)
    _add_table(report, tables["crash_share"])
    report.heading("Left open: what makes a place neuralgic")
    _add_table(report, tables["nps_variants"])
    report.heading("Settings")
    report.table(
        ("Setting", "Value"), results.settings.model_dump(mode="json", exclude={"jobs", "ray_address"}).items()
    )
    return report


def best_crash_share(rows: list[Row]) -> str:
    """By the chance that a policy laps, and by the lap time that screening ten of them yields."""
    if not any(row["success_pct"].value for row in rows):
        return "No share of crash patterns gave a policy that laps."
    surest = max(rows, key=lambda row: row["success_pct"].value)
    fastest = min(rows, key=lambda row: np.nan_to_num(row["yield_of_10_s"].value, nan=np.inf))

    def describe(best: Row, column: str) -> str:
        alike = [
            f"{row['crash_share_pct']:g}"
            for row in rows
            if row is not best and _verdict(row[column], best[column]) == UNSETTLED
        ]
        doubt = f"; the runs cannot tell it from {', '.join(alike)} %" if alike else ""
        return f"{best['crash_share_pct']:g} % ({_number(column, best[column].value)}{doubt})"

    return (
        f"The best share of crash patterns is {describe(surest, 'success_pct')} for success, "
        f"and {describe(fastest, 'yield_of_10_s')} for the lap time that screening ten policies yields."
    )


def _add_alternating(report: Report, results: Results, rows: list[Row]) -> None:
    report.heading("Alternating mode")
    report.paragraph(
        "The paper reached 4.45 s after 104 episodes and 4.37 s at best, in 45 minutes of training. Here each "
        f"run's pocket is timed afresh over {EVALUATION_LAPS} laps, and its crashes in those are added up. In online "
        "NPS, which the paper left open, the pocket drives to a neuralgic stretch and a new network drives only there."
    )
    _add_table(report, rows)
    report.figure(_pocket_chart(results), "The pocket's lap time in its trial, for each run.")
    timed = [(each.pocket.mean_lap_s, each.run) for each in results.alternating[PAPER_MODE] if each.pocket]
    if laps := [(lap_s, run) for lap_s, run in timed if lap_s]:
        lap_s, run = min(laps, key=lambda pair: pair[0])
        steps = run.transitions
        lap = steps[steps["driver"] == run.best_version][-round(lap_s / TICK_S) :]
        caption = f"One lap of the best pocket ({lap_s:.2f} s). Bars show power, and circles braking."
        report.figure(actions_on_lane(results.lane, lap), caption)


def _verdict(high: Estimate, low: Estimate) -> str:
    return "agrees" if exceeds(high, low) else "disagrees" if exceeds(low, high) else UNSETTLED


def _number(column: str, value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "–"
    return f"{value:.2f} s" if column.endswith("_s") else f"{value:.3g}" + " %" * column.endswith("_pct")


def _cell(column: str, cell: object) -> str:
    if not isinstance(cell, Estimate):
        return _number(column, float(cell) if isinstance(cell, int) and column.endswith("_pct") else cell)
    ends = "\xa0to\xa0".join(_number(column, end).split()[0] for end in (cell.low, cell.high))
    return _number(column, cell.value) + ("" if math.isnan(cell.low) else f" ({ends})")


def readable(rows: list[Row]) -> tuple[list[str], list[list[str]]]:
    """A table's header and cells, for people."""
    titles = [column.removesuffix("_s").removesuffix("_pct").replace("_", " ").capitalize() for column in rows[0]]
    return [title.replace("Nps", "NPS") for title in titles], [[_cell(*item) for item in row.items()] for row in rows]


def _add_table(report: Report, rows: list[Row]) -> None:
    report.table(*readable(rows))


def _pocket_chart(results: Results) -> Figure:
    figure, axes = new_axes()
    for place, (mode, runs) in enumerate(results.alternating.items()):
        for number, (run, _) in enumerate(runs):
            if pockets := [(form.version, min(form.lap_times_s)) for form in run.roster.champions if form.lap_times_s]:
                episodes, laps_s = zip(*pockets, (len(run.policies), pockets[-1][1]), strict=True)
                axes.step(episodes, laps_s, where="post", color=f"C{place}", alpha=0.7, label=None if number else mode)
    axes.plot([104], [4.45], "k*", markersize=11, label="the paper")
    if constant_s := next(iter(results.constants.values())).mean_lap_s:
        axes.axhline(constant_s, color="grey", linestyle="--", label="constant 25 %")
        axes.set_ylim(top=1.25 * constant_s, bottom=0.95 * axes.dataLim.ymin)
    axes.set(xlabel="episode", ylabel="lap time (s)")
    figure.legend(loc="outside upper right", ncols=5, frameon=False)
    return figure


def _crash_share_chart(rows: list[Row]) -> Figure:
    figure = Figure((8.5, 3.0), layout="constrained")
    shares = [row["crash_share_pct"] for row in rows]
    labels = {"success_pct": "success (%)", "mean_lap_s": "mean lap (s)", "yield_of_10_s": "yield of 10 (s)"}
    for axes, (column, label) in zip(figure.subplots(1, 3), labels.items(), strict=True):
        values, lows, highs = zip(*(row[column] for row in rows), strict=True)
        axes.fill_between(shares, lows, highs, alpha=0.2)
        axes.plot(shares, values, "o-")
        axes.set(xlim=(0.8 * shares[0], 1.25 * shares[-1]), xscale="log", xlabel="crash patterns (%)", ylabel=label)
        axes.set_xticks(shares, [f"{share:g}" for share in shares])
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    return figure
