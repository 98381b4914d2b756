"""A Gymnasium environment in the place of camera, box and marshal."""

from __future__ import annotations

from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np

from neuroslot.driving import Driver
from neuroslot.errors import NeuroslotError
from neuroslot.lane import LaneMap
from neuroslot.records import TICK_S, CarState, Status

DEFAULT_ENV = "neuroslot_simulator:SlotCar-v0"

Env: TypeAlias = gym.Env[Any, Any]


def make_env(env_id: str) -> Env:
    """The environment `module:Name-v0`, if it has a slot car's spaces. The caller closes it."""
    try:
        env = gym.make(env_id, disable_env_checker=True)
    except (gym.error.Error, ImportError, ValueError) as error:
        raise NeuroslotError(f"cannot make {env_id!r}: {error} (an id is module:Name-v0, on PYTHONPATH)") from error
    if (env.observation_space.shape, env.action_space.shape) != ((4,), (1,)):
        env.close()
        raise NeuroslotError(
            f"{env_id!r} is no slot car: it must observe position, speed, slip and on-track, and take a throttle"
        )
    return env


class EnvTrack:
    """Starts the environment afresh, and lets a Driver drive it one step at a time."""

    def __init__(self, env: Env, seed: int) -> None:
        self._env = env
        self._observation, info = env.reset(seed=seed)
        if "lane_xy" not in info:
            raise NeuroslotError("the environment's reset() must give the lane as info['lane_xy']")
        self.lane = LaneMap.from_points(info["lane_xy"])
        self.steps = 0
        self._hidden = False

    @property
    def time_s(self) -> float:
        return self.steps * TICK_S

    def step(self, driver: Driver) -> None:
        throttle = driver.drive(self._state())
        self._observation, _, crashed, truncated, info = self._env.step(np.array([throttle], np.float32))
        self._hidden = bool(info.get("hidden"))
        self.steps += 1
        if crashed or truncated:
            driver.drive(self._state(crashed))
        if crashed or truncated or driver.waiting_for:
            self.put_back(driver)

    def put_back(self, driver: Driver) -> None:
        driver.halt("the car to be put back")
        driver.retry()
        self._observation, _ = self._env.reset()
        self._hidden = False

    def _state(self, crashed: bool = False) -> CarState:
        position, speed, slip_rad, on_track = self._observation.tolist()
        status = Status.HIDDEN if self._hidden else Status.ON_TRACK
        if crashed or on_track < 0.5:
            status = Status.OFF_TRACK
        return CarState(self.time_s, status, position % 1.0, speed, slip_rad, self.lane.track_id)
