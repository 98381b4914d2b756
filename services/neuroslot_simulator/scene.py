"""Where everything that moves is at one instant. Points are complex, in metres."""

from __future__ import annotations

import cmath
from typing import NamedTuple

from neuroslot_simulator.car import SlotCar
from neuroslot_simulator.physics import WHEELBASE_M


class Pose(NamedTuple):
    at: complex
    """A car's guide pin, or a hand's palm."""
    heading_rad: float
    velocity: complex = 0j
    on_bridge: bool = False

    @property
    def middle(self) -> complex:
        """Of a car's body."""
        return self.at - cmath.rect(0.055, self.heading_rad)


class Scene(NamedTuple):
    time_s: float
    cars: tuple[Pose, ...]
    hands: tuple[Pose, ...] = ()


def pose_in_slot(car: SlotCar, ahead_s: float = 0.0) -> Pose:
    """With no slip, the rear axle follows the lane too, so in a bend the body lies along a chord."""
    lane, distance_m = car.lane, car.distance_m + car.speed_m_s * ahead_s
    pin = lane.point(distance_m)
    heading_rad = cmath.phase(pin - lane.point(distance_m - WHEELBASE_M)) + car.slip_rad
    velocity = cmath.rect(car.speed_m_s, cmath.phase(lane.point(distance_m + 0.005) - pin))
    on_bridge = lane.bridge[lane.index(distance_m + 0.03)] or lane.bridge[lane.index(distance_m - 0.15)]
    return Pose(pin, heading_rad, velocity, bool(on_bridge))
