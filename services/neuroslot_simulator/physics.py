"""The car's motion: a DC motor pushes the guide along the slot, and the body swings behind it on two saturating tyres.

The kernels take a car's constants and its motion as records of the dtypes below.
"""

from __future__ import annotations

import math
from dataclasses import astuple, fields
from typing import Any

import numpy as np
from numba import njit
from scipy.ndimage import uniform_filter1d

from neuroslot.records import Floats
from neuroslot_simulator.rig import Car
from neuroslot_simulator.track import SPACING_M, Lane

STEP_S = 1 / 300
WHEELBASE_M = 0.1
"""From the guide pin to the rear axle."""
MECHANICAL_SHARE = 0.35
"""Of the losses that grow with speed. The rest is back EMF, which slows the car only if the box brakes."""
ROLLING_SHARE = 0.8
"""Rolling friction, as a share of what holds a car at rest."""
GUIDE_FRICTION = 0.02
TYRE_SCRUB = 0.2
DRIVE_SHARE = 0.55
"""How much of the drive's force is taken from the tyres' sideways grip."""
TYRE_LEAD_S = 0.02
SWING_DAMPING_PER_S = 22.0
MAGNET_REACH_RAD = 0.14
BORDER_RAD = 0.3

CONSTANTS = np.dtype([(field.name, np.float64) for field in fields(Car)])
MOTION = np.dtype(
    [(name, np.float64) for name in ("distance_m", "speed_m_s", "slip_rad", "swing_rad_s", "grip_scale", "motor_scale")]
)


def constants(car: Car) -> Any:
    """An array of one `CONSTANTS` record."""
    return np.array([astuple(car)], CONSTANTS)


def road(lane: Lane, car: Car) -> Floats:
    """For each point of the lane: the curvature under the car's wheelbase, and the largest slip that it survives."""
    points = 2 * round(WHEELBASE_M / SPACING_M / 2) + 1
    under_the_car = uniform_filter1d(lane.curvature, points, mode="wrap", origin=points // 2)
    return np.column_stack([under_the_car, car.slip_limit_rad + BORDER_RAD * lane.border])


@njit(cache=True, error_model="numpy")
def integrate(motion: Any, car: Any, road: Floats, length_m: float, throttle: float, step_s: float) -> bool:
    """Move on by one short step, in place. False if the car has left the slot."""
    speed, slip = motion.speed_m_s, motion.slip_rad
    here = int(motion.distance_m / length_m * len(road)) % len(road)
    sideways = road[here, 0] * speed * speed
    off_the_rails = (slip / MAGNET_REACH_RAD) ** 4
    grip = (car.grip + car.magnet / (1 + off_the_rails)) * motion.grip_scale

    push = throttle * motion.motor_scale
    drive = (car.speed_per_throttle * push - (1 - MECHANICAL_SHARE) * speed) / car.response_s
    drive = min(max(drive, -grip if car.brakes else 0.0), grip)
    lead = slip + TYRE_LEAD_S * motion.swing_rad_s
    tyres = lead * math.sqrt((grip**2 - (DRIVE_SHARE * drive) ** 2) / (lead**2 + car.softness_rad**2))

    losses = (MECHANICAL_SHARE * speed + ROLLING_SHARE * car.start_throttle * car.speed_per_throttle) / car.response_s
    scrub = GUIDE_FRICTION * abs(sideways) + TYRE_SCRUB * abs(tyres * slip)
    if speed > 0.0 or push > car.start_throttle:
        motion.speed_m_s = max(speed + (drive - losses - scrub) * step_s, 0.0)
    motion.distance_m += 0.5 * (speed + motion.speed_m_s) * step_s

    # A body at an angle feels less of the bend's pull, which is what lets a slide be held.
    swing = (sideways * (1 - 0.5 * slip * slip) - tyres) / WHEELBASE_M - SWING_DAMPING_PER_S * motion.swing_rad_s
    motion.swing_rad_s += swing * step_s
    motion.slip_rad += motion.swing_rad_s * step_s
    return bool(abs(motion.slip_rad) <= road[here, 1] and abs(sideways) <= car.tipping * motion.grip_scale)


@njit(cache=True, error_model="numpy")
def advance(
    motion: Any, car: Any, road: Floats, length_m: float, queued: Floats, clock: int, throttle: float, steps: int
) -> int:
    """Take `steps` steps, with the throttle passing through the ring `queued`. Returns how many were survived."""
    for step in range(steps):
        queued[(clock + step) % len(queued)] = throttle
        if not integrate(motion[0], car[0], road, length_m, queued[(clock + step + 1) % len(queued)], STEP_S):
            return step
    return steps
