"""The floor's plane, whose unit is our car's length, and how the camera sees it. Points are complex: x + iy."""

from __future__ import annotations

import cmath
import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from neuroslot.records import Floats

Points: TypeAlias = NDArray[np.complex128]
Image: TypeAlias = NDArray[Any]
Homography: TypeAlias = NDArray[np.floating[Any]]

SQUARE = np.ones((3, 3), np.uint8)
"""A pixel and its neighbours, for eroding and dilating."""


class Pose(NamedTuple):
    point: complex
    heading: float

    def ahead(self, distance: float) -> Pose:
        return Pose(self.point + cmath.rect(distance, self.heading), self.heading)


def wrapped(angle_rad: Any) -> Any:
    return (angle_rad + math.pi) % math.tau - math.pi


def project(homography: Homography, points: Any) -> Any:
    """One point, or an array of them, through a homography."""
    (a, b, c), (d, e, f), (g, h, i) = homography.tolist()
    x, y = points.real, points.imag
    return (a * x + b * y + c + 1j * (d * x + e * y + f)) / (g * x + h * y + i)


def grid_at(pose: Pose, per_length: float, origin: complex) -> Homography:
    """From the pixels of a grid to the floor. The grid's x axis runs along the pose, which lies at pixel `origin`."""
    step = cmath.rect(1 / per_length, pose.heading)
    corner = pose.point - origin * step
    return np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag], [0.0, 0.0, 1.0]])


def undo_perspective(noses: Points, tails: Points) -> Homography:
    """From the floor to the picture, using the car as a ruler: it is one unit long wherever and however it lies."""
    middles = (noses + tails) / 2
    centre = middles.mean()
    reach = float(np.abs(middles - centre).max())
    centred = np.array([[1, 0, -centre.real], [0, 1, -centre.imag], [0, 0, reach]])

    def to_floor(terms: Floats) -> Homography:
        stretch, shear, tilt_x, tilt_y = terms
        return np.asarray(np.array([[1 + stretch, shear, 0], [shear, 1 - stretch, 0], [tilt_x, tilt_y, 1]]) @ centred)

    def log_lengths(terms: Floats) -> Floats:
        homography = to_floor(terms)
        return np.asarray(np.log(np.abs(project(homography, noses) - project(homography, tails))))

    def misfit(terms: Floats) -> Floats:
        # The last rows lean towards a camera that looks straight down, where the lap leaves a term open.
        return np.concatenate([log_lengths(terms[:4]) - terms[4], 0.15 * terms[:4]])

    start = np.array([0, 0, 0, 0, np.median(log_lengths(np.zeros(4)))])
    terms = least_squares(misfit, start, loss="soft_l1", f_scale=0.02, max_nfev=15).x
    unit = math.exp(terms[4])
    return np.asarray(np.linalg.inv(np.diag([1, 1, unit]) @ to_floor(terms[:4])), np.float64)
