"""All that has been learned about one car on one track, and the policies that follow from it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neuroslot.nps import neuralgic_density, position_bins
from neuroslot.policies.dyna_car import CURVATURE, GRIP, SEEN, SLIDE_CAP, SLIP_BIAS, Car
from neuroslot.policies.file import PolicyFile, PolicyInfo
from neuroslot.records import TICK_S, Floats
from neuroslot_learner.dyna.belief import Belief
from neuroslot_learner.dyna.layout import CELLS, PLACES, Layout
from neuroslot_learner.dyna.logbook import RECENT_TICKS, Logbook, Run
from neuroslot_learner.dyna.motor import Motor
from neuroslot_learner.dyna.q_iteration import fit_values
from neuroslot_learner.dyna.tyres import QUICKEST_SWING, Limits, Tyres

NPS_BIN_S = 0.08
NPS_SIGMA, NPS_WINDOW = 3.0, 10
CAUTION = 0.03
"""The share of grip and slide that one crash takes from the place where it happened."""
CAUTION_HALF_LIFE_S = 1200.0
ENTRY_MARGIN_S, EXIT_MARGIN_S, UNFORGIVING_EXIT_MARGIN_S = 0.012, 0.03, 0.045
BLIND_GRIP, BLIND_AFTER_S = 0.85, 0.3
NEAR_MISS_RAD = 0.43
NEAR_MISS_BLAME = 0.5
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
        """How much the car leans at the hardest load that it has held: all the warning that it gives.

        At a steady racing pace the fit cannot tell lean from slide, but a car that slides in every bend does warn.
        """
        return max(self.car.lean * self.limits.held_load, 0.35 * self.limits.usual_slip_rad)

    @property
    def suddenness(self) -> float:
        """From 0 for a car whose slides build slowly enough to be caught, to 1 for a magnet car."""
        return min(max((0.075 - self.lean_rad) / 0.04, 0.0), 1.0)

    def wary(self) -> Knowledge:
        """A magnet car is taken to let go the moment that its grip is exceeded, even if it has not always done so."""
        swing = max(self.car.swing, QUICKEST_SWING * self.suddenness**3)
        return self._replace(car=self.car._replace(swing=swing, recovery=self.car.recovery * (1 - self.suddenness)))

    def course(self, grips: Floats, slide_cap_rad: float) -> Floats:
        """The course with these grips for its stretches, and more care where NPS asks for it."""
        crashes = (self.density / self.density.min() - 1)[position_bins(PLACES, len(self.density))]
        course = self.base.copy()
        # A policy's timing is never exact, so every bend is taken to begin a little early and end a little late.
        curvature = course[:, CURVATURE]
        cells_per_s = float(np.sqrt(grips.mean() / self.layout.tightest)) * len(course)
        exit_s = UNFORGIVING_EXIT_MARGIN_S if self.limits.unforgiving else EXIT_MARGIN_S
        early, late = (round(margin_s * cells_per_s * self.suddenness) for margin_s in (ENTRY_MARGIN_S, exit_s))
        nearby = np.array([np.roll(curvature, shift) for shift in range(-early, late + 1)])
        course[:, CURVATURE] = np.take_along_axis(nearby, np.abs(nearby).argmax(axis=0, keepdims=True), axis=0)[0]
        course[:, GRIP] = grips[self.layout.stretch_of_cell] * (1 - CAUTION) ** crashes
        # In a tunnel, and until the observer has caught up after it, speed is a guess.
        blind = [np.roll(course[:, SEEN] < 0.5, shift) for shift in range(round(BLIND_AFTER_S * cells_per_s) + 1)]
        course[np.any(blind, axis=0), GRIP] *= BLIND_GRIP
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
        self._near_misses: deque[tuple[int, float, float]] = deque(maxlen=30)
        """The tick, position and blame of each."""
        self._read_until = 0

    def fit(self, blame: Callable[[int], float]) -> Knowledge | None:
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
        # A fit only refines the last, so after a restart it has some catching up to do.
        for _ in range(4 if self._read_until == 0 and logbook.ticks > RECENT_TICKS / 2 else 1):
            belief = tyres.fit(motor.car(tyres.parameters()))
        if belief is None:
            return None
        self._find_near_misses(blame, tyres.slip_bias)
        base[:, SLIP_BIAS] = tyres.slip_bias
        car = motor.car(tyres.parameters())
        runs = [run for run in runs if self._freshness(run.ticks[-1]) > 0.25]
        return Knowledge(self._layout, car, base, belief, self._density(), runs, tyres.limits(), speed_error).wary()

    def _find_near_misses(self, blame: Callable[[int], float], slip_bias: Floats) -> None:
        """A slide that was only just caught shows a neuralgic place as well as a crash does, at no cost."""
        rows, ticks = self.logbook.recent, self.logbook.ticks
        slips_rad = (rows["slip_rad"] + rows["next_slip_rad"]) / 2 - slip_bias[position_bins(rows["position"], CELLS)]
        wide = (np.abs(slips_rad) > NEAR_MISS_RAD) & ~rows["hidden"] & ~rows["crashed"]
        for row in np.flatnonzero(wide[1:] & ~wide[:-1]) + 1:
            tick = ticks - len(rows) + int(row)
            fresh = tick >= self._read_until and not rows["crashed"][row : row + 8].any()
            if fresh and (weight := NEAR_MISS_BLAME * blame(int(rows["driver"][row]))):
                self._near_misses.append((tick, float(rows["position"][row]), weight))
        self._read_until = ticks

    def _freshness(self, tick: int) -> float:
        return float(0.5 ** ((self.logbook.ticks - tick) * TICK_S / CAUTION_HALF_LIFE_S))

    def _density(self) -> Floats:
        """Bins are slices of time, so that the window before a crash means the same on a long lap as on a short one."""
        speed = max(float(np.quantile(self.logbook.recent["speed"], 0.6)), self._layout.creep_speed)
        crashes = np.zeros(max(round(1 / (speed * NPS_BIN_S)), 2 * NPS_WINDOW))
        failures = [(run.ticks[-1], run.seen[-2, 0], blame) for run, blame in self.logbook.crashes]
        for tick, position, blame in (*failures, *self._near_misses):
            crashes[position_bins(position, len(crashes))] += blame * self._freshness(tick)
        return neuralgic_density(crashes, NPS_SIGMA, NPS_WINDOW)
