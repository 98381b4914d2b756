"""The whole table as time passes: our car, perhaps a rival, and the marshal who looks after both."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from neuroslot_simulator.car import SlotCar
from neuroslot_simulator.marshal import HAND_OVER_M, Recovery, Wreck
from neuroslot_simulator.physics import ROLLING_SHARE, STEP_S
from neuroslot_simulator.rig import Rig
from neuroslot_simulator.scene import Pose, Scene, pose_in_slot
from neuroslot_simulator.track import SPACING_M

RIVAL_PACE = 0.8


class Entrant:
    """A car with its marshal."""

    def __init__(self, rig: Rig, rng: np.random.Generator, lane: int, marshal_s: float) -> None:
        self.car, self._rng, self._marshal_s = SlotCar(rig, rng, lane), rng, marshal_s
        self._recovery: Recovery | None = None
        self.pose = pose_in_slot(self.car)
        self.hand: Pose | None = None
        self.in_slot = True
        self.stuck = False
        """As with a dirty braid: power does not reach the motor."""

    @property
    def under_hand(self) -> bool:
        return self.hand is not None and abs(self.hand.at - self.pose.middle) < HAND_OVER_M

    def crash(self, wreck: Wreck) -> None:
        self.car.derail()
        self._recovery = Recovery(self.car, wreck, self._marshal_s, self._rng)

    def advance_to(self, time_s: float, throttle: float) -> None:
        car = self.car
        held = self._recovery is not None and self._recovery.holds_the_car(time_s)
        was_on_track = car.on_track
        car.advance(0.0 if held or self.stuck else throttle, max(int((time_s - car.time_s) / STEP_S + 1e-6), 0))
        if was_on_track and not car.on_track:
            self.crash(Wreck.FLUNG if self._rng.random() < 0.7 else Wreck.SPUN)
        wreck = None
        if self._recovery:
            wreck, self.hand = self._recovery.update(time_s)
            if wreck is None and self.hand is None:
                self._recovery = None
        self.in_slot = wreck is None
        self.pose = wreck or pose_in_slot(car, time_s - car.time_s)


class Race:
    def __init__(self, rig: Rig, seed: int = 0, rival_from_s: float | None = None, marshal_s: float = 2.0) -> None:
        """With `rival_from_s`, a second car waits on the other lane and drives from then on."""
        rng = np.random.default_rng(seed)
        self.ours = Entrant(rig, rng, 0, marshal_s)
        self.rival = None if rival_from_s is None else Entrant(replace(rig, delay_s=0.0), rng, 1, marshal_s)
        self._rival_from_s = rival_from_s or 0.0
        self.time_s = 0.0

    def advance_to(self, time_s: float, throttle: float) -> None:
        """`throttle` is what the lane has had since the last call."""
        self.time_s = time_s
        self.ours.advance_to(time_s, throttle)
        if self.rival:
            pace = RIVAL_PACE + 0.03 * math.sin(time_s / 3) if time_s >= self._rival_from_s else 0.0
            self.rival.advance_to(time_s, scripted_throttle(self.rival.car, pace))

    def scene(self) -> Scene:
        entrants = [self.ours, self.rival] if self.rival else [self.ours]
        hands = tuple(entrant.hand for entrant in entrants if entrant.hand)
        return Scene(self.time_s, tuple(entrant.pose for entrant in entrants), hands)


def scripted_throttle(car: SlotCar, pace: float, top_m_s: float = 3.0) -> float:
    """A driver who knows the truth, and takes each bend at the share `pace` of the speed that the grip allows."""
    if not pace:
        return 0.0
    lane, model = car.lane, car.rig.car
    ahead = np.arange(0, 300, 6)
    curvature = np.abs(lane.curvature.take(lane.index(car.distance_m - 0.1) + ahead, mode="wrap")) + 1e-6
    slowing = (2.5 if model.brakes else 1.0) * np.maximum(ahead * SPACING_M - 0.25, 0)
    grip = min(model.grip + model.magnet, model.tipping)
    wanted_m_s = min(math.sqrt((pace**2 * grip / curvature + 2 * slowing).min()), top_m_s)
    steady = ROLLING_SHARE * model.start_throttle + wanted_m_s / model.speed_per_throttle
    return min(max(steady + 0.3 * (wanted_m_s - car.speed_m_s), 0.0), 1.0)
