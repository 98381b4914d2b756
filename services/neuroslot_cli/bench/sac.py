"""Stable-Baselines3 SAC with its default settings, as a peer. It sees what the other learners see."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3 import SAC
from stable_baselines3.common.logger import Logger

from neuroslot.environment import Env
from neuroslot.evaluation import EVALUATION_SEED, SLOWEST_LAP_S, Evaluation
from neuroslot.laps import LapTimer
from neuroslot.records import TICK_S, CarState, Status, laps_between
from neuroslot_cli.bench.learners import MOST_FAILURES, Result, Score, Terms

Vector = NDArray[np.float32]

HARMONICS = np.arange(1, 7)
PAST_THROTTLES = 3
REWARD_PER_LAP = 60.0
"""About 1 for each step at racing speed."""
CRASH_REWARD = -10.0
DISCOUNT = 0.95


class _Race(gym.Env[Vector, Vector]):
    """Gives SAC features that suit a network and a reward for progress, and keeps the laps and crashes."""

    def __init__(self, env: Env) -> None:
        self._env, self._timer = env, LapTimer()
        self.action_space = gym.spaces.Box(0.0, 1.0, (1,), np.float32)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2 * len(HARMONICS) + 2 + PAST_THROTTLES,), np.float32)
        self.time_s = 0.0
        self.result = Result()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Vector, dict[str, Any]]:
        self._seen, _ = self._env.reset(seed=seed)
        self._throttles = [0.0] * PAST_THROTTLES
        self._timer.void()
        return self._features(), {}

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        before = float(self._seen[0])
        self._seen, _, crashed, truncated, _ = self._env.step(action)
        self._throttles = [float(action[0]), *self._throttles[:-1]]
        self.time_s += TICK_S
        position = float(self._seen[0])
        if crashed:
            self.result.crashes_s.append(self.time_s)
            return self._features(), CRASH_REWARD, True, False, {}
        crossing = self._timer.update(self.time_s, CarState(self.time_s, Status.ON_TRACK, position))
        if crossing and crossing.splits_s:
            self.result.laps.append((self.time_s, crossing.lap_time_s))
        return self._features(), REWARD_PER_LAP * laps_between(before, position), False, truncated, {}

    def _features(self) -> Vector:
        angles = 2 * np.pi * self._seen[0] * HARMONICS
        return np.array([*np.sin(angles), *np.cos(angles), *(4 * self._seen[1:3]), *self._throttles], np.float32)


def run_sac(make: Callable[[], Env], seed: int, terms: Terms) -> Result:
    torch.set_num_threads(1)  # More threads only slow a network this small.
    with closing(make()) as env, closing(make()) as fresh:
        race = _Race(env)
        agent = SAC("MlpPolicy", race, gamma=DISCOUNT, seed=seed, device="cpu")
        agent.set_logger(Logger(None, []))  # or it leaves a folder in /tmp
        for minutes in terms.minutes:
            agent.learn(round(minutes * 60 / TICK_S) - agent.num_timesteps, reset_num_timesteps=False)
            timed = _time_laps(agent, _Race(fresh), EVALUATION_SEED + seed, terms.laps)
            race.result.scores.append(Score.of(len(race.result.crashes_s), timed, terms.laps))
    return race.result


def _time_laps(agent: SAC, race: _Race, seed: int, laps: int) -> Evaluation:
    features, _ = race.reset(seed=seed)
    done = race.result
    while len(done.laps) < laps and len(done.crashes_s) < MOST_FAILURES:
        if race.time_s > (len(done.laps) + 2) * SLOWEST_LAP_S:
            break
        features, _, crashed, truncated, _ = race.step(agent.predict(features, deterministic=True)[0])
        if crashed or truncated:
            features, _ = race.reset()
    return Evaluation("", [time_s for _, time_s in done.laps], len(done.crashes_s))
