import math
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from neuroslot.lane import LaneMap
from neuroslot.records import laps_between
from neuroslot_simulator.car import SlotCar
from neuroslot_simulator.env import SlotCarEnv
from neuroslot_simulator.limit import constant_lap_s, fastest_lap_s
from neuroslot_simulator.race import scripted_throttle
from neuroslot_simulator.random_rigs import random_rig
from neuroslot_simulator.rig import built_in_rig

RIG = built_in_rig()
MAGNET = built_in_rig(magnet=True)


def drive(env, throttle, steps):
    """The observations, up to a crash."""
    seen = []
    while len(seen) < steps and (not seen or seen[-1][3]):
        seen.append(env.step([throttle])[0])
    return np.array(seen)


def started(rig, seed=0):
    env = SlotCarEnv(rig=rig)
    env.reset(seed=seed)
    return env


def with_car(rig, **changes):
    return replace(rig, car=replace(rig.car, **changes))


@pytest.mark.parametrize("name", ["SlotCar-v0", "MagnetCar-v0"])
def test_gymnasiums_checker_passes(name):
    check_env(gymnasium.make(f"neuroslot_simulator:{name}").unwrapped)


def test_a_quarter_throttle_laps_in_the_papers_time():
    env = started(RIG)
    drive(env, 0.25, 9000)
    assert env.car.crashes == 0
    assert np.mean(env.car.lap_times_s) == pytest.approx(6.10, abs=0.02)


def test_a_seed_repeats_and_another_differs():
    first, again, other = (drive(started(RIG, seed), 0.25, 50) for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize(("delay_s", "first_moving_step"), [(0.0, 0), (0.09, 1), (0.15, 2)])
def test_the_throttle_takes_effect_after_the_delay(delay_s, first_moving_step):
    speeds = drive(started(replace(RIG.ideal(), delay_s=delay_s)), 0.5, 4)[:, 1]
    assert np.flatnonzero(speeds)[0] == first_moving_step


def test_a_crash_terminates_and_a_plain_reset_puts_the_car_back_there_at_rest():
    env = started(RIG)
    crashed = drive(env, 1.0, 100)[-1]
    assert env.step([1.0])[1:4] == (-1.0, True, False)
    position, speed, _, on_track = env.reset()[0]
    assert (on_track, env.car.crashes) == (1, 1)
    assert abs(laps_between(crashed[0], position)) < 0.02 < position
    assert abs(speed) < 0.015


def test_a_slide_has_the_sign_of_the_bend_in_the_reported_lane():
    env = SlotCarEnv(rig=RIG.ideal())
    curvature = LaneMap.from_points(env.reset(seed=0)[1]["lane_xy"]).curvature()
    position, _, slip_rad, _ = drive(env, 0.27, 200).T
    sliding = np.abs(slip_rad) > 0.12
    bend = curvature[((position[sliding] - 0.015) * len(curvature)).astype(int)]
    assert {-1, 1} == set(np.sign(slip_rad[sliding]))
    assert np.mean(np.sign(bend) == np.sign(slip_rad[sliding])) > 0.9


@pytest.mark.parametrize(("rig", "throttle", "low", "high"), [(RIG, 0.28, 0.3, 0.85), (MAGNET, 0.48, 0.0, 0.08)])
def test_just_below_the_limit_a_plain_car_slides_and_a_magnet_car_gives_no_warning(rig, throttle, low, high):
    seen = drive(started(rig.ideal()), throttle, 300)
    assert seen[-1, 3] == 1
    assert low < np.abs(seen[:, 2]).max() < high
    assert constant_lap_s(rig, throttle + 0.01) == math.inf


def test_a_braking_box_stops_the_car_sooner_than_a_coasting_one():
    def stopping_m(brakes):
        env = started(with_car(RIG.ideal(), brakes=brakes))
        drive(env, 0.25, 20)
        cut_m = env.car.distance_m
        assert drive(env, 0.0, 60)[-1, 1] == 0
        return env.car.distance_m - cut_m

    assert stopping_m(True) < 0.6 * stopping_m(False)


def test_a_stiff_car_needs_its_starting_throttle():
    stiff = with_car(RIG.ideal(), start_throttle=0.2)
    assert drive(started(stiff), 0.19, 30)[-1, 0] == 0
    assert drive(started(stiff), 0.21, 30)[-1, 0] > 0.03


def test_a_fading_motor_slows_the_laps():
    env = started(replace(RIG.ideal(), motor_drift=-0.15, drift_s=60))
    drive(env, 0.25, 3000)
    assert (np.diff(env.car.lap_times_s) > 0).all()
    assert env.car.lap_times_s[-1] > 1.1 * env.car.lap_times_s[0]


def test_in_a_tunnel_the_observation_is_a_prediction():
    env = started(built_in_rig("tunnel"))
    steps = [env.step([0.2]) for _ in range(30)]
    hidden = np.array([observation for observation, *_, info in steps if info["hidden"]])
    assert len(hidden) >= 4
    assert len(set(hidden[:, 1])) == 1
    assert np.diff(hidden[:, 0]) == pytest.approx(hidden[0, 1] / 15, rel=1e-3)


def test_a_throttle_that_is_not_a_number_is_refused():
    with pytest.raises(ValueError, match="not nan"):
        started(RIG).step([math.nan])


@pytest.mark.parametrize("rig", [built_in_rig("oval"), MAGNET, random_rig(7)])
def test_a_driver_who_knows_the_truth_comes_near_the_limit_and_never_beats_it(rig):
    def lap_s(pace):
        car = SlotCar(rig.ideal(), np.random.default_rng(0))
        while car.on_track and not car.lap_times_s:
            car.advance(scripted_throttle(car, pace, top_m_s=9), 10)
        return min(car.lap_times_s, default=math.inf)

    best_s = min(map(lap_s, (0.85, 0.9, 0.95, 1.0, 1.05)))
    assert 0.75 * best_s < fastest_lap_s(rig) < best_s


def test_the_default_rigs_limit_is_what_much_finer_searches_find():
    assert fastest_lap_s(RIG) == pytest.approx(3.875, abs=0.015)


def test_random_rigs_repeat_can_be_driven_and_cover_the_spread():
    rigs = [random_rig(seed) for seed in range(30)]
    assert (random_rig(4).lane.points == rigs[4].lane.points).all()
    creeping = [constant_lap_s(rig, rig.car.start_throttle + 0.08) for rig in rigs]
    assert max(creeping) < math.inf
    assert all(0.05 <= rig.delay_s <= 0.15 for rig in rigs)
    for trait in (
        lambda rig: rig.car.magnet,
        lambda rig: rig.car.brakes,
        lambda rig: rig.car.start_throttle > 0.17,
        lambda rig: rig.lane.covered.any(),
        lambda rig: rig.motor_drift,
        lambda rig: rig.lane.length_m > 15,
    ):
        assert {bool(trait(rig)) for rig in rigs} == {True, False}
