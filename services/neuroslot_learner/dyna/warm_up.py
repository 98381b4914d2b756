"""Compiles the learner's kernels before they are needed."""

from __future__ import annotations

import functools

import numpy as np

from neuroslot.lane import LaneMap
from neuroslot.policies.dyna import DynaPolicy
from neuroslot.records import TICK_S, TRANSITION
from neuroslot_learner.dyna.layout import Layout
from neuroslot_learner.dyna.model import Model
from neuroslot_learner.dyna.rehearsal import rehearse


@functools.cache
def compile_kernels() -> None:
    """A round on a second of made-up driving. It takes several seconds the first time, and a tenth of one after."""
    angles, rng = np.linspace(0, 2 * np.pi, 16, endpoint=False), np.random.default_rng(0)
    layout = Layout(LaneMap("circle", np.column_stack([np.cos(angles), np.sin(angles)])))
    rows = np.zeros(15, TRANSITION)
    rows["step"], rows["throttle"], rows["speed"], rows["next_speed"] = np.arange(len(rows)), 0.2, 0.15, 0.15
    rows["position"], rows["next_position"] = rows["step"] * 0.15 * TICK_S, (rows["step"] + 1) * 0.15 * TICK_S
    model = Model(layout, rng)
    model.logbook.add(rows, lambda driver: 0.0)
    if knowledge := model.fit():
        course = knowledge.course(knowledge.belief.grip(0.5), 0.3)
        rehearse(DynaPolicy(knowledge.plan(course, rng)[0]), knowledge.car, course)
