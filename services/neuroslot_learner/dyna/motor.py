"""Fits how the throttle moves the car: delay, motor, brake, drag, the camera's perspective, and the noise on it all.

The fit minimises the errors of the policy's own observer, newest driving first, so it follows a motor that changes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares, minimize

from neuroslot.driving import HIDDEN_THROTTLE
from neuroslot.nps import position_bins
from neuroslot.policies.dyna import LONGEST_DELAY_S
from neuroslot.policies.dyna_car import CEILING, LOG_SPREAD, POSITION_ERROR, PUSHES, SEEN, SLIP_BIAS, SPEED_ERROR, Car
from neuroslot.records import Floats, Transitions
from neuroslot_learner.dyna.layout import CELLS, Layout
from neuroslot_learner.dyna.logbook import Run

HALF_LIFE_TICKS = 600
LIMIT_PENALTY = 12.0
LEAST_PUSH_NOISE = 0.02
"""Of the motor's power. However well the model fits today, the observer must be able to follow tomorrow's motor."""


class Prior(NamedTuple):
    mean: float
    spread: float
    lowest: float
    highest: float
    in_speeds: bool = False
    """It is stated in the layout's creeping speeds, each of which is roughly 0.7 m/s."""


PRIORS = {
    "delay_s": Prior(0.1, 0.05, 0.0, LONGEST_DELAY_S),
    "power": Prior(18.0, 12.0, 1.0, 200.0, in_speeds=True),
    "bow": Prior(0.0, 0.08, -0.9, 0.9),
    "emf": Prior(2.0, 1.5, 0.1, 12.0),
    "braking": Prior(0.5, 0.5, 0.0, 1.5),
    "shorting": Prior(0.0, 0.15, -0.01, 1.5),
    "traction": Prior(12.0, 15.0, 1.0, 200.0, in_speeds=True),
    "brake_traction": Prior(8.0, 15.0, 0.5, 200.0, in_speeds=True),
    "rolling": Prior(1.0, 2.0, 0.0, 30.0, in_speeds=True),
    "friction": Prior(0.2, 0.6, 0.0, 6.0),
    "scrub": Prior(0.03, 0.04, 0.0, 0.4),
    "slide_drag": Prior(0.15, 0.15, 0.0, 1.0),
    "speed_lag_s": Prior(0.0, 0.02, -0.02, 0.1),
}
PERSPECTIVE = Prior(0.0, 0.02, -0.4, 0.4)
NOISES = ("position_noise", "speed_noise", "push_noise")


