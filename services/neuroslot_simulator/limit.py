"""Yardsticks for a rig: its fastest possible lap, and its laps at a constant throttle."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import njit

from neuroslot.records import Floats
from neuroslot_simulator import physics
from neuroslot_simulator.car import SlotCar
from neuroslot_simulator.physics import STEP_S, integrate
from neuroslot_simulator.rig import Rig

STAGE_M = 0.08
THROTTLES = (0.0, 0.2, 0.35, 0.5, 0.7, 1.0)
SPEED_CELL_M_S, SLIP_CELL_RAD, SWING_CELL_RAD_S = 0.01, 0.06, 0.8
SPEED_CELLS, SLIP_CELLS, SWING_CELLS = 800, 41, 21
RUN_UP_M = 4.0
"""Driven before and after the timed lap, so that it neither starts from rest nor ends in a dash that cannot be kept."""


def fastest_lap_s(rig: Rig) -> float:
    """The fastest flying lap with no noise, delay or drift, by dynamic programming on the true state.

    Every 8 cm the search tries each throttle from each state, and keeps the earliest arrival in each cell of speed,
    slip and swing. States are never rounded, so the lap that it returns can be driven.
    """
    lane, car = rig.lane, rig.car
    road = physics.road(lane, car)
    slowest_m_s = 0.6 * math.sqrt((car.grip + car.magnet) / np.abs(lane.curvature).max())
    cells = SPEED_CELLS * SLIP_CELLS * SWING_CELLS
    motions = np.zeros((2, cells + 1), physics.MOTION)
    motions[0, 0] = (0.0, slowest_m_s, 0.0, 0.0, 1.0, 1.0)
    times_s = np.zeros((2, cells + 1, 3))
    slots = np.empty(cells, np.int32)
    constants = physics.constants(car)

    per_lap = round(lane.length_m / STAGE_M)
    run_up, count = round(RUN_UP_M / STAGE_M), 1
    for stage in range(per_lap + 2 * run_up):
        now, then = stage % 2, 1 - stage % 2
        if stage in (run_up, run_up + per_lap):
            times_s[now, :count, 1 if stage == run_up else 2] = times_s[now, :count, 0]
        slots[:] = -1
        goal_m = (stage + 1) * lane.length_m / per_lap
        count = _expand(
            *(motions[now, :count], times_s[now], motions[then], times_s[then], slots),
            *(constants, road, lane.length_m, goal_m, slowest_m_s),
        )
    _, began_s, ended_s = min(times_s[then, :count].tolist())
    return float(ended_s - began_s)


@njit(cache=True, error_model="numpy")
def _expand(
    motions: Any,
    times_s: Floats,
    next_motions: Any,
    next_times_s: Floats,
    slots: Any,
    car: Any,
    road: Floats,
    length_m: float,
    goal_m: float,
    slowest_m_s: float,
) -> int:
    """Drive every state on to `goal_m` at every throttle. Returns how many cells are reached."""
    count = 0
    for source in range(len(motions)):
        for throttle in THROTTLES:
            next_motions[count] = motions[source]
            motion, time_s, alive = next_motions[count], times_s[source, 0], True
            while alive and motion.distance_m < goal_m - 1e-4:
                step_s = min(STEP_S, (goal_m - motion.distance_m) / motion.speed_m_s)
                alive = integrate(motion, car[0], road, length_m, throttle, step_s) and motion.speed_m_s >= slowest_m_s
                time_s += step_s
            if not alive:
                continue
            cell = min(int(motion.speed_m_s / SPEED_CELL_M_S), SPEED_CELLS - 1)
            cell = cell * SLIP_CELLS + _centred_cell(motion.slip_rad / SLIP_CELL_RAD, SLIP_CELLS)
            cell = cell * SWING_CELLS + _centred_cell(motion.swing_rad_s / SWING_CELL_RAD_S, SWING_CELLS)
            if slots[cell] < 0:
                slots[cell] = count
                count += 1
            elif time_s >= next_times_s[slots[cell], 0]:
                continue
            slot = slots[cell]
            next_motions[slot] = motion
            next_times_s[slot, 0] = time_s
            next_times_s[slot, 1] = times_s[source, 1]
            next_times_s[slot, 2] = times_s[source, 2]
    return count


@njit(cache=True)
def _centred_cell(value: float, cells: int) -> int:
    return min(max(int(value + cells / 2), 0), cells - 1)


def constant_lap_s(rig: Rig, throttle: float) -> float:
    """The flying lap at one throttle with no noise; infinite if the car crashes or does not get round."""
    car = SlotCar(rig.ideal(), np.random.default_rng(0))
    while car.on_track and not car.lap_times_s and (car.time_s < 1 or car.speed_m_s > 0.05):
        car.advance(throttle, 10)
    return car.lap_times_s[0] if car.lap_times_s else math.inf
