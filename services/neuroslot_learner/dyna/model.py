"""All that has been learned about one car on one track, and the policies that follow from it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neuroslot.nps import WINDOW, neuralgic_density, position_bins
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
CAUTION = 0.03
"""The share of grip and slide that one crash takes from the place where it happened."""
CAUTION_HALF_LIFE_S = 1200.0
ENTRY_MARGIN_S, EXIT_MARGIN_S, UNFORGIVING_EXIT_MARGIN_S = 0.012, 0.03, 0.045
BLIND_GRIP, BLIND_AFTER_S = 0.85, 0.3
BEYOND_GRIP = 1.52
"""A sliding car can take a short bend at more load than its grip, but not at any: it would tip, or lift its guide."""
GRIP_PER_CAP = 0.15
"""The power of a tightened slide cap by which grip is lowered too."""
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

    @property
    def slides(self) -> bool:
        return self.suddenness <= 0.5

    def wary(self) -> Knowledge:
        """A magnet car is taken to let go the moment that its grip is exceeded, even if it has not always done so."""
        swing = max(self.car.swing, QUICKEST_SWING * self.suddenness**3)
        return self._replace(car=self.car._replace(swing=swing, recovery=self.car.recovery * (1 - self.suddenness)))

    def course(self, grips: Floats, slide_cap_rad: float) -> Floats:
        """The course with these grips for its stretches, and more care where NPS asks for it."""
        course, crashes = self.base.copy(), self._crashes()
        # A policy's timing is never exact, so every bend is taken to begin a little early and end a little late.
        curvature = course[:, CURVATURE]
        cells_per_s = float(np.sqrt(grips.mean() / self.layout.tightest)) * len(course)
        exit_s = UNFORGIVING_EXIT_MARGIN_S if self.limits.unforgiving else EXIT_MARGIN_S
        early, late = (round(margin_s * cells_per_s * self.suddenness) for margin_s in (ENTRY_MARGIN_S, exit_s))
        nearby = np.array([np.roll(curvature, shift) for shift in range(-early, late + 1)])
        course[:, CURVATURE] = np.take_along_axis(nearby, np.abs(nearby).argmax(axis=0, keepdims=True), axis=0)[0]
        course[:, GRIP] = grips[self.layout.stretch_of_cell] * (1 - CAUTION) ** crashes
        course[self._blind(), GRIP] *= BLIND_GRIP
        course[:, SLIDE_CAP] = slide_cap_rad * (1 - 3 * CAUTION) ** crashes
        return course

    def _crashes(self) -> Floats:
        """NPS's density at each place, in crashes there."""
        return np.asarray((self.density / self.density.min() - 1)[position_bins(PLACES, len(self.density))])

    def _blind(self) -> NDArray[np.bool_]:
        """In a tunnel, and until the observer has caught up after it, speed is a guess."""
        after = round(BLIND_AFTER_S * np.sqrt(self.belief.grip(0.1).mean() / self.layout.tightest) * CELLS)
        return np.asarray(np.any([np.roll(self.base[:, SEEN] < 0.5, shift) for shift in range(after + 1)], axis=0))

    def care(self) -> Floats:
        """For each bend, the share of slip that NPS leaves it."""
        crashes = np.zeros(len(self.layout.bend_sides))
        np.maximum.at(crashes, self.layout.bend_of_slide, self._crashes())
        return np.asarray((1 - 2 * CAUTION) ** crashes)

    def usual_reins(self, course: Floats) -> Floats:
        """For each bend, the slide cap and the highest load that this course has without reins."""
        reins = np.zeros((len(self.layout.bend_sides), 2))
        np.maximum.at(reins, self.layout.bend_of_slide, np.column_stack([course[:, SLIDE_CAP], self._loads(course)]))
        return reins

    def _loads(self, course: Floats) -> Floats:
        return np.minimum(BEYOND_GRIP * course[:, GRIP], self.limits.highest_load)

    def plan(self, course: Floats, rng: np.random.Generator, reins: Floats | None = None) -> tuple[PolicyFile, float]:
        """The policy that is fastest if this course is true, and the error of its Q on real transitions.

        `reins` take the place of the course's slide caps and loads.
        """
        loads = self._loads(course)
        if reins is not None:
            caps_rad = reins[self.layout.bend_of_slide, 0]
            # Where the car slides wider than the model can explain, a lower cap alone would not slow it.
            course[:, GRIP] *= np.minimum(caps_rad / course[:, SLIDE_CAP].max(), 1) ** GRIP_PER_CAP
            course[:, SLIDE_CAP] = caps_rad
            loads = reins[self.layout.bend_of_load, 1] * np.where(self._blind(), BLIND_GRIP, 1.0)
        values, error = fit_values(self.car, course, loads, self.runs, self.density, rng)
        info = PolicyInfo(
            kind="dyna-nfq", track_id=self.layout.track_id, origin="", features=FEATURES, parameters=self.car._asdict()
        )
        return PolicyFile(info, {"course": course.astype(np.float32), "values": values}), error


class Model:
    def __init__(self, layout: Layout, rng: np.random.Generator) -> None:
        self._layout = layout
        self.logbook = Logbook()
        self._motor, self._tyres = Motor(layout, rng), Tyres(layout, rng)
        self._fitted, self._slides = False, True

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
        # A fit only refines the last, so after a restart it has some catching up to do.
        for _ in range(4 if not self._fitted and logbook.ticks > RECENT_TICKS / 2 else 1):
            belief = tyres.fit(motor.car(tyres.parameters()), self._slides)
        if belief is None:
            return None
        self._fitted = True
        base[:, SLIP_BIAS] = tyres.slip_bias
        car = motor.car(tyres.parameters())
        runs = [run for run in runs if self._freshness(run.ticks[-1]) > 0.25]
        knowledge = Knowledge(self._layout, car, base, belief, self._density(), runs, tyres.limits(), speed_error)
        self._slides = knowledge.slides
        return knowledge.wary()

    def _freshness(self, tick: int) -> float:
        return float(0.5 ** ((self.logbook.ticks - tick) * TICK_S / CAUTION_HALF_LIFE_S))

    def _density(self) -> Floats:
        """Bins are slices of time, so that the window before a crash means the same on a long lap as on a short one."""
        speed = max(float(np.quantile(self.logbook.recent["speed"], 0.6)), self._layout.creep_speed)
        crashes = np.zeros(max(round(1 / (speed * NPS_BIN_S)), 2 * WINDOW))
        failures = [(run.ticks[-1], run.seen[-2, 0], blame) for run, blame in self.logbook.crashes]
        for tick, position, blame in failures:
            crashes[position_bins(position, len(crashes))] += blame * self._freshness(tick)
        return neuralgic_density(crashes)
