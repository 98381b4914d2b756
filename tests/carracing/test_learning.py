import numpy as np
import pytest
import torch

from neuroslot.errors import NeuroslotError
from neuroslot.policies.carracing_network import Network
from neuroslot_carracing.dqn import Dqn, first_weights
from neuroslot_carracing.exploration import Exploration
from neuroslot_carracing.recipes import RECIPES, Recipe
from neuroslot_carracing.replay import REWARD_SCALE, Batch, Replay
from neuroslot_carracing.run_record import CHECKPOINT_FILE, RunRecord, read_checkpoint, save_checkpoint
from neuroslot_carracing.steps import STEP, Steps, training_reward
from neuroslot_cli.flags import load_settings
from support.waiting import ROOT

CPU = torch.device("cpu")


def steps(recipe, decisions, start=0, cars=1, **marked):
    """Each step earns one point, and its picture's first pixel and its speed gauge hold its number."""
    rows, numbers = np.zeros((decisions, cars), STEP), np.arange(start, start + decisions)[:, None]
    rows["points"] = 1
    for name, at in marked.items():
        rows[name][at] = True
    pictures, gauges = np.zeros((*rows.shape, *recipe.design.picture_shape), "B"), np.zeros((*rows.shape, 8), "f")
    pictures[..., 0, 0], gauges[..., 0], gauges[..., 5] = numbers % 256, numbers, 1
    return Steps(pictures, gauges, rows, 4 * rows.size, [12.5], 3)


def plain(**settings):
    plainest = {"reward": "stock", "mirror": False, "nps": 0, "discount": 0.5, "returns": 3, "stack": 2}
    return Recipe(**plainest | {"batch": 512, "replay": 10_000} | settings)


def drawn(replay, cut=True):
    """For each step that is drawn: the one before it, the one to bootstrap from, the points and the discount."""
    batch = replay.sample(cut)
    (now, before), (ahead, _) = batch.gauges[..., 0].transpose(0, 2, 1).astype(int)
    assert (batch.pictures[:, :, 0, 0] == batch.gauges[..., 0] % 256).all()
    columns = before, ahead, (batch.rewards / REWARD_SCALE).round(3), batch.discounts
    return dict(zip(now.tolist(), np.column_stack(columns).tolist(), strict=True))


def test_returns_stop_at_the_road_s_edge_at_random_actions_and_at_an_episode_s_end():
    replay = Replay(recipe := plain(), np.random.default_rng(0))
    replay.add(0, steps(recipe, 6, first=[0], left_road=[4]))
    replay.add(0, steps(recipe, 6, start=6, explored=[1], first=[4]))
    assert drawn(replay) == {
        0: [0, 3, 1.75, 0.125],
        1: [0, 4, 1.75, 0.125],
        2: [1, 4, 1.75, 0],
        3: [2, 4, 1.5, 0],
        4: [3, 4, 1, 0],
        5: [4, 7, 1.5, 0.25],
        6: [5, 7, 1, 0.5],
        7: [6, 9, 1.5, 0.25],
        8: [7, 9, 1, 0.5],
        10: [10, 11, 1, 0.5],
    }
    assert drawn(replay, cut=False)[6] == [5, 9, 1.75, 0.125]


def test_nothing_spans_a_gap_two_actors_or_what_was_overwritten():
    replay = Replay(recipe := plain(returns=1), np.random.default_rng(0))
    replay.add(0, steps(recipe, 2))
    replay.add(1, steps(recipe, 2, start=100))
    replay.add(0, steps(recipe, 2, start=2))
    replay.add(1, steps(recipe, 2, start=200), follows_on=False)
    assert {now: row[:2] for now, row in drawn(replay).items()} == {
        0: [0, 1],
        1: [0, 2],
        2: [1, 3],
        100: [100, 101],
        200: [200, 201],
    }
    for start in range(1000, 1240, 8):
        replay.add(2, steps(recipe, 8, start, cars=100))
    rows = drawn(replay)
    assert min(rows) == 1140 and all(row[:2] == [max(now - 1, 1140), now + 1] for now, row in rows.items())


