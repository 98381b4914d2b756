"""Ways to look for a known car: on a stretch of its lane, or around a place off it."""

from __future__ import annotations

import cmath

import numpy as np

from neuroslot_vision.appearance import Appearance, Sighting
from neuroslot_vision.course import Course, Place
from neuroslot_vision.geometry import Pose
from neuroslot_vision.scene import Scene

SEEN = 0.6
"""The share of a car that must show for a sighting to count."""
NOTHING = -0.6
"""A score so low that a fit is not worth trying."""
_STEPS = np.linspace(-1, 1, 5)
_AROUND = np.repeat((_STEPS[:, None] + 1j * _STEPS).ravel(), 3)
_TURNS = np.tile([-0.3, 0.0, 0.3], 25)


def along_lane(
    scene: Scene, car: Appearance, course: Course, start: float, end: float, like: Place | None, smear: float = 0.0
) -> tuple[Sighting, float] | None:
    """The best fit between two distances, however poor, and about how far along it is.

    The car is expected to lie as `like` does, or straight in its slot.
    """
    indices = course.between(start, end)
    slips = like.slip_rad + np.array([[0.0], [-0.25], [0.25]]) if like else np.zeros((1, 1))
    points = course.points[indices] + (1j * like.offset * course.tangents[indices] if like else 0)
    headings = course.headings[indices] + slips
    scores = scene.scores(car, np.tile(points, len(slips)), headings.ravel()).reshape(headings.shape)
    best: tuple[Sighting, float] | None = None
    for _ in range(3):
        row, column = divmod(int(scores.argmax()), len(indices))
        if scores[row, column] < NOTHING:
            break
        sighting = scene.fit(car, Pose(complex(points[column]), float(headings[row, column])), smear)
        if best is None or sighting.shown > best[0].shown:
            best = sighting, start + column * course.step
        if sighting.shown > SEEN:
            break
        reach = round(1 / course.step)
        scores[:, max(column - reach, 0) : column + reach] = -1
    return best


def around(scene: Scene, car: Appearance, pose: Pose, reach: float, smear: float = 0.0) -> Sighting | None:
    points, headings = pose.point + _AROUND * cmath.rect(reach, pose.heading), pose.heading + _TURNS
    best = int(scene.scores(car, points, headings).argmax())
    sighting = scene.fit(car, Pose(complex(points[best]), float(headings[best])), smear)
    return sighting if sighting.shown > SEEN else None
