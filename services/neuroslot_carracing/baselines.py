"""Stable-Baselines3's DQN and PPO, for comparison. They get the fast simulator too, and end as policy files."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from neuroslot.policies.carracing import LAYOUTS
from neuroslot.policies.carracing_network import Network
from neuroslot.policies.carracing_sight import Bytes, Singles
from neuroslot_carracing.practice import CARS, Practice, Validation
from neuroslot_carracing.recipes import Recipe
from neuroslot_carracing.replay import REWARD_SCALE
from neuroslot_carracing.run_record import RunRecord
from neuroslot_carracing.steps import training_reward

VALIDATIONS = 5


class PracticeEnv(VecEnv):
    """The same practice that our actors get."""

    def __init__(self, recipe: Recipe, record: RunRecord) -> None:
        self._recipe, self._record, design = recipe, record, recipe.design
        self._practice = Practice(recipe, design, CARS, (record.seed,))
        self._actions = np.zeros(CARS, np.int64)
        self.scores: list[float] = []
        pictures = spaces.Box(0, 255, (design.stack, *design.picture_shape), np.uint8)
        super().__init__(CARS, pictures, spaces.Discrete(len(design.actions)))

    def reset(self) -> Bytes:
        return self._practice.drivers.sight.pictures.transpose(0, 3, 1, 2).copy()

    def step_async(self, actions: NDArray[np.int64]) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        before = self.reset()
        steps = self._practice.drive(lambda *_: self._actions, 0.0, 1)
        rewards, terminal = training_reward(self._recipe, steps.rows[0])
        self._record.frames, self._record.decisions = self._record.frames + steps.frames, self._record.decisions + CARS
        self.scores += steps.scores
        ended = self._practice.drivers.first
        # Practice keeps no picture of an episode's very end, so a time limit bootstraps from the one before.
        infos = [
            {"terminal_observation": before[car], "TimeLimit.truncated": not terminal[car]} if ended[car] else {}
            for car in range(CARS)
        ]
        return self.reset(), REWARD_SCALE * rewards, ended, infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [None] * CARS

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * CARS

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise TypeError("the cars are not separate environments")

    def env_method(self, method_name: str, *method_args: Any, indices: Any = None, **method_kwargs: Any) -> list[Any]:
        raise TypeError("the cars are not separate environments")

    def close(self) -> None:
        """It holds nothing but memory."""


def build_model(recipe: Recipe, env: PracticeEnv, seed: int) -> DQN | PPO:
    """Its own defaults, but for those that assume one environment and hours of training."""
    shared: dict[str, Any] = {"gamma": recipe.discount, "seed": seed}
    if recipe.learner == "sb3-ppo":
        return PPO("CnnPolicy", env, n_steps=32, batch_size=128, n_epochs=4, ent_coef=0.01, **shared)
    pace = {"learning_starts": 5000, "train_freq": 1, "gradient_steps": 2, "target_update_interval": 1000}
    return DQN("CnnPolicy", env, 3e-4, recipe.replay, batch_size=64, **pace, **shared)  # type: ignore[arg-type]


def exported_weights(model: DQN | PPO) -> dict[str, Singles]:
    policy: Any = model.policy
    trunk, head = (
        (policy.q_net.features_extractor, policy.q_net.q_net[0])
        if isinstance(model, DQN)
        else (policy.features_extractor, policy.action_net)
    )
    layers = {f"conv{index}": trunk.cnn[2 * index] for index in range(3)} | {"dense0": trunk.linear[0], "head": head}
    weights = {
        f"{name}.{part}": tensor.cpu().numpy()
        for name, layer in layers.items()
        for part, tensor in layer.state_dict().items()
    }
    # It flattens channel by channel, and we pixel by pixel.
    units, channels = len(weights["dense0.bias"]), LAYOUTS["nature"].convolutions[-1].channels
    return weights | {"dense0.weight": weights["dense0.weight"].reshape(units, channels, -1).mT.reshape(units, -1)}


def train_baseline(
    record: RunRecord, folder: Path, began_s: float, stopping: threading.Event, on_progress: Callable[[str], None]
) -> None:
    """Blocks until the time is up or `stopping` is set, in this process alone."""
    recipe, validation = Recipe(**record.recipe), Validation()
    env = PracticeEnv(recipe, record)
    model = build_model(recipe, env, record.seed)
    record.hardware = f"{model.device.type}, float32"
    if isinstance(model, DQN):  # Its schedule counts steps towards a total, and ours is a time.
        by_share = model.exploration_schedule
        model.exploration_schedule = lambda _: by_share(1 - record.time_s / record.budget_s)

    def validate() -> None:
        policy = recipe.design.file(exported_weights(model), record.origin())
        *_, score = validation.drive(recipe.design, Network(policy).choose, recipe.validation_tracks)
        record.add(record.mark(env.scores, getattr(model, "exploration_rate", 0.0)), score or 0.0, policy, folder)
        env.scores = []

    class Clock(BaseCallback):
        def _on_step(self) -> bool:
            record.time_s, record.cpu_s = time.monotonic() - began_s, time.process_time()
            on_progress("")
            if stopping.is_set() or record.time_s >= record.budget_s:
                return False
            if record.time_s >= record.budget_s * (len(record.marks) + 1) / VALIDATIONS:
                validate()
            return True

    model.set_logger(Logger(None, []))  # or it leaves a folder in /tmp
    model.learn(2**62, Clock())
    validate()
    record.finished = not stopping.is_set()