def test_nps_draws_its_share_from_just_before_the_car_left_the_road():
    replay = Replay(recipe := plain(nps=0.5, batch=4000), np.random.default_rng(0))
    replay.add(0, steps(recipe, 5000, left_road=[3000]))
    before = 3000 - replay.sample(True).gauges[0, :, 0, 0]
    assert np.mean((before >= 0) & (before <= 10)) == pytest.approx(0.5, abs=0.01)
    assert np.sum(before == 0) > 1.5 * np.sum(before == 10)


def test_mirroring_turns_picture_gauges_and_action_together():
    replay = Replay(recipe := plain(mirror=True), np.random.default_rng(0))
    replay.add(0, steps(recipe, 20, start=1))
    batch = replay.sample(True)
    mirrored = batch.pictures[0, :, 0, -1, 0] > 0
    assert 0.4 < mirrored.mean() < 0.6
    assert ((batch.gauges[..., 5] < 0) == mirrored[:, None]).all()
    assert (np.array(recipe.design.actions)[batch.actions, 0] == np.where(mirrored, 0.4, -0.4)).all()


def test_steps_survive_redis_s_form():
    sent = steps(Recipe(), 5, cars=3, first=[0], left_road=[2])
    assert all(np.array_equal(*pair) for pair in zip(Steps.from_bytes(sent.to_bytes()), sent, strict=True))


@pytest.mark.parametrize(
    ("recipe", "rewards", "terminal"),
    [
        ("sb3-dqn", [1, 1, -99], [False, False, True]),
        ("article", [1, 0.9, 0.8], [False, False, True]),
        ("article-no-grass", [1, -99.1, 0.8], [False, True, True]),
    ],
)
def test_the_article_s_rewards(recipe, rewards, terminal):
    rows = steps(Recipe(), 3, left_road=[1], left_field=[2]).rows[:, 0]
    rows["grass_frames"] = 0, 2, 4
    found = training_reward(Recipe(recipe=recipe), rows)
    assert found[0] == pytest.approx(rewards) and found[1].tolist() == terminal


def test_epsilon_stays_full_at_first_and_longer_when_it_starts_above_one():
    recipe, exploration = Recipe(recipe="article", epsilon=1.5), Exploration(epsilon=1.5)
    exploration.advance(recipe, 10**6, [0.0] * 500)
    assert exploration.epsilon == 1.5
    exploration.advance(recipe, 0, [0.0] * 80)
    assert exploration.chance(recipe) == 1
    exploration.advance(recipe, 0, [0.0] * 120)
    assert exploration.chance(recipe) == pytest.approx(1.5 * 0.995**200)


@pytest.mark.parametrize(("score", "change"), [(20.0, -0.025), (0.0, 0.05)])
def test_fluctuation_follows_the_last_fifty_episodes(score, change):
    exploration = Exploration(epsilon=0.5, episodes=600, recent=[10.0] * 100)
    exploration.advance(Recipe(recipe="article-fluctuation"), 0, [score])
    assert exploration.epsilon == pytest.approx(0.5 + change)


def test_any_setting_goes_with_any_recipe_and_wins():
    assert all(Recipe(recipe=name).design.shapes() for name in RECIPES)
    recipe = load_settings(Recipe, {"recipe": "article-no-grass", "double": True, "gauges": True, "stack": "3"})
    assert (recipe.off_road, recipe.double, recipe.design.shapes()["gauges.weight"]) == ("end", True, (64, 24))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"recipe": "fast"}, "no recipe 'fast'; choose from default"),
        ({"recipe": "article", "picture": "rays"}, "too small for the cnn network"),
        ({"recipe": "sb3-ppo", "nps": 0.9}, "--nps does not apply"),
        ({"learner": "sb3-dqn"}, "start from --recipe sb3-dqn"),
    ],
)
def test_settings_that_do_not_fit_together_are_refused(flags, message):
    with pytest.raises(NeuroslotError, match=message):
        load_settings(Recipe, flags)


def new_dqn(recipe):
    return Dqn(recipe, first_weights(recipe.design, np.random.default_rng(0)), CPU)


