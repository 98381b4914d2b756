"""A run's report."""

from __future__ import annotations

import numpy as np

from neuroslot.report import Report, new_axes
from neuroslot_carracing.evaluation import Episode
from neuroslot_carracing.run_record import SOLVED_SCORE, RunRecord


def summary(record: RunRecord, episode: Episode) -> str:
    pace = f"{record.frames:,} frames in {record.time_s:.0f} s, {record.frames / record.time_s:,.0f} a second."
    solved = f" Validation first passed {SOLVED_SCORE:.0f} after {record.solved_s:.0f} s." if record.solved_s else ""
    kept = f" The policy of {record.best.time_s:.0f} s validated best, and was kept." if record.best else ""
    return f"{pace}{solved}{kept} On one new track of CarRacing-v3 it scores {episode.score:.1f}."


def training_report(record: RunRecord, episode: Episode) -> Report:
    report = Report(f"CarRacing: {record.recipe['recipe']}, seed {record.seed}")
    report.paragraph(f"{summary(record, episode)} The command neuroslot carracing evaluate scores it on more.")
    ending = "a full lap" if episode.lapped else "an unfinished lap"
    report.picture(episode.gif, "gif", f"The unmodified CarRacing-v3, seed {episode.seed}: {ending}, in real time.")
    if record.marks:
        report.heading("Learning")
        _add_curves(report, record)
    report.heading("The run")
    totals = {
        "decisions": f"{record.decisions:,}",
        "learner": f"{record.hardware}; {record.cpu_s:.0f} s of CPU",
        "ended": "on time" if record.finished else "stopped early",
    }
    report.table(["", ""], [*totals.items(), *record.recipe.items()])
    return report


def _add_curves(report: Report, record: RunRecord) -> None:
    rows = [(mark.time_s / 60, mark.score, mark.practice_score, mark.epsilon) for mark in record.marks]
    minutes, validated, practised, epsilon = np.array(rows, np.float64).T
    figure, axes = new_axes()
    axes.plot(minutes, validated, marker=".", label="validation tracks, greedy")
    axes.plot(minutes[np.isfinite(practised)], practised[np.isfinite(practised)], label="practice, exploring")
    axes.plot(minutes, 1000 * epsilon, color="#999", linestyle=":", label="ε × 1000")
    axes.axhline(SOLVED_SCORE, color="#ccc", linewidth=1, zorder=0)
    axes.set(xlabel="minutes", ylabel="score")
    axes.legend(frameon=False)
    report.figure(figure, "On the fast simulator. These scores choose the policy, so they are no test of it.")
    if np.sum(solved := validated > SOLVED_SCORE) > 1:
        figure, axes = new_axes(height=2.8)
        axes.plot(minutes[solved], validated[solved], marker=".")
        axes.plot(minutes[validated.argmax()], validated.max(), "o", color="#c33", label="kept")
        axes.set(xlabel="minutes", ylabel="score")
        axes.legend(frameon=False, loc="lower right")
        report.figure(figure, f"The validations above {SOLVED_SCORE:.0f}.")
