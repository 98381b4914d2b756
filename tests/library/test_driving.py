import math

import numpy as np
import pytest

from neuroslot.creep import BLIND_S, HIGHEST_THROTTLE, PACE_LENGTHS_PER_S
from neuroslot.driving import HIDDEN_THROTTLE, Driver, Seat
from neuroslot.records import CarState, EventKind, Status
from support.fakes import TRACK, FakePit, seat


class Scene:
    """Shows a driver a car that moves as the test says."""

    def __init__(self, wanted=None, rate=60, **options):
        self.pit = FakePit(wanted or seat(1, 0.3))
        self.driver = Driver(self.pit, **options)
        self.rate, self.time_s, self.position = rate, 0.0, 0.5

    def show(self, seconds, status=Status.ON_TRACK, speed=0.25, **fields):
        throttles = []
        for _ in range(max(1, round(seconds * self.rate))):
            self.time_s += 1 / self.rate
            self.position = (self.position + np.nan_to_num(speed) / self.rate) % 1
            state = CarState(self.time_s, status, self.position, speed, **{"track_id": TRACK} | fields)
            throttles.append(self.driver.drive(state))
        return throttles


@pytest.mark.parametrize("rate", [15, 25, 30, 50, 60, 120])
def test_it_decides_at_15_hz_whatever_the_camera_does(rate):
    scene = Scene(rate=rate)
    scene.show(12)
    assert scene.driver.ticks == pytest.approx(180, abs=1)
    assert [lap.time_s for lap in scene.pit.laps] == pytest.approx([4.0, 4.0])
    steps = scene.pit.transitions
    assert steps["step"].tolist() == list(range(len(steps)))
    assert (steps["next_position"][:-1] == steps["position"][1:]).all()


@pytest.mark.parametrize("status", [Status.OFF_TRACK, Status.LOST])
def test_a_crash_cuts_power_ends_the_episode_and_is_counted_once(status):
    scene = Scene(settle_s=0.4)
    scene.show(1)
    assert set(scene.show(2, status, speed=0)) == {0}
    assert set(scene.show(1, speed=0, hand=True) + scene.show(0.35, speed=0)) == {0}
    assert scene.show(1)[-1] == 0.3
    steps = scene.pit.transitions
    (crash,) = np.flatnonzero(steps["crashed"])
    assert steps["episode"][crash + 1] > steps["episode"][crash]
    assert len(scene.pit.events(EventKind.CRASH)) == len(scene.pit.events(EventKind.PUT_BACK)) == 1


@pytest.mark.parametrize("upset", [{"hand": True}, {"trouble": "it is dark"}, {"speed": math.nan}])
def test_an_interruption_cuts_power_at_once_and_is_not_terminal(upset):
    scene = Scene()
    scene.show(3)
    assert scene.show(0, **upset) == [0]
    scene.show(4)
    steps = scene.pit.transitions
    assert len(set(steps["episode"])) == 2
    assert not steps["crashed"].any()
    assert scene.pit.laps == scene.pit.events(EventKind.CRASH) == []


def test_no_transition_spans_a_gap():
    scene = Scene()
    scene.show(1)
    scene.time_s += 0.5
    scene.show(1)
    assert scene.pit.transitions["duration_s"].max() < 0.08
    assert len(set(scene.pit.transitions["episode"])) == 2


def test_policies_swap_at_the_line_and_each_lap_has_one_driver():
    scene = Scene()
    scene.show(3)
    scene.pit.wanted = seat(2, 0.5)
    assert set(scene.show(2.9)) == {0.3}
    assert scene.show(4.3)[-1] == 0.5
    assert [lap.driver for lap in scene.pit.laps] == [1, 2]


def test_a_policy_that_stands_fails_after_two_seconds_and_is_replaced_where_it_is():
    scene = Scene(seat(1, 0.0))
    scene.show(1.9, speed=0)
    assert not scene.pit.events(EventKind.STALL)
    scene.show(0.2, speed=0)
    assert [stall.driver for stall in scene.pit.events(EventKind.STALL)] == [1]
    assert len(scene.pit.rows) >= 29
    scene.pit.wanted = seat(2, 0.5)
    assert scene.show(0.1, speed=0)[-1] == 0.5


def test_a_car_that_does_not_move_under_ample_power_is_cut_off_and_teaches_nothing():
    scene = Scene(seat(1, 0.9))
    assert scene.show(2, speed=0)[-1] == 0
    assert set(scene.show(5, speed=0)) == {0}
    assert "does not move" in scene.pit.events(EventKind.FAULT)[0].detail
    assert scene.pit.rows == scene.pit.events(EventKind.STALL) == []
    scene.driver.retry()
    assert scene.show(0.1)[-1] == 0.9


def test_the_throttle_is_capped_and_recorded_as_applied():
    scene = Scene(seat(1, 1.0), ceiling=0.8)
    assert max(scene.show(1)) == 0.8
    assert scene.show(0.2, Status.HIDDEN)[-1] == HIDDEN_THROTTLE
    assert scene.pit.transitions["throttle"].max() == pytest.approx(0.8)
    assert scene.pit.transitions["hidden"][-1]


