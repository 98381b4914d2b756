"""Drives a policy round an imagined track, to see whether it is worth real laps."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from neuroslot.history import History
from neuroslot.policies.dyna_car import CURVATURE, SLIDE_CAP, SLIP_BIAS, Car, advance, cell
from neuroslot.policies.kinds import Policy
from neuroslot.records import TICK_S, Floats

RUN_UP_TICKS = 30
LONGEST_TICKS = 1200


class Rehearsal(NamedTuple):
    lap_s: float
    """Infinite if it never got round."""
    widest_slide: float
    """In slide caps."""
    highest_load: float
    states: Floats
    """A row of position, speed and slide for each tick."""


def rehearse(policy: Policy, car: Car, course: Floats, laps: int = 1) -> Rehearsal:
    """A start from rest and some flying laps, with delay and without noise."""
    history, states = History(), []
    position = speed = slide = shown = widest = highest = 0.0
    whole, part_s = int(car.delay_s // TICK_S), car.delay_s % TICK_S
    finish, follow = math.inf, 1 - math.exp(-TICK_S / car.slide_lag_s)
    for tick in range(laps * LONGEST_TICKS):
        here = cell(course, position)
        widest = max(widest, abs(slide) / course[here, SLIDE_CAP])
        highest = max(highest, speed**2 * abs(course[here, CURVATURE]))
        history.observe(position % 1.0, speed, course[here, SLIP_BIAS] + shown)
        states.append((position, speed, shown))
        history.apply(policy.throttle(history, None))
        if tick == RUN_UP_TICKS:
            finish = position + laps
        before, slid = position, slide
        position, speed, slide = advance(car, course, position, speed, slide, history.throttle[whole + 1], part_s)
        position, speed, slide = advance(car, course, position, speed, slide, history.throttle[whole], TICK_S - part_s)
        shown += follow * (0.5 * (slid + slide) - shown)
        if position >= finish:
            lap_s = (tick - RUN_UP_TICKS + (finish - before) / (position - before)) * TICK_S / laps
            return Rehearsal(lap_s, float(widest), float(highest), np.array(states))
    return Rehearsal(math.inf, float(widest), float(highest), np.array(states))
