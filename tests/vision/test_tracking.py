"""Following the car on a lane that is already mapped."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from neuroslot.records import DOWN, Status
from neuroslot_cli.bench.tracking import view
from neuroslot_cli.bench.viewing import watch
from neuroslot_simulator.marshal import Wreck
from neuroslot_vision.motion import Motion
from neuroslot_vision.tracker import Tracker
from support.films import BUSY, PLAIN, film, stored_map


def test_position_speed_slip_and_lap_times_are_accurate():
    racing = film(12, replace(PLAIN, frames_per_s=60), paces=(0.97, 1.0))
    run = watch(Tracker(stored_map()), racing)
    assert run.statuses(0.4) == {Status.ON_TRACK}
    assert run.position_errors().max() < 0.004
    assert run.rms_error("speed") < 0.01
    assert run.rms_error("slip_rad") < 0.05
    assert run.rms_error("slip_rad", lambda truth: abs(truth.slip_rad) > 0.1) < 0.07
    assert len(racing.lap_times_s) >= 2
    assert run.lap_times_s() == pytest.approx(racing.lap_times_s, abs=0.005)


def test_a_busy_hall_invents_no_crash():
    run = watch(Tracker(), film(24, replace(BUSY, switches_s=(4, 16, 20)), creep_laps=2))
    assert run.statuses(13) <= {Status.ON_TRACK, Status.HIDDEN}
    assert not any(state.trouble or state.hand for state in run.between(13))
    assert np.percentile(run.position_errors(), 95) < 0.004


@pytest.mark.parametrize("wreck", list(Wreck))
def test_a_crash_is_reported_at_once_and_lasts_until_the_put_back(wreck):
    tracker = Tracker(stored_map())
    run = watch(tracker, film(7.5, replace(PLAIN, frames_per_s=60), crashes=((2.4, wreck),), marshal_s=1.0))
    down_s = [state.time_s for state, truth in zip(run.states, run.truths, strict=True) if not truth.on_track]
    assert run.statuses(0.4, down_s[0]) == {Status.ON_TRACK}
    assert all(state.status in DOWN or state.hand for state in run.between(down_s[0] + 0.15, down_s[-1]))
    held = [state for state, truth in zip(run.states, run.truths, strict=True) if truth.hand]
    assert held
    assert all(state.status in DOWN or state.hand for state in held)
    assert (run.states[-1].status, run.states[-1].hand, tracker.waiting_for) == (Status.ON_TRACK, False, "")


@pytest.mark.parametrize("crash_s", [1.3, 1.9, 2.7, 3.4])
def test_a_spin_on_the_lane_is_reported_before_it_is_complete(crash_s):
    (crash,) = watch(Tracker(stored_map()), film(crash_s + 0.5, crashes=((crash_s, Wreck.SPUN),))).crashes
    assert crash.reported_after_s <= 0.15


@pytest.mark.long
def test_crashes_in_the_glare_of_a_hall_are_reported_at_once():
    viewing = view(101, seconds=90, fps=30)
    assert [crash.reported_after_s <= 0.15 for crash in viewing.crashes if crash.in_view] == [True] * 9
    assert viewing.invented_crashes_s() == []


def test_a_car_that_brakes_and_parks_through_changing_light_stays_on_track():
    look = replace(PLAIN, frames_per_s=10, daylight=0.25, switches_s=(20, 40), shadows=2)
    run = watch(Tracker(stored_map()), film(64, look, parked_s=(2, 62), paces=(0.7,)))
    assert run.statuses(0.5) == {Status.ON_TRACK}
    assert not any(state.hand for state in run.states)
    assert max(abs(state.speed) for state in run.between(6, 62)) < 0.01
    assert run.states[-1].speed > 0.1


def test_the_car_is_predicted_through_a_tunnel():
    run = watch(Tracker(stored_map("tunnel")), film(8, track="tunnel"))
    assert run.statuses(0.4) == {Status.ON_TRACK, Status.HIDDEN}
    pairs = [(state, truth) for state, truth in zip(run.states, run.truths, strict=True) if truth.hidden]
    assert {state.status for state, _ in pairs} == {Status.HIDDEN}
    assert max(np.hypot(state.x_px - truth.x_px, state.y_px - truth.y_px) for state, truth in pairs) < 25


def test_a_car_that_never_leaves_the_tunnel_is_lost_and_later_asked_to_creep():
    entered_s = next(shot.time_s for shot in film(8, track="tunnel") if shot.car.hidden) + 0.05
    stuck = film(entered_s + 11, track="tunnel", crashes=((entered_s, Wreck.DEAD),), marshal_s=60)
    run = watch(Tracker(stored_map("tunnel")), stuck)
    assert run.statuses(entered_s, entered_s + 0.4) == {Status.HIDDEN}
    assert run.statuses(entered_s + 3, entered_s + 7) == {Status.LOST}
    assert run.states[-1].status is Status.CALIBRATING


def test_skipped_frames_and_late_stamps_do_no_harm():
    rng = np.random.default_rng(0)
    shots = (shot for shot in film(8, replace(PLAIN, frames_per_s=60)) if rng.random() < 0.6 and shot.time_s % 2 < 1.8)
    run = watch(Tracker(stored_map()), (replace(shot, time_s=shot.time_s + rng.uniform(0, 0.012)) for shot in shots))
    assert run.statuses(0.5) == {Status.ON_TRACK}
    assert run.rms_error("speed") < 0.025


@pytest.mark.parametrize("shove", [-0.9, 0.7, 2.0])
def test_the_speed_is_right_again_just_after_a_standing_car_was_shoved(shove):
    motion, speeds = Motion(0.0, 0.0), []
    for time_s in np.arange(1, 30) / 30:
        motion.observe(time_s, 0.0)
    for time_s in 1.1 + np.arange(30) / 30:
        motion.observe(time_s, shove)
        speeds.append(motion.speed)
    assert np.abs(speeds[3:]).max() < 0.5


def test_a_bumped_camera_is_trouble_for_a_moment_and_keeps_the_track():
    tracker = Tracker(stored_map())
    lane, drawn = tracker.lane, tracker.lane_in_picture
    run = watch(tracker, film(7, bumps_s=(2.0, 4.0)))
    assert run.between(2.0, 2.1)[-1].trouble == "the camera has moved"
    assert not any(state.trouble for state in run.between(3.3, 3.9) + run.between(5.3))
    assert not run.statuses(0.4) & set(DOWN)
    assert (tracker.lane.track_id, tracker.lane.xy.tolist()) == (lane.track_id, lane.xy.tolist())
    assert np.abs(tracker.lane_in_picture.xy - drawn.xy).max() > 3
    assert np.percentile(run.position_errors(), 95) < 0.004


def test_the_frame_size_may_change():
    def shots():
        for shot in film(5):
            yield replace(shot, frame=cv2.resize(shot.frame, (1440, 900))) if shot.time_s > 2 else shot

    run = watch(Tracker(stored_map()), shots())
    assert {(state.status, state.trouble) for state in run.between(3.5)} == {(Status.ON_TRACK, "")}
    assert run.states[-1].x_px == pytest.approx(3 * run.truths[-1].x_px + 1, abs=5)


def test_darkness_is_trouble_and_clears_by_itself():
    shots = (
        replace(shot, frame=shot.frame // 20) if 2 < shot.time_s < 4 else shot for shot in film(5.5, parked_s=(2, 5))
    )
    run = watch(Tracker(stored_map()), shots)
    assert {state.trouble for state in run.between(2.1, 3.9)} == {"the picture is dark"}
    assert {(state.status, state.trouble) for state in run.between(4.5)} == {(Status.ON_TRACK, "")}


def test_a_rival_of_the_same_colour_gets_its_own_lane_and_times():
    tracker = Tracker(stored_map())
    duel = film(19, replace(PLAIN, rival=PLAIN.car), rival_from_s=1.0, paces=(0.6,))
    run = watch(tracker, duel)
    assert not run.statuses(0.4) & set(DOWN)
    assert run.worst_pixel_error() < 3
    assert tracker.rival_in_picture
    assert Tracker(tracker.save()).rival_in_picture
    timed_s = run.lap_times_s(lambda state: state.rival)
    assert timed_s
    assert timed_s[-1] == pytest.approx(duel.race.rival.car.lap_times_s[-1], abs=0.08)


def test_a_covered_lens_never_asks_for_power():
    hood = np.full((PLAIN.height_px, PLAIN.width_px, 3), (90, 110, 160), np.uint8)
    shots = film(12, replace(PLAIN, frames_per_s=15), still_s=99)
    run = watch(Tracker(stored_map()), (replace(shot, frame=hood) if 1 < shot.time_s < 10 else shot for shot in shots))
    assert all(state.trouble for state in run.between(1.1, 10))
    assert (run.states[-1].status, run.states[-1].trouble) == (Status.ON_TRACK, "")


def test_a_nudged_piece_of_track_is_taken_for_a_crash_twice_at_most():
    def nudged(shot):
        shot.frame[:150, 200:260] = np.roll(shot.frame[:150, 200:260], 5, axis=0)
        return shot

    run = watch(Tracker(stored_map()), map(nudged, film(14, paces=(0.8,))))
    assert not run.statuses(7) & set(DOWN)
