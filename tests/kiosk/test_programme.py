from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroslot.errors import NeuroslotError
from neuroslot.records import HUMAN, CarState, Event, EventKind, Rival, Status
from neuroslot.roster import Mode
from neuroslot_cli.bench.feeders import even_lap
from neuroslot_kiosk.car import Drive
from neuroslot_kiosk.entries import Control
from neuroslot_kiosk.gap import find_gap
from neuroslot_kiosk.programme import PRACTICE_S, Programme
from neuroslot_kiosk.settings import KioskSettings
from neuroslot_kiosk.turn import Ending, Phase
from support.fair import OPEN

RACING = 0.25


class Hall:
    """A programme, and a car that the machine drives at a steady pace whenever no visitor holds it."""

    def __init__(self, **settings):
        self.programme = Programme(KioskSettings(**settings), 0.0)
        self.now_s, self.scene, self.over = 0.0, OPEN, []
        self.position, self.status, self.rival, self.visitor_speed = 0.4, Status.ON_TRACK, None, 0.0
        self.run(0.1)

    def run(self, seconds, *outcomes):
        for _ in range(round(seconds * 10)):
            visitor, on_track = self.programme.visitor, self.status is Status.ON_TRACK
            speed = on_track * (self.visitor_speed if visitor else RACING)
            self.now_s, self.position = self.now_s + 0.1, (self.position + speed / 10) % 1
            state = CarState(self.now_s, self.status, self.position, speed, rival=self.rival)
            drive = Drive(state, HUMAN if visitor else 7, "" if on_track else "the car to be put back")
            self.over += filter(None, [self.programme.advance(self.now_s, self.scene, drive, outcomes)])
            outcomes = ()

    def until(self, condition, within_s=30):
        deadline_s = self.now_s + within_s
        while not condition():
            assert self.now_s < deadline_s
            self.run(0.1)

    def green(self, lane=1):
        turn = self.programme.begin_turn("Ada", lane)
        self.until(lambda: turn.phase is Phase.DRIVING)
        return turn


def press(turn, throttle, hand=None):
    return turn.throttle(throttle, Control.KEYBOARD, hand)


def test_the_machine_brings_the_car_to_the_line_and_no_power_comes_before_five_lights_go_out():
    hall, lights = Hall(), []
    turn = hall.programme.begin_turn("Ada", 1)
    while turn.phase is not Phase.DRIVING:
        assert press(turn, 1.0) == 0.0
        lights.append(turn.lights(hall.now_s))
        hall.run(0.1)
    assert list(dict.fromkeys(lights)) == [0, 1, 2, 3, 4, 5]
    assert hall.position < 0.15
    assert press(turn, 0.6) == 0.6


def test_a_turn_ends_after_its_laps_and_the_machine_gets_the_car_back_only_at_rest():
    hall = Hall(kiosk_laps=2)
    turn = hall.green()
    hall.visitor_speed = 0.2
    hall.run(6)
    hall.run(5, even_lap(HUMAN, 5.0))
    hall.run(2, even_lap(HUMAN, 4.6))
    assert (turn.ending, press(turn, 1.0), hall.programme.visitor) == (Ending.FINISHED, 0.0, True)
    hall.visitor_speed = 0.0
    hall.run(0.3)
    assert (hall.over, turn.best.time_s, hall.programme.visitor) == ([turn], 4.6, False)


def test_laps_of_the_machine_of_the_other_lane_or_from_before_the_green_light_are_not_the_visitors():
    hall = Hall()
    turn = hall.green()
    hall.run(5, even_lap(HUMAN, 3.0))
    hall.run(1, even_lap(7, 4.0), even_lap(HUMAN, 3.0, lane=2))
    assert turn.laps == []


def test_an_abandoned_turn_times_out():
    hall = Hall(kiosk_patience_s=8)
    turn = hall.green()
    hall.run(7.5)
    assert turn.ending is None
    hall.run(2)
    assert (turn.ending, hall.programme.turn, hall.programme.visitor) == (Ending.ABANDONED, None, False)


def test_a_visitor_who_crawls_runs_out_of_time():
    hall = Hall()
    turn = hall.green()
    hall.visitor_speed = 0.02
    hall.until(lambda: hall.over, within_s=120)
    assert turn.ending is Ending.OUT_OF_TIME


def test_a_turn_for_a_car_that_nobody_puts_back_never_gets_its_lights():
    hall = Hall()
    hall.status = Status.OFF_TRACK
    turn = hall.programme.begin_turn("Ada", 1)
    hall.until(lambda: hall.over or turn.lights(hall.now_s), within_s=40)
    assert turn.ending is Ending.ABANDONED


def test_after_a_crash_the_throttle_must_be_let_go_before_it_counts():
    hall = Hall()
    turn = hall.green()
    hall.status = Status.OFF_TRACK
    hall.run(1)
    assert (turn.crashed, turn.crashes, press(turn, 0.9)) == (True, 1, 0.0)
    hall.status = Status.ON_TRACK
    hall.run(1)
    assert [press(turn, throttle) for throttle in (0.9, 0.0, 0.4)] == [0.0, 0.0, 0.4]


def test_the_hand_throttle_drives_once_it_has_been_seen_at_rest():
    turn = Hall().green()
    assert [press(turn, 0.0, hand) for hand in (0.7, 0.0, 0.3)] == [0.0, 0.0, None]
    assert turn.control is Control.HAND_THROTTLE


def test_a_hand_throttle_left_open_does_not_take_over_from_a_key_that_is_let_go():
    turn = Hall().green()
    presses = [(0.0, 0.0), (0.0, 0.6), (0.4, 0.6), (0.0, 0.6)]
    assert [press(turn, key, hand) for key, hand in presses] == [0.0, None, 0.4, 0.0]


