"""Fitted Q-iteration on imagined and real transitions.

As in NFQ, a transition's target is its cost plus the lowest Q of its next state, and a crash is terminal. Two things
differ. Cost is time, undiscounted, so the policy minimises the lap. And the approximator interpolates a grid, which
cannot diverge; since the car only moves forwards, iterating from the end of the horizon backwards converges in one go.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.ndimage import minimum_filter1d

from neuroslot.nps import draw_with_crashes, pattern_weights, position_bins
from neuroslot.policies.dyna import HASTE_POWER, WIDEST_SLIDE, Values, q_value, tick_cost, value
from neuroslot.policies.dyna_car import (
    CEILING,
    CURVATURE,
    GRIP,
    KNOT,
    PACE,
    SCALE,
    SLIDE_CAP,
    Car,
    cell,
    foresee,
    interpolate,
    kernel,
    motor_push,
)
from neuroslot.records import TICK_S, Floats
from neuroslot_learner.dyna.layout import reachable
from neuroslot_learner.dyna.logbook import LEAD_IN, Run

SPEEDS, SLIDES = 30, 7
KNOTS_PER_TICK = 2.5
MOST_KNOTS = 700
HORIZON_S = 2.5
"""How far past the end of the lap the iteration starts."""
BRAKING_MARGIN = 0.05
"""Imagined cars slow down this much less, so that the real one has some braking in hand."""
CRASH_COST = 60.0
CRASH_SPEED_SHARE = 0.94
"""A real crash counts against every speed from this share of its own upwards."""
REAL_TRANSITIONS = 400
IMAGINED_WEIGHT = 3.0
"""At each point of the grid, the model counts for as much as this many real transitions."""


def fit_values(
    car: Car, course: Floats, highest_loads: Floats, runs: list[Run], density: Floats, rng: np.random.Generator
) -> tuple[Values, float]:
    """The value table, and the mean error of Q on the real transitions, in ticks. Fills the course's pace and knots.

    `density` is NPS's: it says where imagined transitions start closest together, and which real ones are drawn.
    """
    course[:, PACE] = _pace(car, course, highest_loads)
    places = np.arange(len(course) + 1) / len(course)
    ticks = 1 / (len(course) * TICK_S * course[:, PACE])
    emphasis = ticks * np.minimum(density / density.min(), 2.0)[position_bins(places[:-1], len(density))]
    per_lap = min(math.ceil(KNOTS_PER_TICK * emphasis.sum()), MOST_KNOTS)
    knots = np.concatenate([[0.0], np.cumsum(emphasis)]) * per_lap / emphasis.sum()
    course[:, KNOT] = knots[:-1]
    rows = np.arange(per_lap + math.ceil(KNOTS_PER_TICK * HORIZON_S / TICK_S))
    positions = rows // per_lap + np.interp(rows % per_lap, knots, places)

    real = _real_transitions(car, course, runs, density, rng)
    real = np.concatenate([real, real + np.array([1, 0, 0, 0, 1, 0, 0, 0])])
    cautious = car._replace(
        **{name: getattr(car, name) * (1 - BRAKING_MARGIN) for name in ("braking", "shorting", "brake_traction")}
    )
    values = np.zeros((len(rows), SPEEDS, SLIDES), np.float32)
    sides, errors = _sides(course), np.zeros(len(real))
    _iterate(cautious, course, sides, positions, real, values, np.zeros((2, SPEEDS, SLIDES)), errors)
    needed = int(np.searchsorted(positions, 1 + 1.5 * TICK_S * course[:, PACE].max())) + 2
    return values[:needed], float(np.abs(errors[: len(real) // 2]).sum() / max(len(real) // 2, 1))


@kernel
def _iterate(
    car: Car,
    course: Floats,
    sides: Floats,
    positions: Floats,
    real: Floats,
    values: Values,
    sums: Floats,
    errors: Floats,
) -> None:
    _, speeds, slides = values.shape
    waiting = len(real) - 1
    for row in range(len(positions) - 2, -1, -1):
        position = positions[row]
        here, pace = cell(course, position), interpolate(course, position, PACE)
        widest, ceiling = WIDEST_SLIDE * course[here, SLIDE_CAP], course[here, CEILING]
        values[row, :, :] = values[row + 1, :, :]

        # Real transitions correct Q by their error, at their own state and over the tick before it.
        sums *= math.exp((position - positions[row + 1]) / (pace * TICK_S))
        while waiting >= 0 and real[waiting, 0] >= position:
            start, speed, slide, throttle, end, next_speed, next_slide, crashed = real[waiting]
            v = min(int((speed / pace) ** HASTE_POWER * (speeds - 1) + 0.5), speeds - 1)
            s = min(int(abs(slide) / widest * (slides - 1) + 0.5), slides - 1)
            if crashed:
                v = int((CRASH_SPEED_SHARE * speed / pace) ** HASTE_POWER * (speeds - 1))
                sums[0, v:, s:] += CRASH_COST
                sums[1, v:, s:] += 1.0
            else:
                target = tick_cost(course, start, end) + value(course, values, end, next_speed, next_slide)
                errors[waiting] = target - q_value(car, course, values, start, speed, slide, throttle)
                sums[0, v, s] += min(max(errors[waiting], -1.0), 1.0)
                sums[1, : v + 1, : s + 1] += 1.0
            waiting -= 1

        for v in range(speeds - 1, -1, -1):
            speed = pace * (v / (speeds - 1)) ** (1 / HASTE_POWER)
            idle = min(car.emf * speed / course[here, SCALE] / car.power, 1.0)
            hold = min(idle + (car.rolling + car.friction * speed) / car.power, 1.0)
            throttles = (1.0, hold + 0.45 * (1 - hold), hold + 0.17 * (1 - hold), hold, 0.85 * idle, 0.5 * idle, 0.0)
            for s in range(slides):
                slide, lowest = sides[here] * widest * s / (slides - 1), 1e30
                for throttle in throttles:
                    lowest = min(lowest, q_value(car, course, values, position, speed, slide, min(throttle, ceiling)))
                # The model is pessimistic on purpose, so real transitions may only make a state look worse.
                values[row, v, s] = lowest + max(sums[0, v, s], 0.0) / (sums[1, v, s] + IMAGINED_WEIGHT)


def _pace(car: Car, course: Floats, highest_loads: Floats) -> Floats:
    """Somewhat faster than the car can go anywhere, so that the grid spends its points on speeds that matter."""
    cap, scale = course[:, SLIDE_CAP].max(), course[:, SCALE]
    curvature = np.abs(course[:, CURVATURE]) + 1e-6
    sliding = np.sqrt((1.1 + cap * (car.recovery + 1 / (0.12 * car.swing))) * course[:, GRIP] / curvature)
    tipping = np.sqrt(highest_loads / curvature)
    # The pace is only checked once a tick, so a kink must last that long; and the car's tail is still in it after.
    tick = max(round(TICK_S * tipping.min() * len(course)), 1)
    tipping = np.roll(minimum_filter1d(tipping, tick, mode="wrap"), tick // 4)
    top = 1.05 * max(car.power - car.rolling, 0.1 * car.power) / (car.emf + car.friction)
    limits = np.minimum(np.minimum(sliding, tipping) / scale, top)
    slowest, grip = float(limits.min()), float(course[:, GRIP].mean())
    acceleration = motor_push(car, 1.0, 0.8 * slowest) - car.rolling
    fast = min(1.5 * slowest, top)
    deceleration = car.rolling + car.friction * fast + car.scrub * grip - motor_push(car, 0.0, fast)
    return np.asarray(reachable(limits, max(acceleration, 0.1 * car.power), 1.1 * deceleration) * scale)


def _sides(course: Floats) -> Floats:
    """Which way a slide points at each place: out of the bend that the car is in, or has just left."""
    curvature = np.tile(course[:, CURVATURE], 2)
    in_bend = np.abs(curvature) > 0.2 * np.abs(curvature).max()
    return np.asarray(np.sign(curvature[np.maximum.accumulate(np.arange(len(curvature)) * in_bend)])[len(course) :])


def _real_transitions(car: Car, course: Floats, runs: list[Run], density: Floats, rng: np.random.Generator) -> Floats:
    """Rows of state, throttle, next state and crashed, by position. The states are those that a policy foresees."""
    parts, late = [np.empty((0, 8))], round(car.delay_s / TICK_S)
    for run in runs:
        states = np.empty((len(run.seen) - run.crashed, 3))
        _foresee_all(car, course, run.trace(car, course), run.throttles, states)
        part = np.column_stack([states[:-1], run.throttles[LEAD_IN:][: len(states) - 1], states[1:], 0 * states[1:, 0]])
        if run.crashed:  # the states foreseen after the crash had happened, but before it was seen, never were
            part = part[: max(len(part) + 1 - late, 1)]
            part[-1, 7] = 1.0
        parts.append(part)
    real = np.concatenate(parts)
    real[:, 4] += real[:, 4] < real[:, 0] - 0.5
    # A crash at a crawl was a knock, and slowing down further would not help.
    real = real[real[:, 1] > 0.5 * course[position_bins(real[:, 0], len(course)), PACE]]
    weights = pattern_weights(position_bins(real[:, 0], len(density)), density)
    real = real[draw_with_crashes(weights, real[:, 7] > 0, REAL_TRANSITIONS, rng)]
    return np.asarray(real[np.argsort(real[:, 0])])


@kernel
def _foresee_all(car: Car, course: Floats, trace: Floats, throttles: Floats, states: Floats) -> None:
    for tick in range(len(states)):
        states[tick, 0], states[tick, 1], states[tick, 2] = foresee(
            car, course, trace[tick], throttles[: LEAD_IN + tick]
        )
