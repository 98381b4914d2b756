import itertools

import numpy as np
import pytest
from pydantic import ValidationError

from neuroslot.history import History
from neuroslot.policies.kinds import build_policy
from neuroslot.policies.nfq import feature_names, state_inputs
from neuroslot.records import TRANSITION
from neuroslot_learner.nfq.iteration import Selection, iterations, targets
from neuroslot_learner.nfq.network import QNetwork, policy_file
from neuroslot_learner.nfq.patterns import make_patterns
from neuroslot_learner.nfq.settings import NfqSettings
from support.random_driving import random_driving

EVERYTHING = NfqSettings(state="position,speed,on_track,last_action,slip,position_sin,position_cos", history=3)


def replay(transitions):
    """The history in which a driver chose each throttle."""
    for row in transitions:
        if row["step"] == 0:
            history = History()
        history.observe(row["position"], row["speed"], row["slip_rad"])
        yield history
        history.apply(row["throttle"])


def constant_network(cost):
    weights = np.zeros(181, np.float32)
    weights[-1] = np.log(cost / (1 - cost))
    return QNetwork((5, 10, 10, 1), weights)


def test_the_default_network_is_the_papers():
    assert QNetwork.random(NfqSettings(), np.random.default_rng(0)).sizes == (5, 10, 10, 1)


def test_training_sees_the_states_that_driving_sees():
    transitions = random_driving(600)
    patterns, features = make_patterns(transitions, EVERYTHING), feature_names(EVERYTHING.state, 3)
    assert len(features) == 13
    driven = [state_inputs(features, lambda field, age, h=h: getattr(h, field)[age]) for h in replay(transitions)]
    np.testing.assert_allclose(patterns.inputs[:-1].T, driven, atol=1e-6)
    going_on = ~patterns.crashed[:-1]
    assert not going_on.all()
    np.testing.assert_array_equal(patterns.next_states[:, :-1][:, going_on], patterns.inputs[:-1, 1:][:, going_on])


def test_steps_whose_history_is_missing_are_left_out():
    transitions = random_driving(600)[:20]
    patterns = make_patterns(np.delete(transitions, 10), EVERYTHING)
    assert patterns.speed.tolist() == np.delete(transitions["speed"], [10, 11, 12, 13]).tolist()


def test_targets_are_the_papers_costs_plus_the_discounted_future():
    transitions = np.zeros(7, TRANSITION)
    transitions["episode"], transitions["throttle"] = range(7), [0, 0.25, 0.5, 0.75, 1, 0.125, 1]
    transitions["crashed"][-1] = True
    settings = NfqSettings()
    patterns = make_patterns(transitions, settings)
    expected = [0.44, 0.41, 0.39, 0.383, 0.38, 0.425, 1]
    assert targets(constant_network(0.4), patterns, settings) == pytest.approx(expected, abs=1e-6)
    assert targets(constant_network(0.999), patterns, settings)[0] == 1

    changed = NfqSettings(actions="0,1", costs="0.2,0.1", crash_cost=0.7, discount=0.5)
    wanted = targets(constant_network(0.4), make_patterns(transitions, changed), changed)
    assert wanted[[0, 4, 6]] == pytest.approx([0.4, 0.3, 0.7], abs=1e-6)


def test_iterations_converge_on_the_values_of_a_task_with_a_known_answer():
    """The car swaps between two places. Full throttle is free in the first, and crashes in the second."""
    transitions = np.zeros(400, TRANSITION)
    transitions["episode"] = range(400)
    transitions["position"], transitions["throttle"] = np.tile([[0, 0, 0.5, 0.5], [0, 1, 0, 1]], 100)
    transitions["next_position"] = 0.5 - transitions["position"]
    transitions["crashed"] = transitions["position"] * transitions["throttle"] > 0
    settings = NfqSettings(state="position,speed,on_track,slip", actions="0,1", costs="0.2,0", discount=0.5)
    rng, patterns = np.random.default_rng(0), make_patterns(transitions, settings)
    *_, (network, _) = itertools.islice(iterations(QNetwork.random(settings, rng), patterns, settings, rng), 15)
    assert network.lowest_cost(patterns.inputs[:-1, 1:3], settings.actions) == pytest.approx([2 / 15, 4 / 15], abs=0.01)


def test_a_saved_policy_chooses_the_action_with_the_lowest_cost():
    transitions, settings, rng = random_driving(600), NfqSettings(), np.random.default_rng(0)
    patterns = make_patterns(transitions, settings)
    *_, (network, _) = itertools.islice(iterations(QNetwork.random(settings, rng), patterns, settings, rng), 10)
    policy = build_policy(policy_file(network, settings, "track", ""))
    chosen = [settings.actions.index(policy.throttle(history, None)) for history in replay(transitions)]
    costs = np.array([network.lowest_cost(patterns.inputs[:-1], [action]) for action in settings.actions])
    assert len(set(chosen)) > 1
    assert costs[chosen, range(600)] == pytest.approx(costs.min(axis=0), abs=1e-5)


@pytest.mark.parametrize("choices", [{}, {"nps_speed_bins": 20}, {"nps_by": "cost"}, {"nps_by": "variance"}])
def test_each_kind_of_nps_draws_more_before_the_crashes_than_random_sampling(choices):
    transitions, rng = random_driving(6000), np.random.default_rng(0)
    transitions["crashed"] &= (
        abs(transitions["position"] - np.median(transitions["position"][transitions["crashed"]])) < 0.1
    )
    crashes = transitions["position"][transitions["crashed"]]

    def share_before_crashes(settings):
        drawn = Selection(make_patterns(transitions, settings), settings).draw(constant_network(0.1), rng)
        assert len(drawn) == 800
        return ((crashes[:, None] - drawn.position) % 1 < 0.05).any(axis=0).mean()

    at_random = share_before_crashes(NfqSettings(sampling="random", samples=800))
    assert share_before_crashes(NfqSettings(sampling="nps", samples=800, **choices)) > 1.2 * at_random


@pytest.mark.parametrize(
    ("given", "remedy"),
    [({"actions": "0.5,0.25"}, "must rise"), ({"costs": "0.1,0"}, "one for each"), ({"crash_share": 0.1}, "nps-neg")],
)
def test_settings_that_do_not_fit_together_are_refused(given, remedy):
    with pytest.raises(ValidationError, match=remedy):
        NfqSettings(**given)
