"""The article's own environment: CarRacing without grass."""

from __future__ import annotations

from typing import Any

from gymnasium.envs.box2d.car_racing import CarRacing

from neuroslot_carracing.recipes import NO_GRASS_POINTS


class NoGrassCarRacing(CarRacing):
    """The episode ends, with 100 points lost, as soon as no wheel is on the road."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = super().step(action)
        if self.car and not terminated and not any(wheel.tiles for wheel in self.car.wheels):
            return observation, reward - NO_GRASS_POINTS, True, truncated, {"lap_finished": False}
        return observation, reward, terminated, truncated, info