def guessing_game(recipe, rng, size=32):
    """Action 1 pays when the picture is bright, and action 0 when it is dark."""
    bright, actions = rng.integers(2, size=size), rng.integers(len(recipe.design.actions), size=size)
    pictures = np.zeros((2, size, *recipe.design.picture_shape, recipe.stack), "B")
    pictures[0, bright == 1] = 255
    gauges = np.zeros((2, size, recipe.stack, 8), "f")
    return Batch(pictures, gauges, actions, (actions == bright).astype("f"), np.zeros(size, "f")), bright


def test_dqn_learns_and_a_resumed_run_goes_on_exactly(tmp_path):
    recipe, rng = Recipe(actions="four"), np.random.default_rng(0)
    dqn = new_dqn(recipe)
    for _ in range(80):
        dqn.update(guessing_game(recipe, rng)[0], 0.0)
    batch, bright = guessing_game(recipe, rng)
    chosen = Network(recipe.design.file(dqn.weights(), "")).choose(batch.pictures[0], batch.gauges[0])
    assert (chosen == bright).all()

    record = RunRecord(recipe=recipe.model_dump(), seed=0, minutes=1, exploration=Exploration(epsilon=0.3), updates=80)
    save_checkpoint(tmp_path, record, dqn.state())
    kept, state = read_checkpoint(tmp_path)
    (resumed := new_dqn(recipe)).restore(state, kept.updates)
    for learner in 4 * (dqn, resumed):
        learner.update(batch, 0.5)
    assert kept == record and all(np.array_equal(dqn.state()[name], part) for name, part in resumed.state().items())


def test_a_checkpoint_of_format_1_opens_and_a_damaged_one_is_refused(tmp_path):
    record, state = read_checkpoint(folder := ROOT / "tests/fixtures/format1/carracing")
    assert Recipe(**record.recipe).recipe == "default" and record.solved_s == 30 and list(state) == ["target/head.bias"]
    (tmp_path / CHECKPOINT_FILE).write_bytes((folder / CHECKPOINT_FILE).read_bytes()[:-1])
    with pytest.raises(NeuroslotError, match="damaged"):
        read_checkpoint(tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("frozen", [True, False])
def test_resnet18_starts_from_imagenet_and_changes_only_when_unfrozen(frozen):
    recipe = Recipe(recipe="article-resnet", frozen=frozen)
    before = (dqn := new_dqn(recipe)).state()
    assert before["online/resnet.bn1.running_var"].std() > 0.1
    dqn.update(guessing_game(recipe, np.random.default_rng(0), size=4)[0], 0.0)
    changed = {name for name, part in dqn.state().items() if name in before and not np.array_equal(part, before[name])}
    assert "online/head.weight" in changed and ("online/resnet.conv1.weight" in changed) != frozen
    assert not any("running" in name for name in changed)


@pytest.mark.long
@pytest.mark.parametrize("name", ["sb3-dqn", "sb3-ppo"])
def test_a_baseline_s_policy_file_chooses_as_its_model_does(name):
    from neuroslot_carracing.baselines import PracticeEnv, build_model, exported_weights

    recipe = Recipe(recipe=name, replay=10_000)
    record = RunRecord(recipe=recipe.model_dump(), seed=0, minutes=1, exploration=Exploration(epsilon=1))
    model = build_model(recipe, PracticeEnv(recipe, record), 0)
    for weight in model.policy.parameters():  # so that its choice depends on the picture
        weight.data = torch.randn_like(weight) * 0.05 * (weight.ndim > 1)
    blocks = np.random.default_rng(0).random((64, 2, 4, 4)) < 0.1
    pictures = (255 * blocks).astype("B").repeat(21, 2).repeat(21, 3)
    theirs = model.predict(pictures, deterministic=True)[0]
    ours = Network(recipe.design.file(exported_weights(model), "")).choose(pictures.transpose(0, 2, 3, 1), np.zeros(0))
    assert len(set(theirs)) > 2 and np.mean(ours == theirs) > 0.95  # half precision may turn a near tie
