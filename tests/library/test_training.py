import gymnasium as gym
import numpy as np
import pytest

from neuroslot.environment import DEFAULT_ENV, make_env
from neuroslot.errors import NeuroslotError
from neuroslot.evaluation import evaluate
from neuroslot.policies.constant import constant_policy
from neuroslot.training import Training


class EverFaster:
    """Tries a little more throttle whenever no candidate is waiting."""

    def __init__(self, lane):
        self.lane, self.throttle, self.rows = lane, 0.2, 0

    def learn(self, news, policies):
        self.rows += len(news.transitions)
        if news.roster.candidates:
            return None
        self.throttle = min(self.throttle + 0.02, 0.5)
        policies.submit(constant_policy(self.throttle, self.lane.track_id))
        return {"throttle": self.throttle}


def test_faster_candidates_are_promoted_until_they_crash_and_the_best_is_kept():
    training = Training(make_env(DEFAULT_ENV), EverFaster, seed=1)
    run = training.drive_until(2)
    assert len(run.transitions) in (1799, 1800)
    assert 0 <= len(run.transitions) - training.method.rows <= 8
    assert len(run.crashes) == run.transitions["crashed"].sum() > 0
    assert run.best.info.parameters["throttle"] == pytest.approx(0.28, abs=0.021)
    assert run.best_version not in {crash.driver for _, crash in run.crashes}


def test_a_seed_repeats():
    first, again, other = (Training(make_env(DEFAULT_ENV), EverFaster, seed).drive_until(0.5) for seed in (1, 1, 2))
    assert np.array_equal(first.transitions, again.transitions)
    assert not np.array_equal(first.transitions, other.transitions)


def test_a_time_limit_is_not_terminal():
    env = gym.wrappers.TimeLimit(make_env(DEFAULT_ENV), 40)
    steps = Training(env, EverFaster, seed=1).drive_until(0.2).transitions
    assert np.unique(steps["episode"], return_counts=True)[1][:4].tolist() == [40] * 4
    assert not steps["crashed"].any()


def test_a_late_candidate_drives_only_once_it_has_arrived():
    steps = Training(make_env(DEFAULT_ENV), EverFaster, seed=1, lag_s=1.0).drive_until(0.1).transitions
    assert np.flatnonzero(steps["throttle"])[0] == 15


@pytest.mark.parametrize(("throttle", "counts"), [(0.25, (3, 0, 0)), (1.0, (0, 10, 0)), (0.0, (0, 0, 10))])
def test_an_evaluation_ends_whether_the_policy_laps_crashes_or_stands(throttle, counts):
    result = evaluate(make_env(DEFAULT_ENV), constant_policy(throttle, "any"), laps=3, seed=0)
    assert (len(result.lap_times_s), result.crashes, result.stalls) == counts


@pytest.mark.parametrize(("env_id", "cause"), [("nowhere:Rig-v0", "No module named"), ("CartPole-v1", "no slot car")])
def test_an_unfit_environment_is_named(env_id, cause):
    with pytest.raises(NeuroslotError, match=cause):
        make_env(env_id)
