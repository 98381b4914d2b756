"""The learned model of a car on its lane, and the observer that sees through noise and delay with it.

Lengths are in laps, so a load (speed² × curvature), a push and grip are all in laps/s². The learner fits the model
with these same kernels, so the estimation errors that it measures are those that the policy will make.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from neuroslot.records import TICK_S, Floats

kernel = njit(cache=True, error_model="numpy", nogil=True, fastmath={"contract", "arcp", "reassoc", "nsz"})

SUBSTEPS = 4
STEP_S = TICK_S / SUBSTEPS
LEAST_HOLD = 0.45
"""The share of sideways grip that is left however hard the tyres drive or brake."""
QUICKEST_RECOVERY_PER_S = 20.0
OUTLIER_SIGMAS = 4.0
# Vigour is what the throttle is worth now, against when the model was fitted. The observer finds it afresh from each
# history, so a champion goes on racing well while its motor warms or its supply sags.
VIGOUR_DOUBT = 0.04
VIGOUR_WANDER = 0.015
VIGOUR_KEPT = 0.99

# The columns of a course: a table over the lap, with what the model knows about each place.
CURVATURE = 0
SCALE = 1  # how much larger than average a length looks here, in the camera's perspective
STRETCH = 2  # the derivative of the scale's logarithm
SEEN = 3  # 0 where the car is hidden and its states are only guessed
CEILING = 4  # the highest throttle that the controller lets through
SLIP_BIAS = 5  # what slip reads when the car does not slide
GRIP = 6
SLIDE_CAP = 7
PACE = 8  # a speed that no sensible policy exceeds
KNOT = 9  # the row of the value table
COLUMNS = 10

# The columns of a trace, which has a row for each tick.
POSITION, SPEED, SLIDE, VIGOUR = 0, 1, 2, 3  # estimated, with that tick's observation
POSITION_ERROR, SPEED_ERROR = 4, 5  # of the prediction, in standard deviations
LOG_SPREAD = 6  # the logarithm of the product of those two deviations
LOADS = 7  # over the substeps that led to the tick
PUSHES = LOADS + SUBSTEPS
TRACE_COLUMNS = PUSHES + SUBSTEPS


class Car(NamedTuple):
    delay_s: float
    """From choosing a throttle to seeing it act."""
    power: float
    """The push of full throttle at rest."""
    bow: float
    """How far the push departs from a straight line in the throttle."""
    emf: float
    """The push that is lost for each unit of speed."""
    braking: float
    """The share of a negative push that acts: 0 if the box lets the car coast."""
    shorting: float
    """Added to that at no throttle, for boxes that brake only then."""
    traction: float
    brake_traction: float
    rolling: float
    friction: float
    """Drag for each unit of speed."""
    scrub: float
    """Drag for each unit of load."""
    slide_drag: float
    """Drag for each unit of load and radian of slip."""
    speed_lag_s: float
    """How much older a reported speed is than its position."""
    position_noise: float
    speed_noise: float
    push_noise: float
    lean: float
    """Slip for each unit of load while the tyres hold."""
    swing: float
    """Radians of slide a second, for a load that exceeds the grip by the grip itself."""
    knee: float
    """How early the tyres begin to give, in radians: 0 holds until the limit and then lets go."""
    recovery: float
    """Grip gained for each radian of slide, as a share."""
    slide_lag_s: float
    """How long a slide takes to show as slip."""
    drive_share: float
    """How much of a push is taken from sideways grip: 1 is the friction circle."""
    brake_share: float


@kernel
def within(place: float, size: int) -> float:
    """A place in a table, kept short of its last entry. Even NaN gives one, since nothing else checks an index."""
    return min(place, size - 1.0001) if place > 0.0 else 0.0


@kernel
def cell(course: Floats, position: float) -> int:
    return int(within((position - math.floor(position)) * len(course), len(course) + 1))


@kernel
def interpolate(course: Floats, position: float, column: int) -> float:
    place = within((position - math.floor(position)) * len(course), len(course) + 1)
    below = int(place)
    above = below + 1 if below + 1 < len(course) else 0
    return float(course[below, column] + (place - below) * (course[above, column] - course[below, column]))


@kernel
def motor_push(car: Car, throttle: float, speed: float) -> float:
    push = car.power * throttle * (1 + car.bow * (1 - throttle)) - car.emf * speed
    if push > 0.0:
        return min(push, car.traction)
    return max(push * (car.braking + car.shorting * max(1 - 50 * throttle, 0.0)), -car.brake_traction)


@kernel
def roll(
    car: Car, course: Floats, position: float, speed: float, slip: float, throttle: float, step_s: float
) -> tuple[float, float, float, float]:
    """One substep along the lane: the new position and speed, and the load and push on the way."""
    middle = position + 0.5 * step_s * speed
    here = cell(course, middle)
    load = speed * speed * interpolate(course, middle, CURVATURE)
    scale = course[here, SCALE]
    push = motor_push(car, throttle, speed / scale)
    drag = car.rolling + abs(load) * (car.scrub + car.slide_drag * slip)
    change = scale * (push - drag) + speed * (speed * course[here, STRETCH] - car.friction)
    faster = max(speed + step_s * change, 0.0)
    return position + 0.5 * step_s * (speed + faster), faster, load, push


@kernel
def swing(car: Car, slide: float, load: float, push: float, grip: float, step_s: float) -> float:
    """The slide after one substep. It follows the load, and runs away once that exceeds what the tyres have left."""
    per_grip = 1 / grip
    spent = push * (car.drive_share if push > 0.0 else car.brake_share) * per_grip
    hold = math.sqrt(max(1 - spent * spent, LEAST_HOLD**2))
    rate, demand = car.swing * step_s, load * per_grip
    free = slide + rate * demand
    # An implicit step, which is stable however sharply the car lets go: the tyres either hold like a spring or slip
    # like dry friction, whichever yields more. The root rounds the corner between the two.
    leaning, force = car.lean * grip, rate * hold
    stiff = 1 / (leaning + force)
    held, slipped = abs(free) * leaning * stiff, abs(free) - force - rate * car.recovery * abs(slide)
    rounding = 4 * rate * rate * stiff * car.knee * abs(demand) ** 3
    slid = 0.5 * (held + slipped + math.sqrt((held - slipped) ** 2 + rounding))
    fading = abs(slide) * (1 - QUICKEST_RECOVERY_PER_S * step_s)
    return math.copysign(slid, free) if slid > fading else math.copysign(fading, slide)


@kernel
def _predict(covariance: Floats, kept: float, gain: float, push_noise: float) -> None:
    """One tick on, in which speed keeps this share of its error and gains this much from an error in the vigour."""
    for column in range(3):
        covariance[0, column] += TICK_S * covariance[1, column]
        covariance[1, column] = kept * covariance[1, column] + gain * covariance[2, column]
        covariance[2, column] *= VIGOUR_KEPT
    for row in range(3):
        covariance[row, 0] += TICK_S * covariance[row, 1]
        covariance[row, 1] = kept * covariance[row, 1] + gain * covariance[row, 2]
        covariance[row, 2] *= VIGOUR_KEPT
    covariance[1, 1] += (TICK_S * push_noise) ** 2
    covariance[2, 2] += VIGOUR_WANDER**2 * (1 - VIGOUR_KEPT**2)


@kernel
def _correct(state: Floats, covariance: Floats, seen: int, error: float, noise: float) -> float:
    """Take in the error in one part of the state. Returns the deviation that was expected of it."""
    spread = covariance[seen, seen] + noise * noise
    shared = covariance[0, seen], covariance[1, seen], covariance[2, seen]
    # A jump says where the car is, but nothing more.
    credible = min(max(error, -OUTLIER_SIGMAS * math.sqrt(spread)), OUTLIER_SIGMAS * math.sqrt(spread))
    state[seen] += (error - credible) * (1.0 if seen == 0 else shared[seen] / spread)
    for row in range(3):
        state[row] += shared[row] / spread * credible
        for column in range(3):
            covariance[row, column] -= shared[row] * shared[column] / spread
    return math.sqrt(spread)


@kernel
def observe(car: Car, course: Floats, seen: Floats, throttles: Floats, trace: Floats, work: Floats) -> None:
    """Fill `trace` from an unbroken run of ticks, oldest first, with a Kalman filter on position, speed and vigour.

    `seen` holds position, speed and slip. `throttles` ends with those chosen in every tick but the last, and what it
    holds before them was chosen earlier. `trace` and the 4 × 3 `work` must be all zeros.
    """
    state, covariance, slide, shown = work[3], work[:3], 0.0, 0.0
    state[0], state[1], state[2] = seen[0, 0], max(seen[0, 1], 0.0), 1.0
    guessed = state[1] * (1 - course[cell(course, state[0]), SEEN])
    covariance[0, 0] = car.position_noise**2 + (0.05 * guessed) ** 2
    covariance[1, 1], covariance[2, 2] = car.speed_noise**2 + (0.3 * guessed) ** 2, VIGOUR_DOUBT**2
    trace[0, POSITION], trace[0, SPEED], trace[0, VIGOUR] = state[0], state[1], state[2]
    earlier, follow = len(throttles) - len(seen) + 1, STEP_S / (car.slide_lag_s + STEP_S)
    for tick in range(1, len(seen)):
        position, speed, gain = state[0], state[1], 0.0
        for substep in range(SUBSTEPS):
            chosen = max((earlier + tick - 1) * SUBSTEPS + substep - car.delay_s / STEP_S, 0.0)
            first, blend = int(chosen), chosen - int(chosen)
            old, new = throttles[first // SUBSTEPS], throttles[min((first + 1) // SUBSTEPS, len(throttles) - 1)]
            throttle, grip = state[2] * (old + blend * (new - old)), course[cell(course, position), GRIP]
            gain += STEP_S * 5 * (motor_push(car, 1.1 * throttle, speed) - motor_push(car, 0.9 * throttle, speed))
            position, speed, load, push = roll(car, course, position, speed, abs(shown), throttle, STEP_S)
            slide = swing(car, slide, load, push, grip, STEP_S)
            shown += follow * (slide - shown)
            trace[tick, LOADS + substep], trace[tick, PUSHES + substep] = load, push
        stale = car.speed_lag_s / TICK_S * (speed - state[1])
        state[0], state[1], state[2] = position, speed, 1 + VIGOUR_KEPT * (state[2] - 1)
        _predict(covariance, 1 - TICK_S * (car.friction + 0.5 * car.emf), gain, car.push_noise)

        here = cell(course, seen[tick, 0])
        if course[here, SEEN] > 0.5:
            error = seen[tick, 1] + stale - state[1]
            speed_spread = _correct(state, covariance, 1, error, car.speed_noise)
            trace[tick, SPEED_ERROR] = error / speed_spread
            error = seen[tick, 0] - state[0]
            error -= math.floor(error + 0.5)
            position_spread = _correct(state, covariance, 0, error, car.position_noise)
            trace[tick, POSITION_ERROR] = error / position_spread
            trace[tick, LOG_SPREAD] = math.log(position_spread * speed_spread)
            state[1], state[2] = max(state[1], 0.0), min(max(state[2], 0.7), 1.4)

            error = seen[tick, 2] - course[here, SLIP_BIAS] - shown
            shown, slide = shown + 0.4 * error, slide + 0.5 * error
        trace[tick, POSITION], trace[tick, SPEED], trace[tick, VIGOUR] = state[0], state[1], state[2]
        trace[tick, SLIDE] = slide


@kernel
def advance(
    car: Car, course: Floats, position: float, speed: float, slide: float, throttle: float, duration_s: float
) -> tuple[float, float, float]:
    """Position, speed and slide after holding a throttle for a tick at most."""
    step_s = duration_s / SUBSTEPS
    for _ in range(SUBSTEPS):
        grip = course[cell(course, position), GRIP]
        position, speed, load, push = roll(car, course, position, speed, 0.7 * abs(slide), throttle, step_s)
        slide = swing(car, slide, load, push, grip, step_s)
    return position, speed, slide


@kernel
def foresee(car: Car, course: Floats, state: Floats, throttles: Floats) -> tuple[float, float, float]:
    """Where a row of a trace leads while the last `throttles` arrive: the state in which the next will begin to act."""
    position, speed, slide = state[POSITION], state[SPEED], state[SLIDE]
    for back in range(min(math.ceil(car.delay_s / TICK_S), len(throttles)), 0, -1):
        duration_s, throttle = min(car.delay_s - (back - 1) * TICK_S, TICK_S), state[VIGOUR] * throttles[-back]
        position, speed, slide = advance(car, course, position, speed, slide, throttle, duration_s)
    return position - math.floor(position), speed, slide


def replay(car: Car, course: Floats, seen: Floats, throttles: Floats) -> Floats:
    """The trace of a run: see `observe`."""
    trace = np.zeros((len(seen), TRACE_COLUMNS))
    observe(car, course, seen, throttles, trace, np.zeros((4, 3)))
    return trace
