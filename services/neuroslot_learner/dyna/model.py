"""All that has been learned about one car on one track, and the policies that follow from it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from neuroslot.nps import neuralgic_density, position_bins
from neuroslot.policies.dyna_car import CURVATURE, GRIP, SLIDE_CAP, SLIP_BIAS, Car
from neuroslot.policies.file import PolicyFile, PolicyInfo
from neuroslot.records import TICK_S, Floats
from neuroslot_learner.dyna.layout import PLACES, Layout
from neuroslot_learner.dyna.logbook import Logbook, Run
from neuroslot_learner.dyna.motor import Motor
from neuroslot_learner.dyna.q_iteration import fit_values
from neuroslot_learner.dyna.tyres import Belief, Limits, Tyres

NPS_BIN_S = 0.08
NPS_SIGMA, NPS_WINDOW = 3.0, 10
CAUTION = 0.03
"""The share of grip and slide that one crash takes from the place where it happened."""
CAUTION_HALF_LIFE_S = 1200.0
ENTRY_MARGIN_S, EXIT_MARGIN_S = 0.012, 0.032
FEATURES = ("position", "speed", "slide")


class Knowledge(NamedTuple):
    """One round's fit."""

    layout: Layout
    car: Car
    base: Floats
    belief: Belief
    density: Floats
    """NPS's histogram of where things went wrong."""
    runs: list[Run]
    limits: Limits
    speed_error: float

    @property
    def lean_rad(self) -> float:
        """How much the car leans at the hardest load that it has held: all the warning that it gives."""
        return self.car.lean * self.limits.held_load

    @property
    def suddenness(self) -> float:
        """From 0 for a car whose slides build slowly enough to be caught, to 1 for a magnet car."""
        return min(max(1.25 - self.lean_rad / 0.07, 0.0), 1.0)

    def course(self, grips: Floats, slide_cap_rad: float) -> Floats:
        """The course with these grips for its stretches, and more care where NPS asks for it."""
        crashes = (self.density / self.density.min() - 1)[position_bins(PLACES, len(self.density))]
        course = self.base.copy()
        # A policy's timing is never exact, so every bend is taken to begin a little early and end a little late.
        curvature = course[:, CURVATURE]
        cells_per_s = float(np.sqrt(grips.mean() / self.layout.tightest)) * len(course)
        early, late = (round(margin_s * cells_per_s * self.suddenness) for margin_s in (ENTRY_MARGIN_S, EXIT_MARGIN_S))
        nearby = np.array([np.roll(curvature, shift) for shift in range(-early, late + 1)])
        course[:, CURVATURE] = np.take_along_axis(nearby, np.abs(nearby).argmax(axis=0, keepdims=True), axis=0)[0]
        course[:, GRIP] = grips[self.layout.stretch_of_cell] * (1 - CAUTION) ** crashes
        course[:, SLIDE_CAP] = slide_cap_rad * (1 - 3 * CAUTION) ** crashes
        return course

    def plan(self, course: Floats, rng: np.random.Generator) -> tuple[PolicyFile, float]:
        """The policy that is fastest if this course is true, and the error of its Q on real transitions."""
        values, error = fit_values(self.car, course, self.limits.highest_load, self.runs, self.density, rng)
        info = PolicyInfo(
            kind="dyna-nfq", track_id=self.layout.track_id, origin="", features=FEATURES, parameters=self.car._asdict()
        )
        return PolicyFile(info, {"course": course.astype(np.float32), "values": values}), error


class Model:
    def __init__(self, layout: Layout, rng: np.random.Generator) -> None:
        self._layout = layout
        self.logbook = Logbook()
        self._motor, self._tyres = Motor(layout, rng), Tyres(layout, rng)

    def fit(self) -> Knowledge | None:
        """None until the car has been through a bend."""
        logbook, motor, tyres = self.logbook, self._motor, self._tyres
        if not (recent := logbook.runs()):
            return None
        motor.find_tunnels(logbook.recent)
        speed_error = motor.fit(recent, tyres.parameters(), tyres.slip_bias)
        base = motor.course()
        base[:, SLIP_BIAS] = tyres.slip_bias
        runs = logbook.older_crashes() + recent
        tyres.passes.read(logbook.opening + runs, motor.car(tyres.parameters()), base)
        if (belief := tyres.fit(motor.car(tyres.parameters()))) is None:
            return None
        base[:, SLIP_BIAS] = tyres.slip_bias
        car = motor.car(tyres.parameters())
        runs = [run for run in runs if self._freshness(run) > 0.25]
        return Knowledge(self._layout, car, base, belief, self._density(), runs, tyres.limits(), speed_error)

    def _freshness(self, run: Run) -> float:
        return float(0.5 ** ((self.logbook.ticks - run.ticks[-1]) * TICK_S / CAUTION_HALF_LIFE_S))

    def _density(self) -> Floats:
        """Bins are slices of time, so that the window before a crash means the same on a long lap as on a short one."""
        speed = max(float(np.quantile(self.logbook.recent["speed"], 0.6)), self._layout.creep_speed)
        crashes = np.zeros(max(round(1 / (speed * NPS_BIN_S)), 2 * NPS_WINDOW))
        for run, blame in self.logbook.crashes:
            crashes[position_bins(run.seen[-2, 0], len(crashes))] += blame * self._freshness(run)
        return neuralgic_density(crashes, NPS_SIGMA, NPS_WINDOW)
