"""Discovering a lane, keeping it, and noticing when it is gone."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroslot.errors import NeuroslotError
from neuroslot.records import Status, laps_between
from neuroslot_cli.bench.viewing import watch
from neuroslot_vision.geometry import project, undo_perspective
from neuroslot_vision.tracker import Tracker
from support.films import BUSY, PLAIN, Table, driving, film, stored_map

FIXTURE = Path(__file__).parents[1] / "fixtures/format1/vision/track.npz"


def test_the_creep_maps_a_new_track_without_a_crash():
    table = Table(look=BUSY)
    table.run_until(lambda state: state.lengths_per_s > 0.7, within_s=2.5)
    table.run_until(driving, within_s=16)
    assert table.miss_px() < 3
    assert table.race.ours.car.crashes == table.crashes == 0


def test_a_rival_that_is_already_racing_is_not_taken_for_our_car():
    table = Table(rival_from_s=-1.0)
    table.race.advance_to(0.0, 0.0)
    table.run_until(driving, within_s=20)
    assert table.miss_px() < 3


def test_shadows_and_people_are_not_taken_for_a_car():
    tracker = Tracker()
    run = watch(tracker, film(12, replace(BUSY, frames_per_s=20), still_s=99))
    assert not any(state.lengths_per_s > 0.7 for state in run.states)
    assert (tracker.lane, tracker.save()) == (None, b"")
    assert "to move" in tracker.waiting_for


def test_the_lane_is_even_and_shows_the_track_from_straight_above():
    lane = Tracker(stored_map()).lane
    steps = np.linalg.norm(np.roll(lane.xy, -1, axis=0) - lane.xy, axis=1)
    assert steps.std() < 0.01 * steps.mean()
    turning = np.abs(lane.curvature())
    assert turning.mean() == pytest.approx(2 * np.pi, rel=0.06)
    bends = turning[turning > 0.6 * turning.max()]
    assert bends.std() < 0.1 * bends.mean()


def test_a_figure_of_eight_with_a_bridge_is_one_lane():
    tracker = Tracker(stored_map("eight"))
    assert abs(tracker.lane.curvature().mean()) < 0.1
    run = watch(tracker, film(7, track="eight"))
    assert run.statuses(0.4) == {Status.ON_TRACK, Status.HIDDEN}
    assert np.percentile(run.position_errors(), 95) < 0.004


def test_the_start_line_is_where_the_car_stood_and_can_be_moved():
    tracker = Tracker(stored_map())
    standing = watch(tracker, film(0.45)).states[-1]
    assert standing.status is Status.ON_TRACK
    assert 0 < laps_between(standing.start_line, standing.position) < 0.015
    revision = tracker.revision
    tracker.move_start_line(0.4)
    restarted = Tracker(tracker.save())
    assert tracker.revision > revision
    assert (restarted.start_line, restarted.lane.track_id) == (0.4, standing.track_id)


def test_a_restart_under_a_moved_camera_keeps_the_track():
    table = Table(stored_map())
    table.renderer.bump()
    table.run_until(driving, within_s=5)
    assert table.state.track_id == Tracker(stored_map()).lane.track_id
    assert table.miss_px() < 3


def test_another_car_keeps_the_track():
    table = Table(stored_map(), look=replace(PLAIN, car=(230, 90, 60)))
    table.run_until(driving, within_s=16)
    assert table.state.track_id == Tracker(stored_map()).lane.track_id
    assert table.miss_px() < 3


def test_a_rebuilt_track_gets_a_new_id_before_any_policy_drives_it():
    table = Table(stored_map(), "club")
    table.run_until(lambda state: state.status is not Status.CALIBRATING and not state.trouble, within_s=30)
    assert table.state.track_id not in ("", Tracker(stored_map()).lane.track_id)
    assert table.crashes == 0


def test_a_map_of_the_first_format_still_finds_its_car():
    tracker = Tracker(FIXTURE.read_bytes())
    assert watch(tracker, film(2)).statuses(1.5) == {Status.ON_TRACK}


@given(st.data())
def test_a_damaged_map_is_refused_or_unharmed(data):
    stored = bytearray(stored_map())
    at = data.draw(st.integers(1, len(stored) - 1))
    stored[at] ^= data.draw(st.integers(1, 255))
    try:
        lane = Tracker(bytes(stored[: data.draw(st.sampled_from([at, None]))])).lane
    except NeuroslotError as error:
        assert "damaged" in str(error)
    else:
        assert lane.xy.tolist() == Tracker(stored_map()).lane.xy.tolist()


def test_a_map_of_a_later_format_is_refused():
    file = io.BytesIO()
    np.savez(file, format=2)
    with pytest.raises(NeuroslotError, match=r"format 2.*upgrade"):
        Tracker(file.getvalue())


@given(st.floats(-0.03, 0.03), st.floats(-0.03, 0.03), st.floats(0.7, 1.0))
def test_the_car_as_a_ruler_undoes_any_perspective(tilt_x, tilt_y, squash):
    view = np.array([[30, 0, 320], [0, 30 * squash, 200], [tilt_x, tilt_y, 1]])
    angles = np.linspace(0, 2 * np.pi, 150, endpoint=False)
    lane = (6 + 2 * np.cos(3 * angles)) * np.exp(1j * angles)
    half = np.gradient(lane) / np.abs(np.gradient(lane)) / 2
    found = undo_perspective(project(view, lane + half), project(view, lane - half))
    flat = project(np.linalg.inv(found) @ view, lane)
    assert np.abs(np.diff(flat)) == pytest.approx(np.abs(np.diff(lane)), rel=0.02)


def test_a_bump_while_mapping_leaves_no_step_in_the_lane():
    run = watch(Tracker(), film(16, creep_laps=9, bumps_s=(3.0,)))
    assert run.statuses(13) == {Status.ON_TRACK}
    assert run.position_errors().max() < 0.004
