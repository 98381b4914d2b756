"""Infers how the car slides, and how much grip each bend has, with its uncertainty.

Every pass is replayed at many grips. A slide pins its grip down, a clean pass bounds it from below, and a crash from
above.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from neuroslot.policies.dyna_car import LEAST_HOLD, STEP_S, SUBSTEPS, Car, kernel, swing
from neuroslot.records import Floats
from neuroslot_learner.dyna.belief import OFFSETS, STEP, Belief, infer, log_chance
from neuroslot_learner.dyna.layout import Layout
from neuroslot_learner.dyna.passes import Pass, Passes

CRASH_SLIDE_RAD = 0.35
FREAK = 1e-3
"""The chance of a pass that no grip explains: a knock, or a glitch in the picture."""
SEARCH_TICKS = 60_000
TIPPING_MARGIN = 0.87
SLID_OFF_RAD = 0.31, 0.42
"""A crash at less slip than the first was no slide, and one at more than the second was. Between them it was if no
pass has survived as much."""
CAMERA_BIAS_RAD = 0.04
HALF_LIFE_PASSES = 60

SHAPE_PRIORS = {  # median, and the deviation of the logarithm
    "swing": (1.0, 0.7),
    "knee": (0.06, 0.8),
    "recovery": (0.1, 0.6),
    "slide_lag_s": (0.035, 0.7),
    "drive_share": (0.9, 0.15),
    "brake_share": (0.9, 0.15),
    "lean": (0.02, 1.0),
}
"""A car that hardly leans lets go suddenly, so swing and knee are stated relative to the lean at the limit."""
QUICKEST_SWING = 150.0


class Limits(NamedTuple):
    """What has been seen, whatever the model makes of it."""

    held_load: float
    """The hardest load that is known to hold."""
    highest_load: float
    """Below any at which the car left its slot without a slide, as when it tips. Infinite if it never has."""
    widest_slip_rad: float
    """The most that it has slipped and stayed on."""
    usual_slip_rad: float
    """The widest slip of a typical recent pass."""
    crash_slip_rad: float
    """About where its slides have ended in a crash. Infinite if none has."""
    slid_off_rad: float
    """A crash at less slip than this had another cause."""
    unforgiving: bool
    """It has left its slot with no slip at all, so it cannot be trusted to ride out a moment over the limit."""


class _Evidence(NamedTuple):
    """Passes laid end to end."""

    forces: Floats
    slips_rad: Floats
    """Less what they read when calm."""
    calm_loads: Floats
    """The loads at those calm readings."""
    precisions: Floats
    ends: np.ndarray[tuple[int], np.dtype[np.int64]]
    peak_loads: Floats
    crashed: np.ndarray[tuple[int], np.dtype[np.bool_]]


@kernel
def _misfits(car: Car, evidence: _Evidence, grips: Floats, misfits: Floats, slides: Floats, shown: Floats) -> None:
    """Add to `misfits` half the squared, standardised error of each pass at each grip."""
    forces, slips_rad, calm_loads, precisions, ends, peak_loads, crashed = evidence
    follow, start = STEP_S / (car.slide_lag_s + STEP_S), 0
    for one in range(len(ends)):
        # Grips far above a pass's load all give the same slip, which spares most of the work.
        tried = min(max(int(math.log(1.7 * peak_loads[one] / grips[0]) / STEP), 0) + 1, len(grips))
        slides[:], shown[:] = 0.0, 0.0
        for tick in range(start, ends[one]):
            for substep in range(SUBSTEPS):
                load, push = forces[tick, substep], forces[tick, SUBSTEPS + substep]
                for grip in range(tried):
                    slides[grip] = swing(car, slides[grip], load, push, grips[grip], STEP_S)
                    shown[grip] += follow * (slides[grip] - shown[grip])
            slid, precision = slips_rad[tick] + car.lean * calm_loads[tick], 0.5 * precisions[tick]
            for grip in range(tried):
                misfits[one, grip] += precision * (slid - shown[grip]) ** 2
        if crashed[one]:
            for grip in range(tried):
                beyond = max(abs(slides[grip]), abs(shown[grip])) - car.lean * grips[grip] - 0.02
                misfits[one, grip] -= math.log(1e-4 + min(max(beyond, 0.0) / CRASH_SLIDE_RAD, 1.0) ** 2)
        for grip in range(tried, len(grips)):
            misfits[one, grip] = misfits[one, tried - 1]
        start = ends[one]


class Tyres:
    def __init__(self, layout: Layout, rng: np.random.Generator) -> None:
        self._layout, self._rng = layout, rng
        self.passes = Passes(layout)
        self._medians, self._spreads = np.array(list(SHAPE_PRIORS.values())).T
        self._medians[-1] /= layout.creep_speed**2 * layout.tightest
        self._point = np.zeros(len(SHAPE_PRIORS))
        self._wander = 0.03
        self._held = layout.creep_speed**2 * layout.tightest
        """The hardest load that is known to hold."""
        self._grips = np.full(layout.stretches, np.inf)
        self._widest_slip_rad = self._usual_slip_rad = 0.0
        self._often_before: dict[int, float] = {}
        """By a crashed pass's tick, a load that the car often took at the time. One that tips as it enters a bend is
        gone before its load shows, but that was no less."""

    def parameters(self, point: Floats | None = None) -> dict[str, float]:
        values = self._medians * np.exp(self._spreads * np.clip(self._point if point is None else point, -3.5, 2.5))
        shape = dict(zip(SHAPE_PRIORS, values.tolist(), strict=True))
        lean_rad = shape["lean"] * self._held
        return shape | {"swing": min(shape["swing"] / lean_rad, QUICKEST_SWING), "knee": shape["knee"] * lean_rad}

    @property
    def slip_bias(self) -> Floats:
        return self.passes.calm_slip - self.parameters()["lean"] * self.passes.calm_load

    def limits(self) -> Limits:
        tipped, slid, slid_off_rad = [], [], float(np.clip(self._widest_slip_rad, *SLID_OFF_RAD))
        often = np.quantile([one.peak_load for one in self.passes.all if not one.crashed][-30:] or [0.0], 0.85)
        crashed = (one.tick for one in self.passes.all if one.crashed)
        self._often_before = {tick: self._often_before.get(tick, float(often)) for tick in crashed}
        for one in self.passes.all:
            if one.crashed and one.visible.any():
                slip_rad = final_slip_rad(one.slips_rad - self.slip_bias[one.cells], one.visible)
                load = np.abs(one.forces[-2:, :SUBSTEPS]).max()
                if slip_rad < slid_off_rad and load > 1.15 * self._held:
                    tipped.append(TIPPING_MARGIN * max(load, self._often_before[one.tick]))
                elif slip_rad >= slid_off_rad:
                    slid.append(slip_rad)
        crash_slip_rad = np.quantile(slid, 0.3) if slid else np.inf
        unforgiving = any(one.crashed and np.abs(one.slips_rad[-3:]).max() < 0.2 for one in self.passes.all)
        highest_load = float(min(tipped, default=np.inf))
        slips_rad = self._widest_slip_rad, self._usual_slip_rad, float(crash_slip_rad), slid_off_rad
        return Limits(self._held, highest_load, *slips_rad, unforgiving)

    def fit(self, car: Car, slides: bool) -> Belief | None:
        """None until the car has been through a bend. A car that `slides` shows its grip on a clean pass."""
        # A crash far below the loads that hold was a knock or a bad joint. That is for NPS, not news about grip.
        passes = [one for one in self.passes.all if not one.crashed or _demand(one, len(one.cells)) > 0.7 * self._held]
        if not passes:
            return None
        hardest = max([one.peak_load for one in passes if not one.crashed] or [one.peak_load for one in passes])
        self._held = min(float(hardest), float(np.median(self._grips)))
        grips = self._held * np.exp(OFFSETS)
        evidence, weights = self._gather(passes), self._weigh(passes, slides)

        possible, floors = self._bounds(passes, evidence, grips)

        def likelihoods(point: Floats) -> tuple[Floats, Floats]:
            misfits = np.zeros((len(passes), len(grips)))
            shaped = car._replace(**self.parameters(point))
            _misfits(shaped, evidence, grips, misfits, np.empty(len(grips)), np.empty(len(grips)))
            least = misfits.min(axis=1)
            return np.exp(np.maximum(least[:, None] - misfits, -30.0)) * possible + floors, least

        bends = self._layout.curvature / np.mean(self._layout.curvature**2) * self._layout.tightest
        calm_slip, calm_load = np.mean(bends * self.passes.calm_slip), np.mean(bends * self.passes.calm_load)

        def surprise(point: Floats) -> float:
            # What slip in a gentle bend is not lean is the camera's doing, which is usually little.
            bias = (calm_slip - self.parameters(point)["lean"] * calm_load) / CAMERA_BIAS_RAD
            prior = 0.5 * point @ point + 4 * math.log1p(bias**2)
            relative, least = likelihoods(point)
            return float(weights.sum(axis=0) @ least - log_chance(relative, weights, self._wander) + prior)

        # The same work each round: a thorough search while there are few passes, and then a refinement.
        self._search(surprise, int(np.clip(SEARCH_TICKS / len(evidence.slips_rad), 50, 200)))
        belief = infer(grips, likelihoods(self._point)[0], weights)
        self._grips, self._wander = belief.grip(0.5), belief.wander
        self.passes.forget(self._grips, slides)
        return belief

    def _search(self, surprise: Callable[[Floats], float], evaluations: int) -> None:
        tried = self._point + self._rng.normal(0, 0.8, (evaluations // 5, len(self._point)))
        start = min([self._point, *tried], key=surprise)
        steps = self._rng.choice([-1, 1], len(start)) * self._rng.uniform(0.3, 0.9)
        simplex = start + np.vstack([0 * steps, np.diag(steps)])
        best = minimize(
            surprise, start, method="Nelder-Mead", options={"maxfev": evaluations, "initial_simplex": simplex}
        )
        self._point = best.x

    def _bounds(self, passes: list[Pass], evidence: _Evidence, grips: Floats) -> tuple[Floats, Floats]:
        """However little the model makes of a crash or a plain slide, it rules out grips far above what was asked for.

        Returns a factor on each pass's likelihood, and what is added to it for all that the model leaves out.
        """
        possible, floors = np.ones((len(passes), len(grips))), np.full((len(passes), 1), FREAK)
        slid_rad = 2 * self.parameters()["lean"] * self._held + 3 * self.passes.slip_noise + 0.02
        for row, (one, end) in enumerate(zip(passes, evidence.ends, strict=True)):
            slips_rad = np.abs(evidence.slips_rad[end - len(one.cells) : end])
            if one.crashed or slips_rad.max() > slid_rad:
                demand = _demand(one, len(slips_rad) if one.crashed else int(slips_rad.argmax()) + 1)
                if demand > 0.7 * self._held:
                    possible[row] = (1e-6 if one.crashed else 3 * FREAK) + expit(-np.log(grips / demand) / 0.025)
                    floors[row] = 0.05
        return possible, floors * possible

    def _gather(self, passes: list[Pass]) -> _Evidence:
        cells = np.concatenate([one.cells for one in passes])
        forces = np.concatenate([one.forces for one in passes])
        visible = np.concatenate([one.visible for one in passes])
        slips_rad = (np.concatenate([one.slips_rad for one in passes]) - self.passes.calm_slip[cells]) * visible
        lengths = [len(one.cells) for one in passes]
        crashed = np.array([one.crashed for one in passes])
        sustained = np.abs(np.convolve(slips_rad, np.ones(3) / 3)[1:-1])
        self._widest_slip_rad = float(sustained[~np.repeat(crashed, lengths)].max(initial=0.0))
        self._usual_slip_rad = float(np.median(np.maximum.reduceat(sustained, np.cumsum(lengths) - lengths)[-30:]))
        # The model is cruder the wider the slide, and grip changes within a pass too.
        precisions = visible / (self.passes.slip_noise**2 + 0.015**2 + (0.25 * sustained) ** 2)
        peak_loads, calm_loads = np.array([one.peak_load for one in passes]), self.passes.calm_load[cells]
        return _Evidence(forces, slips_rad, calm_loads, precisions, np.cumsum(lengths), peak_loads, crashed)

    def _weigh(self, passes: list[Pass], slides: bool) -> Floats:
        """Each pass's weight, in its stretch's row."""
        # Driving below the limit never shows where it is, so what a crash showed must last longer.
        ages = self.passes.ages(passes, self._grips, slides) * [0.15 if one.crashed else 1.0 for one in passes]
        weights = np.zeros((self._layout.stretches, len(passes)))
        weights[[one.stretch for one in passes], np.arange(len(passes))] = 0.5 ** (ages / HALF_LIFE_PASSES)
        return weights


def final_slip_rad(slips_rad: Floats, visible: np.ndarray[tuple[int], np.dtype[np.bool_]]) -> float:
    """About how wide a car slid as it crashed. Its slide went on growing for part of a tick after it was last seen."""
    last_rad, off_rad = np.abs(slips_rad[visible][-2:]), abs(slips_rad[-1])
    # The state of a car that has left its slot may be anything, so it counts only if the slide could have led there.
    if last_rad[-1] - 0.08 < off_rad < 1.6 * last_rad[-1]:
        return float(max(last_rad[-1], off_rad))
    return float(last_rad[-1] + max(0.04, 0.6 * np.ptp(last_rad)))


def _demand(one: Pass, end: int) -> float:
    """The most that bend and motor together asked of the tyres in the half second before a pass's tick `end`."""
    loads, pushes = np.hsplit(np.abs(one.forces[max(end - 7, 0) : end]), 2)
    return float(np.minimum(np.hypot(loads, pushes), loads / LEAST_HOLD).max())
