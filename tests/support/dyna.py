"""Runs of the default learner on the simulator."""

import numpy as np

from neuroslot.evaluation import evaluate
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


class Shelf:
    """Takes a learner's candidates, and hands it the policies of an earlier run."""

    def __init__(self, earlier=None):
        self.policies, self.submitted = dict(earlier or {}), []

    def submit(self, policy):
        self.submitted.append(policy)
        self.policies[len(self.policies) + 1] = policy
        return len(self.policies)

    def fetch(self, version):
        return self.policies[version]
