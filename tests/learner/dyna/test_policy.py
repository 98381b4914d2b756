from pathlib import Path

import numpy as np
import pytest

from neuroslot.history import History
from neuroslot.policies.file import PolicyError, PolicyFile
from neuroslot.policies.kinds import Actor, build_policy
from neuroslot_simulator.env import SlotCarEnv
from neuroslot_simulator.rig import built_in_rig
from support.dyna import time_laps

STORED = Path(__file__).parents[2] / "fixtures/format1/learner/dyna.safetensors"


def test_a_policy_stored_in_format_1_still_races():
    timed = time_laps(built_in_rig("oval", False), PolicyFile.read(STORED), 10)
    assert (len(timed.lap_times_s), timed.crashes) == (10, 0)


@pytest.mark.parametrize("version", ["scout", "champion"])
def test_it_starts_from_rest_anywhere_on_the_lap(club_run, version):
    actor, env = Actor(build_policy(club_run.best if version == "champion" else club_run.policies[1])), SlotCarEnv()
    for seed, position in enumerate(np.linspace(0, 1, 20, endpoint=False)):
        observation, _ = env.reset(seed=seed, options={"position": position})
        actor.reset()
        laps = 0.0
        for _ in range(45):
            observation, progress, crashed, _, _ = env.step(actor.act(observation))
            laps += progress
            assert not crashed
        assert laps > (0.5 if version == "champion" else 0.12)


def test_any_history_gives_a_throttle(club_run):
    policy, rng = build_policy(club_run.best), np.random.default_rng(0)
    for _ in range(300):
        history, scale = History(), rng.choice([0.1, 3.0, 1e6, 1e30, 1e300])
        for _ in range(rng.integers(1, 20)):
            history.observe(rng.choice([0.0, 1 - 1e-17, rng.random()]), *rng.normal(0, scale, 2))
            throttle = policy.throttle(history, None)
            assert 0.0 <= throttle <= 1.0
            history.apply(throttle)


def test_far_too_fast_for_a_bend_it_cuts_the_power(club_run):
    policy, bend = build_policy(club_run.best), np.abs(club_run.lane.curvature()).argmax() / len(club_run.lane.xy)
    history = History()
    history.observe(bend, 0.6, 0.0)
    assert policy.throttle(history, None) == 0.0


@pytest.mark.parametrize(
    ("parameters", "tensors"),
    [
        ({"delay_s": 9.0}, {}),
        ({"speed_noise": 0.0}, {}),
        ({}, {"values": np.zeros((1, 4, 4), np.float32)}),
        ({}, {"course": np.zeros((64, 10), np.float32)}),
        ({}, {"course": np.ones((64, 3), np.float32)}),
    ],
)
def test_a_file_with_unusable_tables_is_refused(club_run, parameters, tensors):
    good = club_run.best
    info = good.info.model_copy(update={"parameters": good.info.parameters | parameters})
    with pytest.raises(PolicyError):
        build_policy(PolicyFile(info, good.tensors | tensors))


def test_no_numbers_in_a_file_make_it_read_outside_its_tables(club_run):
    good, rng = club_run.best, np.random.default_rng(0)
    for _ in range(200):
        names = rng.choice(list(good.info.parameters), 4)
        changed = {str(name): float(rng.choice([0.0, -1e4, 1e4, -1.0])) for name in names}
        course = good.tensors["course"].copy()
        course[:, rng.integers(course.shape[1])] = rng.choice([1e-38, 1e38, -1e38])
        info = good.info.model_copy(update={"parameters": good.info.parameters | changed})
        try:
            policy = build_policy(PolicyFile(info, good.tensors | {"course": course}))
        except PolicyError:
            continue
        history = History()
        history.observe(0.3, 0.2, 0.0)
        assert 0.0 <= policy.throttle(history, None) <= 1.0
