"""The report of one training run."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from neuroslot.nps import position_bins
from neuroslot.report import Report, new_axes, paint_lane
from neuroslot.roster import ChangeKind
from neuroslot.training import Run

STRETCHES = 70
LISTED_VERDICTS = 200


def summary(run: Run) -> str:
    driven = f"{run.time_s / 60:.1f} min of driving, {len(run.laps)} laps, {len(run.crashes)} crashes."
    if run.roster.champion is None:
        return f"{driven} No policy earned promotion, so the newest, version {run.best_version}, is saved unproven."
    times_s = run.roster.champions[-1].lap_times_s
    return f"{driven} The champion, version {run.best_version}, lapped in {np.mean(times_s):.2f} s."


def training_report(run: Run, env_id: str, settings: Mapping[str, object]) -> Report:
    report = Report(f"Training on {env_id}")
    report.paragraph(summary(run))
    report.figure(_lap_chart(run), "Every flying lap and every crash, from the first step.")
    report.figure(_throttle_map(run), f"The mean throttle of version {run.best_version}, and all crashes of the run.")
    verdicts = [(at_s, change) for at_s, change in run.changes if change.kind is not ChangeKind.ENTERED]
    report.heading("Verdicts" if len(verdicts) <= LISTED_VERDICTS else f"The last {LISTED_VERDICTS} verdicts")
    rows = ((f"{at_s:.0f} s", c.version, c.kind.replace("_", " "), c.reason) for at_s, c in verdicts[-LISTED_VERDICTS:])
    report.table(("After", "Version", "Verdict", "Reason"), rows)
    report.heading("Settings")
    report.table(("Setting", "Value"), settings.items())
    return report


def _lap_chart(run: Run) -> Figure:
    figure, axes = new_axes()
    axes.plot([at_s / 60 for at_s, _ in run.laps], [lap.time_s for _, lap in run.laps], ".", label="lap")
    crashes = [at_s / 60 for at_s, _ in run.crashes]
    axes.plot(crashes, [0.97] * len(crashes), "x", color="crimson", transform=axes.get_xaxis_transform(), label="crash")
    axes.set(xlabel="minutes of driving", ylabel="lap time (s)", xlim=(0, run.time_s / 60))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure


def _throttle_map(run: Run) -> Figure:
    steps = run.transitions
    steps = steps[steps["driver"] == run.best_version]
    stretch = position_bins(steps["position"], STRETCHES)
    visits = np.bincount(stretch, minlength=STRETCHES)
    throttle = np.bincount(stretch, steps["throttle"], STRETCHES) / np.where(visits, visits, np.nan)
    figure, axes = new_axes(height=4.5)
    painted = paint_lane(axes, run.lane, throttle)
    painted.set_clim(0, 1)
    axes.plot(*run.lane.point([crash.position for _, crash in run.crashes]).T, "x", color="crimson", ms=11, mew=2.5)
    figure.colorbar(painted, label="throttle", shrink=0.7)
    return figure