def test_a_policy_that_answers_nan_gets_no_power():
    class Broken:
        def throttle(self, history, explore):
            return math.nan

    assert set(Scene(Seat(1, Broken())).show(1)) == {0}


@pytest.mark.parametrize(("breakaway", "gain"), [(0.03, 40), (0.2, 40), (0.15, 70), (0.25, 25)])
def test_the_creep_finds_a_slow_pace_for_any_car(breakaway, gain):
    scene, pace, paces = Scene(), 0.0, [0.0] * 6
    for _ in range(15 * 60):
        (throttle,) = scene.show(0, Status.CALIBRATING, speed=0, track_id="", lengths_per_s=paces[-6])
        pace = max(0.0, pace + (gain * (throttle - breakaway) - pace) / 0.5 / 60)
        paces.append(pace)
    assert max(paces) < 1.5 * PACE_LENGTHS_PER_S
    assert paces[-1] == pytest.approx(PACE_LENGTHS_PER_S, rel=0.1)
    assert scene.pit.rows == []


def test_the_creep_gives_up_on_a_car_that_it_never_sees():
    throttles = Scene().show(6, Status.CALIBRATING, speed=0, track_id="")
    assert max(throttles) == HIGHEST_THROTTLE
    assert set(throttles[-90:]) == {0}


def test_the_creep_holds_power_through_a_tunnel_but_not_for_ever():
    scene = Scene()
    scene.show(1, Status.CALIBRATING, track_id="")
    held = scene.show(1, Status.CALIBRATING, track_id="", lengths_per_s=PACE_LENGTHS_PER_S)[-1]
    assert set(scene.show(BLIND_S - 0.2, Status.CALIBRATING, track_id="")) == {held} != {0}
    assert scene.show(0.4, Status.CALIBRATING, track_id="")[-1] == 0


@pytest.mark.parametrize(("pause_s", "crashes"), [(0.2, 1), (2.0, 0)])
def test_a_crash_during_a_hiccup_counts_but_a_car_lifted_off_later_does_not(pause_s, crashes):
    scene = Scene()
    scene.show(1)
    scene.driver.halt("a new picture")
    scene.time_s += pause_s
    scene.show(1, Status.OFF_TRACK)
    assert len(scene.pit.events(EventKind.CRASH)) == crashes
    assert not scene.pit.transitions["crashed"].any()


@pytest.mark.parametrize(("throttle", "ceiling", "lapping_s"), [(0.26, 1.0, 7), (0.9, 0.35, 1)])
def test_a_stuck_car_is_cut_off_at_a_throttle_that_has_lapped_and_at_a_low_ceiling(throttle, ceiling, lapping_s):
    scene = Scene(seat(1, throttle), ceiling=ceiling)
    scene.show(lapping_s)
    assert scene.show(2, speed=0)[-1] == 0
    assert set(scene.show(5, speed=0)) == {0}
    assert scene.pit.events(EventKind.STALL) == []
    assert scene.pit.transitions["speed"].min() > 0


def just_mapped():
    scene = Scene(seat(1, 0.9))
    scene.show(2, Status.CALIBRATING, track_id="", lengths_per_s=1.0)
    assert set(scene.show(0.5, speed=0.1, lengths_per_s=5.0)) == {0}
    return scene


def test_a_policy_takes_over_once_the_car_has_slowed_without_power():
    assert just_mapped().show(0.3, speed=0.06, lengths_per_s=3.0)[-1] == 0.9


def test_no_policy_drives_while_the_camera_follows_a_car_that_the_box_does_not_power():
    scene = just_mapped()
    assert set(scene.show(20, speed=0.1, lengths_per_s=5.0) + scene.show(3, speed=0, lengths_per_s=0)) == {0}
    assert "other lane" in scene.driver.waiting_for
    scene.driver.retry()
    assert set(scene.show(5, speed=0.1, lengths_per_s=5.0)) == {0}


def test_the_brake_test_does_not_strand_the_car_in_a_tunnel():
    assert 0 < just_mapped().show(0.3, Status.HIDDEN, speed=0.1)[-1] < HIGHEST_THROTTLE


@pytest.mark.parametrize("gain", [25, 40, 70])
@pytest.mark.parametrize("noticed_at", [0.25, 0.3, 0.36])
def test_a_car_that_is_noticed_late_is_back_to_a_creep_within_a_second_and_a_half(gain, noticed_at):
    scene, throttle, paces, since = Scene(), 0.0, [0.0] * 10, 0
    while since < 8 * 60:
        since += bool(since or throttle >= noticed_at)
        seen = paces[-10] if since else math.nan
        (throttle,) = scene.show(0, Status.CALIBRATING, speed=0, track_id="", lengths_per_s=seen)
        paces.append(max(0.0, paces[-1] + (gain * (throttle - 0.03) - paces[-1]) / 0.55 / 60))
    assert max(paces[-(since - 90) :]) < 1.25 * PACE_LENGTHS_PER_S
    assert paces[-1] == pytest.approx(PACE_LENGTHS_PER_S, rel=0.1)