class Motor:
    """`car` holds the fitted numbers, beside those of the tyres, which it is given."""

    def __init__(self, layout: Layout, rng: np.random.Generator) -> None:
        self._layout, self._rng = layout, rng
        priors, unit = [*PRIORS.values(), *[PERSPECTIVE] * 4], layout.creep_speed
        table = np.array([np.array(prior[:4]) * (unit if prior.in_speeds else 1.0) for prior in priors])
        self._mean, self._spread, self._lowest, self._highest = table.T
        self._point = np.zeros(len(priors))
        """The parameters, in prior deviations from their prior means."""
        self._noises = unit * np.array([0.007, 0.05, 1.0])
        self._hidden = np.zeros(CELLS, bool)
        self._fitted_ticks = 0

    def car(self, tyres: dict[str, float], point: Floats | None = None, noises: Floats | None = None) -> Car:
        values = self._mean + self._spread * (self._point if point is None else point)
        numbers = [*values[: len(PRIORS)].tolist(), *(self._noises if noises is None else noises).tolist()]
        return Car(**dict(zip((*PRIORS, *NOISES), numbers, strict=True)), **tyres)

    def course(self, point: Floats | None = None) -> Floats:
        values = self._mean + self._spread * (self._point if point is None else point)
        course = self._layout.course(values[len(PRIORS) :])
        course[self._hidden, SEEN], course[self._hidden, CEILING] = 0.0, HIDDEN_THROTTLE
        return course

    def find_tunnels(self, rows: Transitions) -> None:
        """Where the car was hidden on most laps. An arm over the track now and then makes no tunnel."""
        starts = position_bins(rows["position"], CELLS)
        lengths = (position_bins(rows["next_position"], CELLS) - starts) % CELLS
        crossed = ((np.arange(CELLS) - starts[:, None]) % CELLS <= lengths[:, None]) & (lengths < CELLS // 8)[:, None]
        self._hidden = 2 * crossed[rows["hidden"]].sum(axis=0) > crossed.sum(axis=0)

    def fit(self, runs: list[Run], tyres: dict[str, float], slip_bias: Floats) -> float:
        """Returns the error of predicting the next reported speed, in laps/s."""
        ticks = np.concatenate([run.ticks for run in runs])
        weights = np.concatenate([run.visible for run in runs]) * 0.5 ** ((ticks[-1] - ticks) / HALF_LIFE_TICKS)
        data = _Replay(self, runs, tyres, slip_bias, weights)
        # Until the data have stopped doubling, the best fit may lie in another valley than the last.
        young = len(ticks) > 1.3 * self._fitted_ticks
        poor = self._noises[2] > 1.5 * LEAST_PUSH_NOISE * self.car(tyres).power and self._rng.random() < 0.5
        for _ in range(2 if self._fitted_ticks == 0 else 1):
            restarts = 2 if young or poor else int(self._rng.random() < 0.2)
            found = [self._descend(data, self._restart(data), 8) for _ in range(restarts)]
            self._point = min([self._descend(data, self._point, 8 if young else 3), *found], key=data.loss)
            self._fit_noises(data, 40 if young else 12)
        if young:
            self._fitted_ticks = len(ticks)
        errors = data.trace(self._point)[:, SPEED_ERROR]
        return float(np.sqrt(np.average(errors**2, weights=weights + 1e-9)) * self._noises[1])

    def _descend(self, data: _Replay, start: Floats, steps: int) -> Floats:
        bounds = (self._lowest - self._mean) / self._spread, (self._highest - self._mean) / self._spread
        start = np.clip(start, bounds[0] + 1e-4, bounds[1] - 1e-4)
        return np.asarray(least_squares(data.residuals, start, bounds=bounds, max_nfev=steps, ftol=1e-4).x)

    def _restart(self, data: _Replay) -> Floats:
        """A limit on traction that is never reached has no gradient, so try it within reach, or out of reach."""
        pushes, names = data.trace(self._point)[:, PUSHES], list(PRIORS)
        values = self._mean + self._spread * self._point
        for name, used in (("traction", pushes.max()), ("brake_traction", -pushes.min())):
            reached = used >= 0.999 * values[names.index(name)]
            if self._rng.random() < 0.7:
                values[names.index(name)] = 2 * pushes.max() if reached else used * self._rng.uniform(0.6, 0.95)
        # A bow can mimic a limit, so straighten it, keeping the slope at low throttle.
        values[names.index("power")] *= 1 + max(values[names.index("bow")], 0.0)
        values[names.index("bow")] = 0.0
        values[names.index("delay_s")] += self._rng.normal(0, 0.015)
        return np.asarray((values - self._mean) / self._spread)

    def _fit_noises(self, data: _Replay, evaluations: int) -> None:
        power = self._mean[1] + self._spread[1] * self._point[1]
        least = np.array([1e-3 * self._layout.creep_speed, 1e-2 * self._layout.creep_speed, LEAST_PUSH_NOISE * power])

        def surprise(logs: Floats) -> float:
            trace = data.trace(self._point, np.maximum(np.exp(logs), least))
            errors = _tame(trace[:, [POSITION_ERROR, SPEED_ERROR]])
            return float(data.weights @ (0.5 * (errors**2).sum(axis=1) + trace[:, LOG_SPREAD]))

        start = np.log(np.maximum(self._noises, least))
        simplex = start + np.vstack([np.zeros(3), np.diag(self._rng.choice([-0.3, 0.3], 3))])
        best = minimize(
            surprise, start, method="Nelder-Mead", options={"maxfev": evaluations, "initial_simplex": simplex}
        )
        self._noises = np.clip(np.exp(best.x), least, 0.99)


class _Replay:
    """The recent runs, as the observer would have seen them with other parameters."""

    def __init__(self, motor: Motor, runs: list[Run], tyres: dict[str, float], slip_bias: Floats, weights: Floats):
        self._motor, self._runs, self._tyres, self._slip_bias, self.weights = motor, runs, tyres, slip_bias, weights
        self._course: tuple[bytes, Floats] = b"", np.empty(0)

    def trace(self, point: Floats, noises: Floats | None = None) -> Floats:
        if (perspective := point[len(PRIORS) :].tobytes()) != self._course[0]:
            self._course = perspective, self._motor.course(point)
            self._course[1][:, SLIP_BIAS] = self._slip_bias
        car = self._motor.car(self._tyres, point, noises)
        return np.concatenate([run.trace(car, self._course[1]) for run in self._runs])

    def residuals(self, point: Floats) -> Floats:
        errors = _tame(self.trace(point)[:, POSITION_ERROR : SPEED_ERROR + 1])
        return np.concatenate([(errors * np.sqrt(self.weights)[:, None]).ravel(), point])

    def loss(self, point: Floats) -> float:
        """A limit on traction must earn its place: the policy would never push past a false one."""
        car, pushes = self._motor.car(self._tyres, point), self.trace(point)[:, PUSHES]
        limits = int(pushes.max() >= car.traction) + int(pushes.min() <= -car.brake_traction)
        return float(np.sum(self.residuals(point) ** 2) + LIMIT_PENALTY * limits)


def _tame(errors: Floats) -> Floats:
    """Errors whose squares grow only linearly beyond about three deviations, so that a glitch cannot bend the fit."""
    return np.asarray(errors / np.sqrt(np.sqrt(1 + errors * errors / 16)))
