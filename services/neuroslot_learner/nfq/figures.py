"""The paper's two figures, drawn on the lane."""

from __future__ import annotations

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from neuroslot.lane import LaneMap
from neuroslot.nps import failure_density
from neuroslot.records import Transitions
from neuroslot.report import new_axes, paint_lane
from neuroslot_learner.nfq.settings import TaskSettings

LONGEST_BAR_LAPS = 0.022


def actions_on_lane(lane: LaneMap, steps: Transitions) -> Figure:
    """A bar across the lane for each step, as long as its power, and a circle where it brakes."""
    throttle, points = steps["throttle"], lane.point(steps["position"])
    ahead = lane.point(steps["position"] + 0.005) - lane.point(steps["position"] - 0.005)
    half_bars = ahead[:, ::-1] * (1, -1) * (LONGEST_BAR_LAPS / 0.01 / 2) * throttle[:, None]
    bars = LineCollection(list(np.stack([points - half_bars, points + half_bars], axis=1)), linewidth=3, clim=(0, 1))
    bars.set_array(throttle)
    figure, axes = new_axes(height=4.8)
    paint_lane(axes, lane, np.full(100, np.nan))  # With no values, the bare lane.
    axes.add_collection(bars)
    axes.plot(*points[throttle == 0].T, "o", color="crimson", markerfacecolor="white", markeredgewidth=2)
    figure.colorbar(bars, label="throttle", shrink=0.7)
    return figure


def density_on_lane(lane: LaneMap | None, transitions: Transitions, settings: TaskSettings) -> Figure:
    """The NPS density and the crashes behind it; without a lane, along a straight axis."""
    crashes = transitions["position"][transitions["crashed"]]
    density = failure_density(crashes, settings.nps_bins, settings.nps_sigma, settings.nps_window) * settings.nps_bins
    label = "NPS density (1 is uniform)"
    figure, axes = new_axes(height=4.8 if lane else 3.0)
    if lane:
        figure.colorbar(paint_lane(axes, lane, density, "YlOrRd"), label=label, shrink=0.7)
        axes.plot(*lane.point(crashes).T, "x", color="black", markersize=4)
    else:
        axes.stairs(density, np.linspace(0, 1, len(density) + 1), fill=True, color="orange")
        axes.plot(crashes, np.zeros_like(crashes), "x", color="black", clip_on=False)
        axes.set(xlabel="position (laps)", ylabel=label, xlim=(0, 1))
    return figure
