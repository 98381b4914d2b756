"""Draws every lap and crash of the runs that `bench learning` made."""

from __future__ import annotations

import math
import statistics
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from neuroslot_cli.bench.learners import Result

STYLES = {
    "dyna-nfq": ("dyna-nfq", "#0b62d6"),
    "nfq": ("the paper's NFQ", "#e08a00"),
    "sac": ("SAC", "#a04bb5"),
    "constant": ("best constant throttle", "#666666"),
}


def draw_curves(results: dict[str, list[Result]], minutes: float, path: Path) -> None:
    figure = Figure((9, 3.4), layout="constrained")
    laps, crashes = figure.subplots(1, 2)
    for name, runs in results.items():
        label, colour = STYLES[name]
        if name == "constant":
            lap_s = statistics.median(run.scores[-1].mean_lap_s for run in runs)
            if math.isfinite(lap_s):
                laps.axhline(lap_s, color=colour, linestyle="--", linewidth=1)
                crashes.plot([], [], color=colour, linestyle="--", linewidth=1, label=label)
            continue
        for run in runs:
            laps.plot([at_s / 60 for at_s, _ in run.laps], [lap_s for _, lap_s in run.laps], ".", color=colour, ms=3)
            counts = np.arange(len(run.crashes_s) + 1)
            times = np.array([0.0, *run.crashes_s, 60 * minutes]) / 60
            crashes.step(times, [*counts, counts[-1]], where="post", color=colour, label=label * (run is runs[0]))
    fastest_s = min((lap_s for runs in results.values() for run in runs for _, lap_s in run.laps), default=1.0)
    laps.set(ylabel="lap time, s", ylim=(0.93 * fastest_s, 1.9 * fastest_s))
    crashes.set(ylabel="crashes so far")
    figure.legend(frameon=False, loc="outside upper center", ncols=len(results))
    for axes in (laps, crashes):
        axes.set(xlabel="minutes of driving", xlim=(0, minutes))
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
