import itertools
from dataclasses import replace

import cv2
import numpy as np
import pytest

from neuroslot_simulator.film import Film, Script
from neuroslot_simulator.marshal import Wreck
from neuroslot_simulator.picture.look import HALL, Look
from neuroslot_simulator.picture.renderer import Renderer
from neuroslot_simulator.rig import built_in_rig
from neuroslot_simulator.scene import Scene

OVAL = built_in_rig("oval")
SMALL = Look(width_px=320, height_px=200, frames_per_s=20, noise=0)
RACING = Script(still_s=0, creep_laps=0, paces=(0.8,))


def changed(frame, empty):
    """The x, y of every pixel that differs clearly."""
    return np.argwhere(cv2.absdiff(frame, empty).max(axis=2) > 40)[:, ::-1]


def test_the_car_is_drawn_where_the_truth_says_through_a_tilted_and_bumped_camera():
    film = Film(OVAL, 3, replace(SMALL, tilt_rad=0.5, roll_rad=0.2), replace(RACING, bumps_s=(1.5,)))
    lane_before = film.lane_px()
    for shot in film:
        pin = np.array([shot.car.x_px, shot.car.y_px])
        distances = np.linalg.norm(changed(shot.frame, film.renderer.render(Scene(shot.time_s, ()))) - pin, axis=1)
        assert distances.min() < 1.5 < 8 < distances.max() < 28
        assert np.linalg.norm(film.lane_px(2000)[round(shot.car.position * 2000) % 2000] - pin) < 0.5
    assert np.linalg.norm(film.lane_px() - lane_before, axis=1).mean() > 3


@pytest.mark.parametrize("track", ["tunnel", "eight"])
def test_cover_hides_the_car_but_it_shows_on_the_bridge(track):
    film = Film(built_in_rig(track), 5, replace(SMALL, frames_per_s=40), RACING)
    empty = film.renderer.render(Scene(0, ()))
    sizes = {True: [], False: []}
    for shot in film:
        sizes[shot.car.hidden].append(len(changed(shot.frame, empty)))
    assert min(sizes[True]) == 0
    assert min(sizes[False]) > 0.25 * np.median(sizes[False])


@pytest.mark.parametrize("wreck", Wreck)
def test_the_marshal_puts_a_wreck_back_and_the_car_drives_on(wreck):
    truths = [shot.car for shot in Film(OVAL, 4, SMALL, replace(RACING, crashes=((1.0, wreck),), marshal_s=0.3))]
    phases = [phase for phase, _ in itertools.groupby((car.on_track, car.hand) for car in truths)]
    assert phases == [(True, False), (False, False), (False, True), (True, True), (True, False)]
    assert truths[-1].speed > 0.1


def test_lap_times_agree_with_the_frames_at_a_rate_that_does_not_divide_the_physics_step():
    film = Film(
        OVAL, 7, replace(SMALL, width_px=160, height_px=100, frames_per_s=45), replace(RACING, rival_from_s=1.0)
    )
    times_s, ours, rivals = np.array([(shot.time_s, shot.car.position, shot.rival.speed) for shot in film]).T
    crossings_s = np.interp([1, 2], np.unwrap(ours, period=1), times_s)
    assert film.lap_times_s[0] == pytest.approx(crossings_s[1] - crossings_s[0], abs=0.002)
    assert rivals[times_s < 1].max() == 0 < rivals[-1]


@pytest.mark.parametrize(
    "effect",
    [
        {"noise": 3.0},
        {"daylight": 0.2},
        {"switches_s": (1.0,)},
        {"flicker": 0.1},
        {"glare": 0.5},
        {"shadows": 1},
        {"spectators": 2},
        {"clutter": 3},
    ],
    ids=str,
)
def test_each_nuisance_shows(effect):
    plain, troubled = (Renderer(OVAL.track, look).render(Scene(10.0, ())) for look in (SMALL, replace(SMALL, **effect)))
    assert np.mean(cv2.absdiff(plain, troubled).max(axis=2) > 4) > 0.003


def test_a_seed_repeats_the_film():
    first, again = (list(Film(OVAL, 0.3, replace(HALL, width_px=320, height_px=200), RACING, seed=3)) for _ in range(2))
    assert all((one.frame == other.frame).all() for one, other in zip(first, again, strict=True))
