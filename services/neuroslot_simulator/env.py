"""The simulator as a Gymnasium environment, faster than real time."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from numpy.typing import NDArray

from neuroslot.records import TICK_S
from neuroslot_simulator.car import SlotCar
from neuroslot_simulator.physics import STEP_S
from neuroslot_simulator.rig import Rig, built_in_rig

Vector: TypeAlias = NDArray[np.float32]

LANE_POINTS = 400
STEPS_PER_TICK = round(TICK_S / STEP_S)
NOISE = np.array([0.003, 0.03, 0.02])
"""Of distance in m, speed in m/s and slip in rad."""
_BELOW_ONE = float(np.nextafter(np.float32(1), np.float32(0)))


class SlotCarEnv(gymnasium.Env[Vector, Vector]):
    """One step is 1/15 s.

    The observation is `[position in laps, speed in laps/s, slip in rad, on track]`, delayed and noisy. Under cover it
    is predicted from the last sighting, and `info["hidden"]` is true. The action is `[throttle]`. The reward is the
    progress in laps, or -1 for a crash, which alone terminates. `reset(seed=n)` starts afresh; `reset()` puts the car
    back at rest near where it was. `info["lane_xy"]` from `reset` is the lane as evenly spaced points.
    """

    def __init__(self, track: str | Path = "club", magnet: bool = False, rig: Rig | None = None) -> None:
        """A stock car on `track`, or a whole `rig`."""
        self.rig = rig or built_in_rig(track, magnet)
        self.observation_space = gymnasium.spaces.Box(
            np.array([0, -1, -math.pi, 0], np.float32), np.array([1, 10, math.pi, 1], np.float32)
        )
        self.action_space = gymnasium.spaces.Box(0.0, 1.0, (1,), np.float32)
        self._lane_xy = self.rig.lane.xy(LANE_POINTS)
        self._started = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Vector, dict[str, Any]]:
        """`options={"position": p}` stands the car there."""
        super().reset(seed=seed)
        if seed is None and self._started:
            self.car.put_back()
        else:
            self.car: SlotCar = SlotCar(self.rig, self.np_random)
            """The truth, for judging a learner and never for it to read."""
            self._noise: list[list[float]] = []
            self._started = True
        if options and "position" in options:
            self.car.place(options["position"] * self.rig.lane.length_m)
        return self._observe(hidden=False), {"lane_xy": self._lane_xy.copy()}

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        car, throttle = self.car, float(action[0])
        if not math.isfinite(throttle):
            raise ValueError(f"the throttle must be a number from 0 to 1, not {throttle}")
        began_m = car.distance_m
        car.advance(min(max(throttle, 0.0), 1.0), STEPS_PER_TICK)
        hidden = car.on_track and car.covered
        reward = (car.distance_m - began_m) / car.lane.length_m if car.on_track else -1.0
        return self._observe(hidden), reward, not car.on_track, False, {"hidden": hidden}

    def _observe(self, hidden: bool) -> Vector:
        car, length_m = self.car, self.car.lane.length_m
        if hidden:
            distance_m, speed_m_s, _ = self._seen
            self._seen: tuple[float, float, float] = distance_m + speed_m_s * TICK_S, speed_m_s, 0.0
        else:
            if not self._noise:  # drawn in bulk, since one draw costs more than the physics
                self._noise = (self.np_random.standard_normal((256, 3)) * NOISE * self.rig.sensor_noise).tolist()
            noise = self._noise.pop()
            self._seen = car.distance_m + noise[0], car.speed_m_s + noise[1], car.slip_rad + noise[2]
        distance_m, speed_m_s, slip_rad = self._seen
        position = min(distance_m / length_m % 1.0, _BELOW_ONE)
        return np.array([position, speed_m_s / length_m, slip_rad, car.on_track], np.float32)
