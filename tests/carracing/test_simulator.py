"""The fast simulator beside the stock environment. Compiling it takes a while, so these are all `long`."""

import gymnasium
import numpy as np
import pytest

from neuroslot.policies.carracing_sight import Sight
from neuroslot_carracing.practice import Practice, Validation
from neuroslot_carracing.recipes import Recipe
from neuroslot_carracing.simulator.fleet import Fleet
from neuroslot_carracing.simulator.physics import origin
from neuroslot_carracing.simulator.tracks import KERB, make_track

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def stock():
    with gymnasium.make("CarRacing-v3") as env:
        yield env


def test_a_seed_gives_the_stock_track_with_its_kerbs(stock):
    for seed in range(25):
        stock.reset(seed=seed)
        track = make_track(np.random.default_rng(seed))
        assert track[:, :2] == pytest.approx(np.array(stock.unwrapped.track)[:, 2:])
        assert np.count_nonzero(track[:, KERB]) == len(stock.unwrapped.road_poly) - len(track)


def pursue(car, track):
    dx, dy = track[(car["node"] + 5) % len(track), :2] - (car["x"], car["y"])
    cos, sin = np.cos(car["angle"]), np.sin(car["angle"])
    return np.clip(0.4 * np.arctan2(dx * cos + dy * sin, dy * cos - dx * sin), -0.4, 0.4)


def test_the_same_controls_give_the_stock_path_reward_picture_and_gauges(stock):
    """Through the opening zoom, a bend, braking and a slide."""
    stock.reset(seed=3)
    fleet, track = Fleet(1), make_track(np.random.default_rng(3))
    fleet.reset(0, track)
    sight, errors, rewards = Sight(Recipe().design, 2), [], np.zeros(2)
    for frame in range(150):
        controls = np.array([pursue(fleet.cars[0], track), frame < 90, 0.3 * (100 < frame < 108)])
        picture, reward, *_ = stock.step(controls)
        rewards += reward, fleet.step(controls[None], 1)["points"][0]
        assert origin(fleet.cars[0]) == pytest.approx(tuple(stock.unwrapped.car.hull.position), abs=0.2)
        errors.append(np.abs(picture.astype(int) - fleet.frames[0]).mean())
        sight.see(np.stack([picture, fleet.frames[0]]), np.ones(2, bool))
        assert sight.gauges[0] == pytest.approx(sight.gauges[1], abs=0.08)
    assert rewards[0] == pytest.approx(rewards[1]) and rewards[0] > 80
    assert np.mean(errors) < 1.0 and max(errors) < 1.5


def straight_on(pictures, gauges):
    return np.full(len(pictures), Recipe().design.actions.index((0.0, 1.0, 0.0)))


def test_without_grass_an_episode_ends_where_the_car_leaves_the_road():
    for off_road, ends in (("end", True), ("cut", False)):
        recipe = Recipe(off_road=off_road)
        rows = Practice(recipe, recipe.design, 4, (0,)).drive(straight_on, 0.0, 50).rows
        left = rows["left_road"][:-1]
        assert left.any(axis=0).all()
        assert (rows["first"][1:][left] == ends).all()


def test_practice_repeats_for_a_seed_and_differs_between_seeds():
    recipe = Recipe()
    runs = [Practice(recipe, recipe.design, 4, (seed,)).drive(straight_on, 0.5, 30).to_bytes() for seed in (0, 0, 1)]
    assert runs[0] == runs[1] != runs[2]


def test_a_car_that_stands_is_scored_as_at_the_time_limit():
    design = Recipe().design
    standing = design.actions.index((0.0, 0.0, 0.0))
    *_, score = Validation().drive(design, lambda pictures, _: np.full(len(pictures), standing), 3)
    assert score == pytest.approx(2 * 1000 / 300 - 100, abs=1)


def test_the_no_grass_environment_ends_with_its_penalty():
    with gymnasium.make("neuroslot_carracing:CarRacingNoGrass-v0") as env:
        env.reset(seed=0)
        for _ in range(200):
            _, reward, terminated, _, info = env.step(np.array([0.2, 1.0, 0.0]))
            if terminated:
                break
        assert terminated and reward == pytest.approx(-100.1) and not info["lap_finished"]
        assert not any(wheel.tiles for wheel in env.unwrapped.car.wheels)
