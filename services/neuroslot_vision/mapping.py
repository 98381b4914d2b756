"""From a surveyed lap to a car's appearance and its lane."""

from __future__ import annotations

import cmath
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from neuroslot_vision.appearance import CANVAS, CANVAS_MIDDLE, PATCH, PER_LENGTH, Appearance, Sighting, patch_at
from neuroslot_vision.blobs import Blob
from neuroslot_vision.course import Course, fit_course
from neuroslot_vision.geometry import Homography, Image, Points, Pose, grid_at, project, undo_perspective
from neuroslot_vision.jobs import Work
from neuroslot_vision.picture import resample, shifted
from neuroslot_vision.trail import Loop

PORTRAITS = 48
LONG_EXPOSURE_S = 0.033
PLAIN_LIGHT = np.ones(3, np.float32)


class Lane(NamedTuple):
    course: Course
    car: Appearance
    pace: float
    """The speed at which the appearance was learnt, and so how much motion blur it already has."""

    @property
    def sharper_at_rest(self) -> float:
        """The `smear` of a standing car, if the camera has a long exposure."""
        return -LONG_EXPOSURE_S * self.pace


def find_view(loop: Loop) -> Homography:
    noses, tails = _ends(loop)
    return undo_perspective(noses, tails)


def map_lane(loop: Loop, view: Homography) -> Work[Lane | None]:
    """None if the sightings do not show one rigid thing on one path."""
    noses, tails = (project(np.linalg.inv(view), ends) for ends in _ends(loop))
    middles = [
        Pose(complex(nose + tail) / 2, cmath.phase(nose - tail)) for nose, tail in zip(noses, tails, strict=True)
    ]
    chosen = np.unique(np.linspace(0, len(middles) - 1, PORTRAITS).astype(int)).tolist()
    length = float(np.median(np.abs(noses - tails)))
    car = _portray([(loop.blobs[i], middles[i]) for i in chosen], view, length)
    yield
    settled = [(loop.blobs[i], _fit(car, loop.blobs[i], middles[i], view).pose.ahead(-car.pin_ahead)) for i in chosen]
    yield
    car = _portray(settled, view, length)
    sightings = []
    for index, (blob, middle) in enumerate(zip(loop.blobs, middles, strict=True)):
        sightings.append(_fit(car, blob, middle, view))
        if index % 25 == 0:
            yield
    shown = np.array([sighting.shown for sighting in sightings])
    good = shown > np.maximum(0.5, 0.87 * median_filter(shown, 9))
    lap = slice(np.count_nonzero(good[: loop.lap.start]), np.count_nonzero(good[: loop.lap.stop]))
    if lap.stop - lap.start < max(12, 0.5 * len(loop.lap)):
        return None
    poses = [sighting.pose for sighting, kept in zip(sightings, good, strict=True) if kept]
    course, bias = yield from fit_course(poses, lap)
    if course.covered.mean() > 0.6:
        return None
    steps = np.abs(np.diff([middle.point for middle in middles]))
    pace = np.median(steps / np.maximum(np.abs(np.diff([blob.time_s for blob in loop.blobs])), 1e-3))
    return Lane(course, car.turned(bias), float(pace))


def same_lane(old: Course, new: Course) -> bool:
    """Whether two courses on one floor are the same slot, driven the same way round."""
    seen = np.flatnonzero(~new.covered)[::4]
    nearest = np.array(
        [np.argmin(np.abs(old.points - new.points[i]) + np.abs(old.tangents - new.tangents[i])) for i in seen]
    )
    apart = np.abs(old.points[nearest] - new.points[seen]) + 0.3 * np.abs(old.tangents[nearest] - new.tangents[seen])
    return bool((apart[~old.covered[nearest]] < 0.4).all()) and abs(new.length / old.length - 1) < 0.05


def _ends(loop: Loop) -> tuple[Points, Points]:
    centres, axes = np.array([blob.centre for blob in loop.blobs]), np.array([blob.axis for blob in loop.blobs])
    ahead, behind = np.diff(centres, append=centres[-1]), np.diff(centres, prepend=centres[0])
    # A step across a tunnel says little about the heading, so the shorter one counts for more.
    moving = ahead / (np.abs(ahead) ** 2 + 1) + behind / (np.abs(behind) ** 2 + 1)
    axes = np.where((moving / axes).real < 0, -axes, axes)
    return centres + axes / 2, centres - axes / 2


def _cut(blob: Blob, grid: Homography, size: tuple[int, int]) -> tuple[Image, Image]:
    in_crop = shifted(grid, blob.corner)
    return resample(blob.seen, in_crop, size), resample(blob.bare, in_crop, size)


def _portray(sittings: list[tuple[Blob, Pose]], view: Homography, length: float) -> Appearance:
    pairs = [_cut(blob, view @ grid_at(middle, PER_LENGTH, CANVAS_MIDDLE), CANVAS) for blob, middle in sittings]
    return Appearance.learn([seen for seen, _ in pairs], [bare for _, bare in pairs], length)


def _fit(car: Appearance, blob: Blob, middle: Pose, view: Homography) -> Sighting:
    guess = middle.ahead(car.pin_ahead)
    seen, bare = _cut(blob, view @ patch_at(guess), PATCH)
    return car.fit(seen, bare.astype(np.float32), PLAIN_LIGHT, guess)
