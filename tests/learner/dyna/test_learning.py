from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from neuroslot.learning import News
from neuroslot.records import HUMAN
from neuroslot.roster import Roster
from neuroslot_simulator.env import SlotCarEnv
from neuroslot_simulator.limit import fastest_lap_s
from neuroslot_simulator.random_rigs import random_rig
from neuroslot_simulator.rig import built_in_rig
from support.dyna import learner, time_laps, training_on
from support.fakes import Shelf

CLUB = built_in_rig("club", False)
BEST_CONSTANT_S = 5.41


def test_it_is_a_second_a_lap_ahead_of_any_constant_throttle_after_ninety_seconds(club_run):
    timed = time_laps(CLUB, club_run.best)
    assert club_run.roster.champion is not None
    assert len(club_run.crashes) <= 1
    assert timed.mean_lap_s < BEST_CONSTANT_S - 0.9
    assert timed.crashes == timed.stalls == 0


def test_it_measures_the_delay_and_the_brake(club_run):
    car = club_run.best.info.parameters
    assert car["delay_s"] == pytest.approx(CLUB.delay_s, abs=0.008)
    assert car["braking"] > 0.7


def test_a_magnet_car_that_coasts_behind_a_long_delay_costs_few_crashes():
    magnet = built_in_rig("club", True)
    rig = replace(magnet, car=replace(magnet.car, brakes=False, start_throttle=0.2), delay_s=0.15)
    run = training_on(SlotCarEnv(rig=rig)).drive_until(1.5)
    timed = time_laps(rig, run.best)
    assert len(run.crashes) <= 3
    assert timed.mean_lap_s < 1.15 * fastest_lap_s(rig)
    assert timed.crashes + timed.stalls <= 1
    assert run.best.info.parameters["braking"] < 0.3


def test_a_seed_repeats():
    first, second = (training_on(SlotCarEnv(), seed=3).drive_until(0.3) for _ in range(2))
    assert len(first.policies) > 1
    assert [p.to_bytes() for p in first.policies.values()] == [p.to_bytes() for p in second.policies.values()]


def restarted(run, transitions, roster, **settings):
    shelf = Shelf(run.policies)
    learner(run.lane, **settings).learn(News(roster, transitions), shelf)
    return shelf.submitted


def test_after_a_restart_it_goes_on_from_ten_hours_of_stored_driving(club_run):
    rows = club_run.transitions
    last = rows[-600:]
    again = np.tile(last, 10 * 3600 * 15 // len(last))
    again["episode"] += 1000 * (1 + np.arange(len(again)) // len(last))
    again["driver"][::2] = HUMAN
    (policy,) = restarted(club_run, np.concatenate([rows, again]), Roster())
    timed = time_laps(CLUB, policy, 30)
    assert timed.mean_lap_s < 1.04 * time_laps(CLUB, club_run.best, 30).mean_lap_s
    assert timed.crashes == 0


def test_daring_buys_pace(club_run):
    careful, bold = (restarted(club_run, club_run.transitions, Roster(), daring=d)[0] for d in (0.0, 0.8))
    assert time_laps(CLUB, bold, 20).mean_lap_s < time_laps(CLUB, careful, 20).mean_lap_s - 0.1


def test_no_candidates_pile_up_while_they_cannot_drive(club_run):
    rows, roster, shelf, method = club_run.transitions, Roster(), Shelf(club_run.policies), learner(club_run.lane)
    roster.promote(club_run.best_version, "by hand")
    roster.pin(club_run.best_version, "by hand")
    rows["driver"] = club_run.best_version
    for chunk in np.array_split(rows, 170):
        before = len(shelf.submitted)
        method.learn(News(roster, chunk), shelf)
        for policy in shelf.submitted[before:]:
            roster.enter(len(shelf.policies), policy.info.trial, "")
    assert len(shelf.submitted) <= 1


class TiltedCamera(gym.Wrapper):
    """Reports a perspective picture's ragged lane, positions and speeds, and a slip that is biased by place."""

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        xy = info["lane_xy"] - info["lane_xy"].mean(axis=0)
        xy = xy * [1, 0.88] / (1 + 0.1 * xy[:, 1:] / np.abs(xy[:, 1]).max())
        steps = np.linalg.norm(np.roll(xy, -1, axis=0) - xy, axis=1)
        self.true = np.linspace(0, 1, len(xy) + 1)
        self.seen = np.append(0, np.cumsum(steps)) / steps.sum()
        self.scale = steps / steps.mean()
        even = np.column_stack([np.interp(self.true[:-1], self.seen[:-1], axis, period=1) for axis in xy.T])
        return self.warp(observation), {"lane_xy": even + np.random.default_rng(0).normal(0, 3e-4, even.shape)}

    def step(self, action):
        observation, *rest = self.env.step(action)
        return self.warp(observation), *rest

    def warp(self, observation):
        position, speed, slip_rad, on_track = observation
        speed *= self.scale[int(position * len(self.scale)) % len(self.scale)]
        slip_rad += 0.06 * np.sin(6 * np.pi * position) + 0.02
        return np.float32([np.interp(position, self.true, self.seen), speed, slip_rad, on_track])


@pytest.mark.long
def test_it_learns_through_a_tilted_camera_and_a_tunnel():
    rig = built_in_rig("tunnel", False)
    run = training_on(TiltedCamera(SlotCarEnv(rig=rig)), lag_s=1.5).drive_until(2.5)
    assert len(run.crashes) <= 2
    assert np.mean(run.roster.champions[-1].lap_times_s) < 1.16 * fastest_lap_s(rig)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(500, 504))
def test_it_copes_with_rigs_that_it_has_never_met(seed):
    rig = replace(random_rig(seed), motor_drift=0.0, grip_drift=0.0)
    run = training_on(SlotCarEnv(rig=rig), seed).drive_until(5)
    timed = time_laps(rig, run.best, 100)
    assert len(run.crashes) <= 4
    assert timed.mean_lap_s < 1.18 * fastest_lap_s(rig)
    assert timed.crashes + timed.stalls <= 2


@pytest.mark.long
def test_it_follows_tyres_that_wear_and_a_motor_that_warms_up():
    changing = replace(CLUB, grip_drift=-0.2, motor_drift=0.15, drift_s=300.0)
    training = training_on(SlotCarEnv(rig=changing))
    early = training.drive_until(1.5).best
    run = training.drive_until(15)
    changed = replace(changing, drift_s=0.01)
    assert time_laps(changed, early, 100).crashes > 2
    assert time_laps(changed, run.best, 100).crashes == 0
    assert len(run.crashes) <= 4


@pytest.mark.long
def test_an_hour_ends_no_worse_than_five_minutes():
    training = training_on(SlotCarEnv())
    early = time_laps(CLUB, training.drive_until(5).best, 200)
    late = time_laps(CLUB, training.drive_until(60).best, 200)
    assert late.mean_lap_s < early.mean_lap_s + 0.01
    assert late.crashes <= max(early.crashes, 1)
