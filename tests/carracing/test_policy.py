import math
import subprocess
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

from neuroslot import load_policy
from neuroslot.errors import NeuroslotError
from neuroslot.policies.carracing import TRACK_ID, read_design
from neuroslot.policies.carracing_sight import MIRRORED_GAUGES, MIRRORED_SIGNS, Sight
from neuroslot.policies.file import PolicyError, PolicyFile, PolicyInfo
from neuroslot.policies.kinds import build_policy, check_policy
from neuroslot_carracing import SHIPPED_POLICY
from neuroslot_carracing.recipes import Recipe


def altered(file, **info):
    return replace(file, info=file.info.model_copy(update=info))


def test_the_shipped_policy_is_small_and_races_on_raw_observations():
    assert SHIPPED_POLICY.stat().st_size < 3e6
    policy, score = load_policy(SHIPPED_POLICY), 0.0
    with gymnasium.make("CarRacing-v3") as env:
        observation, _ = env.reset(seed=1)
        policy.reset()
        for _ in range(150):
            action = policy.act(observation)
            assert env.action_space.contains(action)
            observation, reward, *_ = env.step(action)
            score += reward
    assert score > 130  # about 40 tiles in three seconds, the first bend among them


def test_after_a_reset_a_policy_remembers_nothing():
    policy, frames = (
        load_policy(SHIPPED_POLICY),
        np.random.default_rng(0).integers(256, size=(21, 96, 96, 3), dtype="B"),
    )
    first = [policy.act(frame).tolist() for frame in frames]
    policy.reset()
    assert [policy.act(frame).tolist() for frame in frames] == first


@pytest.mark.parametrize("observation", [np.zeros(4), np.zeros((96, 96, 3)), np.zeros((84, 84), np.uint8)])
def test_anything_but_a_raw_frame_is_refused(observation):
    with pytest.raises(NeuroslotError, match="raw 96x96x3 uint8"):
        load_policy(SHIPPED_POLICY).act(observation)


def test_neither_car_takes_the_other_s_policy(untrained):
    slot_car = PolicyFile(PolicyInfo(kind="constant", track_id="club", origin="", parameters={"throttle": 0.3}))
    check_policy(slot_car)
    check_policy(untrained())
    with pytest.raises(PolicyError, match="cannot drive a slot car"):
        build_policy(untrained())
    with pytest.raises(PolicyError, match="cannot drive the slot car track club"):
        check_policy(altered(untrained(), track_id="club"))
    with pytest.raises(PolicyError, match="cannot drive CarRacing"):
        check_policy(altered(slot_car, track_id=TRACK_ID))


@pytest.mark.parametrize(
    ("info", "message"),
    [
        ({"kind": "carracing-vit"}, "network is wrong"),
        ({"kind": "carracing-nature", "features": ("grey",)}, "needs a tensor"),
        ({"features": ()}, "cannot have the features"),
        ({"actions": (0.0,) * 7}, "actions is wrong"),
        ({"actions": (2.0,) * 6}, "steering from -1 to 1"),
        ({"actions": (0.0,) * 6}, "has the shape"),
        ({"parameters": {"stack": 2, "skip": 0.5, "epsilon": 0}}, "skip is wrong"),
        ({"parameters": {"stack": 2, "skip": 4}}, "epsilon"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(untrained, info, message):
    with pytest.raises(PolicyError, match=message):
        read_design(altered(untrained(), **info))


def test_a_plain_install_checks_a_file_and_says_what_driving_needs():
    script = f"""
import sys, pathlib, neuroslot
sys.modules["torch"] = None
from neuroslot.policies import file, kinds
kinds.check_policy(file.PolicyFile.read(path := pathlib.Path({str(SHIPPED_POLICY)!r})))
print("checked")
neuroslot.load_policy(path)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "checked\n" and "neuroslot[carracing]" in result.stderr


def test_the_article_s_networks_have_its_sizes():
    cnn = Recipe(recipe="article").design.shapes()
    kernels = [shape for name, shape in cnn.items() if name.endswith("weight")]
    assert kernels == [(6, 1, 4, 4), (24, 6, 4, 4), (1000, 1944), (256, 1000), (4, 256)]
    resnet = Recipe(recipe="article-resnet").design.shapes()
    learnt = sum(math.prod(shape) for name, shape in resnet.items() if name[:6] == "resnet" and "running" not in name)
    assert learnt == 11_176_512 - 2 * 64 * 7 * 7  # torchvision's without its classifier, and with one colour
    assert (resnet["dense0.weight"], resnet["head.weight"]) == ((256, 512), (4, 256))


def road_frame(left, right):
    frame = np.zeros((96, 96, 3), np.uint8)
    frame[:84], frame[:84, left:right] = (100, 202, 100), 100
    return frame


def seen(frames, **settings):
    sight = Sight(Recipe(**settings).design, len(frames))
    sight.see(np.stack(frames), np.ones(len(frames), bool))
    return sight


def test_rays_end_at_the_road_s_edge_and_pass_over_no_kerb():
    kerbed = road_frame(30, 58)
    kerbed[:84, 58:60], kerbed[:84, 28:30] = (253, 0, 0), 253
    for picture in seen([road_frame(30, 58), kerbed], picture="rays").newest:
        lengths_px = 81 * (picture[:4] / 255) ** 2
        assert not lengths_px[:2].any()
        assert (lengths_px[2, 0], lengths_px[2, -1]) == pytest.approx((18, 10), abs=0.5)


@pytest.mark.parametrize("picture", ["rays", "road", "equalised"])
def test_a_mirrored_frame_gives_the_mirrored_picture(picture):
    frame = road_frame(20, 40)
    frame[30:45, 40:80] = 100
    one, other = seen([frame, frame[:, ::-1]], picture=picture).newest.astype(int)
    assert np.abs(one - other[:, ::-1]).max() <= 1 < np.abs(one - other).max()


def test_gauges_are_read_from_the_dashboard_and_mirror_with_it():
    rightwards, leftwards = road_frame(38, 58), road_frame(38, 58)
    rightwards[86:91, 48:53, 1] = rightwards[86:91, 72:82, 0] = rightwards[91:94, 17:19, 2] = 255
    leftwards[86:91, 43:48, 1] = leftwards[86:91, 62:72, 0] = leftwards[91:94, 20:21, 2] = 255
    one, other = seen([rightwards, leftwards]).gauges[:, 0]
    assert one == pytest.approx([0, 1.25, 0, 0, 0, 1, 2, 0])
    assert one[MIRRORED_GAUGES] * MIRRORED_SIGNS == pytest.approx(other)


def test_the_article_s_picture_is_cropped_grey_and_equalised():
    frame = road_frame(38, 58)
    frame[:, :6] = frame[:, 90:] = frame[84:] = 255
    assert np.unique(seen([frame], picture="grey").newest).tolist() == [100, 160]
    assert np.unique(seen([frame], picture="equalised").newest).tolist() == [0, 255]
