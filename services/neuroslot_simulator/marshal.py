"""A crash as the camera sees it: the wreck comes to rest, and a hand puts it back."""

from __future__ import annotations

import cmath
import math
from enum import StrEnum

import numpy as np

from neuroslot_simulator.car import SlotCar
from neuroslot_simulator.scene import Pose, pose_in_slot
from neuroslot_simulator.track import LANE_OFFSET_M

SKID_S = 0.1
REACH_S, CARRY_S, HOLD_S, LEAVE_S = 0.5, 0.5, 0.6, 0.4
REACH_M = 1.3
HAND_OVER_M = 0.12


class Wreck(StrEnum):
    FLUNG = "flung"
    """Off the side of the track."""
    SPUN = "spun"
    """On its lane, but across it."""
    DEAD = "dead"
    """Stopped short, and still straight in its lane."""
    OTHER_LANE = "other_lane"


class Recovery:
    """Begins when `car` has crashed. The marshal reaches for it after `wait_s`."""

    def __init__(self, car: SlotCar, wreck: Wreck, wait_s: float, rng: np.random.Generator) -> None:
        self._car, self._crashed_at_s, self._reach_at_s = car, car.time_s, car.time_s + wait_s
        self._left = left = pose_in_slot(car)
        forward = cmath.rect(1, cmath.phase(left.velocity) if car.speed_m_s else left.heading_rad)
        spin = math.copysign(1, car.slip_rad)
        travel, turn_rad = {
            Wreck.FLUNG: (SKID_S * car.speed_m_s - 1j * spin * rng.uniform(0.12, 0.18), spin * rng.uniform(1.0, 2.6)),
            Wreck.SPUN: (0.3 * SKID_S * car.speed_m_s, spin * rng.uniform(1.2, 1.8) - car.slip_rad),
            Wreck.DEAD: (0.0, -car.slip_rad),
            Wreck.OTHER_LANE: (0.4 * SKID_S * car.speed_m_s - 2j * LANE_OFFSET_M, -car.slip_rad),
        }[wreck]
        self._rest = Pose(left.at + forward * travel, left.heading_rad + turn_rad, 0j, left.on_bridge)
        self._outwards_rad = cmath.phase(self._rest.at - car.lane.points.mean())
        self._placed: Pose | None = None

    def update(self, time_s: float) -> tuple[Pose | None, Pose | None]:
        """The car's pose until it is back in its slot, and the hand's while it is there. Puts the car back in time."""
        since_s = time_s - self._reach_at_s
        if since_s < REACH_S:
            remaining = math.exp(-max(time_s - self._crashed_at_s, 0.0) / SKID_S)
            skidding = _between(self._rest, self._left, remaining)
            wreck = skidding._replace(velocity=(self._rest.at - self._left.at) * remaining / SKID_S)
            return wreck, self._hand(self._rest, 1 - since_s / REACH_S) if since_s > 0 else None
        if self._placed is None:
            self._car.put_back()
            self._placed = pose_in_slot(self._car)
            turn_rad = math.remainder(self._placed.heading_rad - self._rest.heading_rad, math.tau)
            self._placed = self._placed._replace(heading_rad=self._rest.heading_rad + turn_rad)
        if since_s < REACH_S + CARRY_S:
            carried = _between(self._rest, self._placed, _eased((since_s - REACH_S) / CARRY_S))
            return carried, self._hand(carried, 0.0)
        leaving = (since_s - REACH_S - CARRY_S - HOLD_S) / LEAVE_S
        return None, self._hand(self._placed, max(leaving, 0.0)) if leaving < 1 else None

    def holds_the_car(self, time_s: float) -> bool:
        return time_s < self._reach_at_s + REACH_S + CARRY_S + HOLD_S

    def _hand(self, car: Pose, away: float) -> Pose:
        return Pose(
            car.middle + cmath.rect(0.03 + REACH_M * _eased(away), self._outwards_rad), self._outwards_rad + math.pi
        )


def _between(start: Pose, end: Pose, share: float) -> Pose:
    heading_rad = start.heading_rad + share * (end.heading_rad - start.heading_rad)
    return Pose(start.at + share * (end.at - start.at), heading_rad, 0j, start.on_bridge)


def _eased(share: float) -> float:
    return share * share * (3 - 2 * share)
