"""Ways to look for a known car: on a stretch of its lane, or around a place off it."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence

import numpy as np

from neuroslot_vision.appearance import WHOLE, Appearance, Sighting
from neuroslot_vision.course import Course
from neuroslot_vision.geometry import Pose
from neuroslot_vision.scene import Scene

SEEN = 0.6
"""The share of a car that must show for a sighting to count."""
NOTHING = -0.6
"""A score so low that a fit is not worth trying."""
_TRIES = 3
_TURNS = np.linspace(-1.05, 1.05, 7)


def along_lane(
    scene: Scene,
    car: Appearance,
    course: Course,
    stretch: tuple[float, float] | None = None,
    stances: Sequence[tuple[float, float]] = ((0.0, 0.0),),
    smear: float = 0.0,
) -> tuple[Sighting, float] | None:
    """The best fit, however poor, on a stretch or on the whole lane, and about how far along it is.

    `stances` are the offsets and slips to try at each point.
    """
    start, end = stretch or (0.0, course.length)
    indices, (offsets, slips) = course.between(start, end), np.array(stances).T[..., None]
    points, headings = (
        course.points[indices] + 1j * offsets * course.tangents[indices],
        course.headings[indices] + slips,
    )
    scores = scene.scores(car, points.ravel(), headings.ravel()).reshape(headings.shape)
    best: tuple[Sighting, float] | None = None
    for _ in range(_TRIES):
        row, column = divmod(int(scores.argmax()), len(indices))
        if scores[row, column] < NOTHING:
            break
        sighting = scene.fit(car, Pose(complex(points[row, column]), float(headings[row, column])), smear)
        if best is None or sighting.shown > best[0].shown:
            best = sighting, start + column * course.step
        if sighting.shown > SEEN:
            break
        reach = round(1 / course.step)
        scores[:, max(column - reach, 0) : column + reach] = -1
    return best


def around(scene: Scene, car: Appearance, pose: Pose, reach: float, smear: float = 0.0) -> Sighting | None:
    steps = np.linspace(-reach, reach, 2 * math.ceil(reach / 0.15) + 1)
    grid = (steps[:, None] + 1j * steps).ravel() * cmath.rect(1, pose.heading)
    points, headings = np.repeat(pose.point + grid, len(_TURNS)), np.tile(pose.heading + _TURNS, len(grid))
    scores = scene.scores(car, points, headings)
    # The quick scores know nothing of glare, so there the best of them may be only near the car.
    for index in np.argsort(-scores)[:_TRIES]:
        if scores[index] < NOTHING:
            break
        sighting = scene.fit(car, Pose(complex(points[index]), float(headings[index])), smear)
        if SEEN / 2 < sighting.shown < WHOLE:
            sighting = max(sighting, scene.fit(car, sighting.pose, smear), key=lambda tried: tried.shown)
        if sighting.shown > SEEN:
            return sighting
    return None
