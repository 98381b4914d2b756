"""One car on its lane as time passes: delay, wandering grip, drift, laps and crashes."""

from __future__ import annotations

import math

import numpy as np

from neuroslot_simulator import physics
from neuroslot_simulator.physics import STEP_S
from neuroslot_simulator.rig import Rig

WANDER_S = 4.0
WEATHER_EVERY_S = 0.25


class SlotCar:
    """The truth about a car. It starts at rest on the start line."""

    def __init__(self, rig: Rig, rng: np.random.Generator, lane: int = 0) -> None:
        self.rig, self.lane, self._rng = rig, rig.track.lanes[lane], rng
        self._constants, self._road = physics.constants(rig.car), physics.road(self.lane, rig.car)
        self._motion = np.zeros(1, physics.MOTION)
        self._queued = np.zeros(round(rig.delay_s / STEP_S) + 1)
        self._clock = 0
        self._wander = rng.standard_normal(2)
        self._weather_due_s = 0.0
        self.lap_times_s: list[float] = []
        """Flying laps, line to line."""
        self.crashes = 0
        self.place(0.0)

    @property
    def time_s(self) -> float:
        return self._clock * STEP_S

    @property
    def position(self) -> float:
        return self.distance_m / self.lane.length_m % 1.0

    @property
    def covered(self) -> bool:
        return bool(self.lane.covered[self.lane.index(self.distance_m)])

    def place(self, distance_m: float) -> None:
        """Stand the car on its lane."""
        self.distance_m = distance_m % self.lane.length_m
        self.speed_m_s = self.slip_rad = 0.0
        self._motion[0] = (self.distance_m, 0.0, 0.0, 0.0, 1.0, 1.0)
        self._queued[:] = 0.0
        self._weather_due_s = 0.0
        self._crossed_at_s: float | None = None
        self.on_track = True

    def put_back(self) -> None:
        """As a marshal does: near where it came off, and where it can be seen."""
        distance_m = self.distance_m + self._rng.uniform(-0.1, 0.1)
        for _ in range(round(self.lane.length_m / 0.05)):
            if not any(self.lane.covered[self.lane.index(distance_m - back_m)] for back_m in (-0.05, 0, 0.1, 0.2)):
                break
            distance_m += 0.05
        self.place(distance_m)

    def advance(self, throttle: float, steps: int) -> None:
        """Let `steps` of `STEP_S` pass. A crashed car keeps the state in which it left the slot."""
        began_s, began_m, length_m = self.time_s, self.distance_m, self.lane.length_m
        if self.on_track:
            if began_s >= self._weather_due_s:
                self._change_weather()
            survived = physics.advance(
                self._motion, self._constants, self._road, length_m, self._queued, self._clock, throttle, steps
            )
            self.distance_m, self.speed_m_s, self.slip_rad, *_ = self._motion.item(0)
            if survived < steps:
                self.derail()
            elif (line_m := self.distance_m // length_m * length_m) > began_m:
                crossed_at_s = began_s + steps * STEP_S * (line_m - began_m) / (self.distance_m - began_m)
                if self._crossed_at_s is not None:
                    self.lap_times_s.append(crossed_at_s - self._crossed_at_s)
                self._crossed_at_s = crossed_at_s
        self._clock += steps

    def derail(self) -> None:
        self.crashes += self.on_track
        self.on_track = False

    def _change_weather(self) -> None:
        rig, kept = self.rig, math.exp(-WEATHER_EVERY_S / WANDER_S)
        self._weather_due_s = self.time_s + WEATHER_EVERY_S
        self._wander = kept * self._wander + math.sqrt(1 - kept**2) * self._rng.standard_normal(2)
        drifted = 1 - math.exp(-self.time_s / rig.drift_s)
        self._motion["grip_scale"] = 1 + rig.grip_wander * self._wander[0] + rig.grip_drift * drifted
        self._motion["motor_scale"] = 1 + rig.grip_wander / 4 * self._wander[1] + rig.motor_drift * drifted
