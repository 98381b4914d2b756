from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from neuroslot import load_policy
from neuroslot.policies.file import PolicyError, PolicyFile, PolicyInfo
from neuroslot.policies.kinds import Actor, build_policy
from neuroslot.policies.nfq import Patchwork

FIXTURE = Path(__file__).parents[2] / "fixtures/format1/learner/nfq.safetensors"


def preferring(sign):
    """A network whose cost falls (1) or rises (-1) with the throttle."""
    return Patchwork.of([np.float32([[0, -sign, 0]]), np.float32([[1, 0]])])


def file_of(patchwork):
    info = PolicyInfo(kind="nfq", track_id="track", origin="", features=["position"], actions=[0.0, 0.3, 1.0])
    return PolicyFile(info, patchwork.tensors())


def throttles(patchwork):
    actor = Actor(build_policy(PolicyFile.from_bytes(file_of(patchwork).to_bytes())))
    return [round(float(actor.act([position, 0.1, 0, 1])[0]), 1) for position in (0.1, 0.3, 0.6, 0.9)]


def test_each_stretch_is_driven_by_its_own_network():
    safe = preferring(1).unused()
    once = safe.patched(preferring(1), np.array([1, 1, 0, 0], bool))
    twice = once.patched(preferring(-1), np.array([0, 1, 1, 0], bool))
    assert [throttles(each) for each in (safe, once, twice)] == [[0.3] * 4, [1, 1, 0.3, 0.3], [1, 0, 0, 0.3]]


def test_networks_that_drive_nowhere_are_dropped():
    patchwork = preferring(-1)
    for _ in range(5):
        patchwork = patchwork.patched(preferring(1), np.array([0, 1], bool))
    assert (len(patchwork.layers[0]), throttles(patchwork)) == (2, [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("info", "tensors", "complaint"),
    [
        ({"features": ("weather",)}, {}, "cannot have the feature 'weather'"),
        ({"features": ("position", "speed")}, {}, "'layer0' has the shape"),
        ({"actions": ()}, {}, "an action that moves"),
        ({}, {"layer1": np.zeros((1, 2, 2), np.float32)}, "one output"),
        ({}, {"drivers": np.int32([0, 1])}, "for each stretch"),
        ({}, {"drivers": np.float32([0.5])}, "for each stretch"),
    ],
)
def test_a_file_that_cannot_drive_is_refused(info, tensors, complaint):
    good = file_of(preferring(1))
    with pytest.raises(PolicyError, match=complaint):
        build_policy(replace(good, info=good.info.model_copy(update=info), tensors=good.tensors | tensors))


def test_a_policy_of_format_1_still_drives_as_it_did():
    actor = load_policy(FIXTURE)
    assert [actor.act([position, 0.15, 0, 1])[0] for position in np.arange(8) / 8] == [
        0.5,
        0.5,
        0.5,
        0.25,
        0.5,
        0.5,
        0.25,
        0.25,
    ]
