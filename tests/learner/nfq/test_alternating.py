import numpy as np
import pytest

from neuroslot.environment import DEFAULT_ENV, make_env
from neuroslot.evaluation import evaluate
from neuroslot.learning import News
from neuroslot.policies.constant import constant_policy
from neuroslot.policies.nfq import SLOWEST
from neuroslot.promotion import Trial
from neuroslot.roster import ChangeKind, Roster
from neuroslot.training import Training
from neuroslot_learner.nfq.method import AlternatingNfq
from neuroslot_learner.nfq.settings import NfqSettings
from support.fakes import Shelf, circle
from support.random_driving import random_driving

CONSTANT_LAP_S = 6.10


def train(minutes, seed=0, lag_s=0.0, **choices):
    def method(lane):
        return AlternatingNfq(lane, NfqSettings(**choices), np.random.default_rng(seed))

    return Training(make_env(DEFAULT_ENV), method, seed, lag_s).drive_until(minutes)


@pytest.mark.parametrize(
    ("minutes", "choices"),
    [
        (14, {}),
        pytest.param(25, {"sampling": "nps", "lag_s": 1.0}, marks=pytest.mark.long),
        pytest.param(25, {"online_nps": True}, marks=pytest.mark.long),
    ],
)
def test_the_pocket_beats_the_constant_throttle(minutes, choices):
    result = evaluate(make_env(DEFAULT_ENV), train(minutes, **choices).best, laps=5, seed=99)
    assert result.mean_lap_s < 0.95 * CONSTANT_LAP_S


def test_a_seed_repeats():
    first, again, other = ([policy.to_bytes() for policy in train(1, seed).policies.values()] for seed in (1, 1, 2))
    assert len(first) > 3
    assert first == again != other


def test_it_submits_at_once_and_then_once_for_each_verdict():
    method, shelf, roster = AlternatingNfq(circle(), NfqSettings(), np.random.default_rng(0)), Shelf(), Roster()
    assert method.learn(News(roster), shelf) == {}
    roster.enter(1, Trial(), "")
    assert method.learn(News(roster, random_driving(600)[:100]), shelf) is None
    roster.reject(1, "crashed")
    roster.pin(1, "")
    assert method.learn(News(roster, random_driving(600)[100:]), shelf) is None
    roster.unpin("")
    assert method.learn(News(roster), shelf)["q"] > 0
    assert [policy.info.origin.split(",")[0] for policy in shelf.submitted] == [
        "NFQ iteration 0 on 0 transitions",
        "NFQ iteration 1 on 600 transitions",
    ]


def test_after_a_restart_it_catches_up_on_what_is_stored():
    method, shelf = AlternatingNfq(circle(), NfqSettings(epochs=10), np.random.default_rng(0)), Shelf()
    method.learn(News(Roster(), random_driving(6000)), shelf)
    assert shelf.submitted[0].info.origin.startswith("NFQ iteration 20 on 6000 transitions")


def test_online_nps_first_proves_the_slowest_action_and_then_explores_one_stretch():
    run = train(1, online_nps=True)
    assert (run.changes[1][1].kind, run.changes[1][1].version) == (ChangeKind.PROMOTED, 1)
    assert run.policies[1].tensors["drivers"].tolist() == [SLOWEST]
    explored = run.policies[2].tensors["drivers"] != SLOWEST
    assert (explored.sum(), np.sum(explored != np.roll(explored, 1))) == (21, 2)
    steps = run.transitions[run.transitions["driver"] == 2]
    assert set(steps["throttle"][~explored[(steps["position"] * 100).astype(int)]]) == {0.25}


def test_online_nps_explores_mostly_where_the_car_crashed_whatever_kind_the_champion_is():
    transitions = random_driving(6000)
    transitions["position"][transitions["crashed"]] = 0.505
    method = AlternatingNfq(circle(), NfqSettings(online_nps=True, epochs=1), np.random.default_rng(0))
    shelf, roster = Shelf({1: constant_policy(0.3, "track1")}), Roster()
    roster.promote(1, "")
    for news in [News(roster, transitions), *[News(roster)] * 39]:
        method.learn(news, shelf)
    assert np.mean([policy.tensors["drivers"][50] != SLOWEST for policy in shelf.submitted]) > 0.55, "0.21 by chance"
