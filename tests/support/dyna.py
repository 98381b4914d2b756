"""Runs of the default learner on the simulator."""

import numpy as np

from neuroslot.evaluation import evaluate
from neuroslot.lane import LaneMap
from neuroslot.policies.kinds import Actor, build_policy
from neuroslot.records import laps_between
from neuroslot.training import Training
from neuroslot_learner.dyna.method import DynaNfq
from neuroslot_learner.dyna.settings import DynaSettings
from neuroslot_simulator.env import SlotCarEnv


def learner(lane, seed=0, **settings):
    return DynaNfq(lane, DynaSettings(**settings), np.random.default_rng(seed))


def training_on(env, seed=0, lag_s=0.0, **settings):
    return Training(env, lambda lane: learner(lane, seed, **settings), seed, lag_s)


def time_laps(rig, policy, laps=60):
    return evaluate(SlotCarEnv(rig=rig), policy, laps, seed=99)


def speed_at(policy, position):
    """The mean speed at which the policy passes a place on the stock rig, in laps/s."""
    actor, env, speeds = Actor(build_policy(policy)), SlotCarEnv(), []
    observation, _ = env.reset(seed=0)
    for _ in range(700):
        observation = env.step(actor.act(observation))[0]
        if abs(laps_between(position, observation[0])) < 0.012:
            speeds.append(observation[1])
    return np.mean(speeds[2:])


def stadium(points, noise=0.0, scale=1.0):
    """Two straights of 2 and two half circles of radius 0.5."""
    length = 4 + np.pi
    along = np.arange(4000) / 4000 * length
    heading = np.clip(2 * (along - 2), 0, np.pi) + np.clip(2 * (along - 4 - np.pi / 2), 0, np.pi)
    path = np.cumsum(np.exp(1j * heading))[(np.arange(points) * 4000) // points] * length / 4000
    xy = np.column_stack([path.real, path.imag]) + np.random.default_rng(0).normal(0, noise, (points, 2))
    return LaneMap("stadium", scale * xy), 2 * length