def test_head_to_head_the_machine_waits_for_the_lights_and_keeps_its_own_car():
    hall = Hall(kiosk_laps=1)
    with pytest.raises(NeuroslotError, match="no second car"):
        hall.programme.begin_turn("Ada", 2)
    hall.rival = Rival(Status.ON_TRACK, 0.1)
    hall.run(0.1)
    turn = hall.programme.begin_turn("Ada", 2)
    hall.until(lambda: turn.lights(hall.now_s) == 5)
    assert hall.programme.visitor
    hall.run(7)
    assert (hall.programme.visitor, press(turn, 1.0)) == (False, 0.0)
    hall.run(2, even_lap(7, 4.1), even_lap(HUMAN, 3.9, lane=2))
    assert (turn.ending, turn.best.time_s, turn.machine_laps[0].time_s) == (Ending.FINISHED, 3.9, 4.1)


@pytest.mark.parametrize("change", [{"running": False}, {"mode": Mode.RACE}, {"track_id": "rebuilt"}])
def test_the_operator_or_a_rebuilt_track_ends_a_turn(change):
    hall = Hall()
    turn = hall.green()
    hall.scene = replace(OPEN, **change)
    hall.run(0.1)
    assert (turn.ending, press(turn, 1.0), turn.track_id) == (Ending.CLOSED, 0.0, "track")


@pytest.mark.parametrize(
    ("change", "why"),
    [({"running": False}, "starts the run"), ({"mode": Mode.TRAIN}, "kiosk mode"), ({"champion_lap": None}, "a time")],
)
def test_a_challenge_is_refused_with_its_reason(change, why):
    hall = Hall()
    hall.scene = replace(OPEN, **change)
    hall.run(0.1)
    with pytest.raises(NeuroslotError, match=why):
        hall.programme.begin_turn("Ada", 1)


def test_when_idle_shows_and_the_champion_take_turns_changing_at_the_start_line():
    hall, changes = Hall(kiosk_idle_s=10, kiosk_show_s=20), []
    for showing in (True, False, True):
        hall.until(lambda showing=showing: bool(hall.programme.show) == showing)
        changes.append(hall.now_s)
        assert hall.position < 0.15
    assert 10 <= changes[0] < 14.1 and 20 <= changes[1] - changes[0] < 24.1 and 10 <= changes[2] - changes[1] < 14.1


def test_a_show_keeps_its_own_laps_and_leaves_the_time_to_beat_alone():
    hall = Hall(kiosk_idle_s=1)
    hall.until(lambda: hall.programme.show)
    hall.run(10, even_lap(7, 4.1))
    lopsided = replace(even_lap(7, 6.0), splits_s=(4.1, *[0.1] * 19))
    hall.run(1, even_lap(0, 9.0), Event(2, 1, EventKind.CRASH), lopsided)
    assert (list(hall.programme.show.lap_times_s), hall.programme.show.crashes) == ([9.0, 6.0], 1)
    assert hall.programme.to_beat == OPEN.champion_lap


def test_a_pin_ends_a_show_and_allows_no_other():
    hall = Hall(kiosk_idle_s=1)
    hall.until(lambda: hall.programme.show)
    hall.scene = replace(OPEN, pinned=True)
    hall.run(0.1)
    assert hall.programme.show is None
    hall.run(30)
    with pytest.raises(NeuroslotError, match="no show"):
        hall.programme.begin_show()
    assert hall.programme.show is None


def test_a_visitor_ends_a_show():
    hall = Hall(kiosk_idle_s=1)
    hall.until(lambda: hall.programme.show)
    hall.green()
    assert hall.programme.show is None


@pytest.mark.parametrize(("show_s", "status"), [(0, Status.ON_TRACK), (60, Status.OFF_TRACK)])
def test_no_show_begins_when_shows_are_off_or_the_car_lies_crashed(show_s, status):
    hall = Hall(kiosk_idle_s=1, kiosk_show_s=show_s)
    hall.status = status
    hall.run(30)
    assert hall.programme.show is None


def test_a_track_without_a_champion_is_practised_for_real_and_again_after_a_visitor():
    hall = Hall(kiosk_idle_s=1)
    hall.scene = replace(OPEN, champion=None, champion_lap=None)
    hall.run(20)
    assert hall.programme.practising
    hall.scene = OPEN
    hall.run(20)
    hall.green()
    assert not hall.programme.practising
    hall.until(lambda: hall.over)
    hall.run(PRACTICE_S - 25)
    assert (hall.programme.practising, hall.programme.show) == (True, None)
    hall.until(lambda: not hall.programme.practising, within_s=10)


def test_the_time_to_beat_is_split_like_the_champions_latest_lap():
    hall = Hall()
    hall.run(0.1, replace(even_lap(7, 4.4), splits_s=(0.33,) * 10 + (0.11,) * 10))
    assert hall.programme.to_beat.time_s == 4.0
    assert hall.programme.to_beat.splits_s == pytest.approx((0.3,) * 10 + (0.1,) * 10)


@given(st.integers(0, 19), st.sampled_from([0.1, -0.05]))
def test_the_deciding_stretch_is_found_wherever_it_lies_even_across_the_line(first, loss_s):
    splits_s = [0.2 + loss_s * ((sector - first) % 20 < 3) for sector in range(20)]
    gap = find_gap(splits_s, [0.2] * 20)
    assert (gap.start, gap.end, gap.stretch_loss_s) == pytest.approx((first / 20, (first + 3) / 20, 3 * loss_s))
