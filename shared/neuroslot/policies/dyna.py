"""The dyna-nfq policy: foresee the state in which a throttle will act, and take the throttle with the lowest Q.

Q(state, throttle) is one tick's cost plus the fitted value of the state that the model expects next. That keeps the
table small, and lets the policy choose among finer throttles than the fit tried.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from neuroslot.history import DEPTH, History
from neuroslot.policies.dyna_car import (
    CEILING,
    COLUMNS,
    CURVATURE,
    GRIP,
    KNOT,
    PACE,
    POSITION,
    SCALE,
    SLIDE_CAP,
    VIGOUR,
    Car,
    advance,
    cell,
    foresee,
    interpolate,
    kernel,
    motor_push,
    replay,
    within,
)
from neuroslot.policies.file import PolicyError, PolicyFile
from neuroslot.records import TICK_S, Floats

Values = NDArray[np.float32]
"""Ticks lost against the course's pace, by knot, (speed / pace)⁴ and slide / cap. The knots run on past the lap."""

THROTTLES = 41
WIDEST_SLIDE = 1.25
"""Where the table ends, in slide caps."""
FREE_SLIDE = 0.7
SLIDE_COST = 1.0
"""Ticks, for each tick at the slide cap. The cost sets in gently at `FREE_SLIDE` caps."""
HASTE_POWER = 4
"""Crowds the table's speeds towards the pace, where the limit is."""
OVERSPEED_COST = 10.0
LONGEST_DELAY_S = 0.33


@kernel
def value(course: Floats, values: Values, position: float, speed: float, slide: float) -> float:
    """The cost of being in a state, and of all that follows. `position` may run on into the next laps."""
    here, lap = cell(course, position), math.floor(position)
    knots, speeds, slides = values.shape
    per_lap = 2 * course[-1, KNOT] - course[-2, KNOT]
    knot = interpolate(course, position, KNOT) if here + 1 < len(course) else course[here, KNOT]
    knot = within(knot + lap * per_lap, knots)
    haste = (speed / interpolate(course, position, PACE)) ** HASTE_POWER
    sliding = abs(slide) / course[here, SLIDE_CAP]
    wide = max(sliding - FREE_SLIDE, 0.0) / (1 - FREE_SLIDE)
    cost = SLIDE_COST * wide * min(wide, 1.0) + OVERSPEED_COST * max(haste - 1, 0.0)

    haste, sliding = within(haste * (speeds - 1), speeds), within(sliding / WIDEST_SLIDE * (slides - 1), slides)
    k, v, s = int(knot), int(haste), int(sliding)
    for row, share in ((k, k + 1 - knot), (k + 1, knot - k)):
        slower = values[row, v, s] + (sliding - s) * (values[row, v, s + 1] - values[row, v, s])
        faster = values[row, v + 1, s] + (sliding - s) * (values[row, v + 1, s + 1] - values[row, v + 1, s])
        cost += share * (slower + (haste - v) * (faster - slower))
    return float(cost)


@kernel
def tick_cost(course: Floats, start: float, end: float) -> float:
    """The share of a tick that was lost against the course's pace. Summed over a lap, it ranks policies by lap time."""
    return 1 - (end - start) / (TICK_S * interpolate(course, 0.5 * (start + end), PACE))


@kernel
def q_value(
    car: Car, course: Floats, values: Values, position: float, speed: float, slide: float, throttle: float
) -> float:
    reached, speed, slide = advance(car, course, position, speed, slide, throttle, TICK_S)
    return tick_cost(course, position, reached) + value(course, values, reached, speed, slide)


@kernel
def _decide(car: Car, course: Floats, values: Values, now: Floats, throttles: Floats) -> float:
    position, speed, slide = foresee(car, course, now, throttles)
    here, vigour, ceiling = cell(course, position), now[VIGOUR], course[cell(course, now[POSITION]), CEILING]
    best, lowest = 0.0, 1e30
    for level in range(THROTTLES):
        throttle = ceiling * level / (THROTTLES - 1)
        # Among throttles that do the same, as on spinning or coasting wheels, take the lowest.
        q = q_value(car, course, values, position, speed, slide, vigour * throttle) + 1e-3 * throttle
        if q < lowest:
            best, lowest = throttle, q
    if motor_push(car, vigour * best, speed / course[here, SCALE]) >= car.traction:
        best += 0.08  # only asking for more can show that there is more
    if speed < 0.25 * course[here, PACE] and speed * speed * abs(course[here, CURVATURE]) < 0.1 * course[here, GRIP]:
        best = max(best, throttles[-1] + 0.03)  # static friction may hold a car that the model expects to move
    return float(max(min(best, ceiling, 1.0), 0.0))


class DynaPolicy:
    def __init__(self, file: PolicyFile) -> None:
        self.car = Car(*(float(file.parameter(name, -1e4, 1e4)) for name in Car._fields))
        self.course = np.ascontiguousarray(file.tensor("course", None, COLUMNS), np.float64)
        self.values = np.array(file.tensor("values", None, None, None), np.float32, order="C")
        file.parameter("delay_s", 0.0, LONGEST_DELAY_S)
        for name in ("position_noise", "speed_noise", "slide_lag_s"):
            file.parameter(name, 1e-9, 1.0)
        if min(len(self.course), *self.values.shape) < 2 or self.course[:, [SCALE, GRIP, SLIDE_CAP, PACE]].min() <= 0:
            raise PolicyError("the policy's tables are too small, or hold a grip or pace of 0; train it again")

    def throttle(self, history: History, explore: np.random.Generator | None) -> float:
        # The oldest ticks lend only their throttles, which act in the ticks that the observer does replay.
        ticks = min(history.step + 1, DEPTH - math.ceil(self.car.delay_s / TICK_S) + 1)
        seen = np.empty((ticks, 3))
        for column, values in enumerate((history.position, history.speed, history.slip_rad)):
            seen[::-1, column] = values[:ticks]
        throttles = history.throttle[::-1].copy()
        now = replay(self.car, self.course, seen, throttles)[-1]
        return float(_decide(self.car, self.course, self.values, now, throttles))


def warm_up() -> None:
    """Compile or load the kernels now. Compiling takes seconds and holds the GIL, so do it before anything drives."""
    car, values = Car(*[0.1] * len(Car._fields)), np.zeros((2, 2, 2), np.float32)
    course, throttles = np.ones((2, COLUMNS)), np.zeros(DEPTH)
    _decide(car, course, values, replay(car, course, np.zeros((1, 3)), throttles)[-1], throttles)
