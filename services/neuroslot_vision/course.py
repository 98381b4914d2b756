"""A lane on the floor. Distances along it are in car lengths from its origin, and may run past a lap."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from neuroslot.lane import as_xy
from neuroslot.records import Floats
from neuroslot_vision.geometry import Points, Pose, wrapped
from neuroslot_vision.jobs import Work

STEP = 0.125
SMOOTHING = 0.25
"""The lane follows its sightings down to about this scale."""
MEMORY = 1.0
"""How far into a tunnel the lane keeps the curvature that it went in with."""


class Place(NamedTuple):
    """A pose, relative to the lane."""

    distance: float
    offset: float
    slip_rad: float


@dataclass(frozen=True, eq=False)
class Course:
    points: Points
    """The guide pin's path, evenly spaced."""
    yaw: Floats
    """At each point, the heading of a car that rolls without sliding, minus the path's."""
    covered: NDArray[np.bool_]
    """Where the car is not wholly in view."""

    @cached_property
    def length(self) -> float:
        return float(np.abs(np.roll(self.points, -1) - self.points).sum())

    @cached_property
    def step(self) -> float:
        return self.length / len(self.points)

    @cached_property
    def tangents(self) -> Points:
        ahead = np.roll(self.points, -1) - np.roll(self.points, 1)
        return np.asarray(ahead / np.abs(ahead))

    @cached_property
    def headings(self) -> Floats:
        return np.asarray(np.angle(self.tangents) + self.yaw)

    @cached_property
    def curvature(self) -> Floats:
        turned = np.angle(np.roll(self.tangents, -1) / np.roll(self.tangents, 1)) / (2 * self.step)
        return np.asarray(gaussian_filter1d(turned, 2 * SMOOTHING / self.step, mode="wrap"))

    def index(self, distance: float) -> int:
        return round(distance / self.step) % len(self.points)

    def between(self, start: float, end: float) -> NDArray[np.intp]:
        """The indices of a stretch, in order, and no more than a lap of them."""
        first = math.floor(start / self.step)
        count = min(math.ceil(end / self.step) - first + 1, len(self.points))
        return np.arange(first, first + max(count, 1)) % len(self.points)

    def pose(self, distance: float, offset: float = 0.0, slip_rad: float = 0.0) -> Pose:
        index = self.index(distance)
        rest = distance - round(distance / self.step) * self.step
        point = complex(self.points[index] + complex(rest, offset) * self.tangents[index])
        return Pose(point, float(self.headings[index]) + slip_rad)

    def place(self, pose: Pose, near: float, reach: float = 1.5) -> Place:
        """Only the lane within `reach` of the distance `near` is considered, since a lane may cross itself."""
        indices = self.between(near - reach, near + reach)
        index = int(indices[np.argmin(np.abs(self.points[indices] - pose.point))])
        relative = complex((pose.point - self.points[index]) / self.tangents[index])
        distance = near + math.remainder(index * self.step + relative.real - near, self.length)
        turned = self.curvature[index] * min(max(relative.real, -self.step), self.step)
        return Place(distance, relative.imag, float(wrapped(pose.heading - self.headings[index] - turned)))

    def starting_at(self, distance: float) -> Course:
        first = self.index(distance)
        return Course(np.roll(self.points, -first), np.roll(self.yaw, -first), np.roll(self.covered, -first))

    def gap_to(self, points: Points) -> Floats:
        """How far each of the points is from the lane."""
        return np.array([np.abs(self.points - point).min() for point in points])


def fit_course(poses: list[Pose], lap: slice) -> Work[tuple[Course, float]]:
    """The lane through the poses, of which those in `lap` go round once, and the constant error of their headings."""
    pins, headings = np.array([pose.point for pose in poses]), np.array([pose.heading for pose in poses])
    once = pins[lap]
    gone = np.concatenate([[0], np.cumsum(np.abs(np.roll(once, -1) - once))])
    course = _smooth_loop(once, gone[:-1], np.ones(len(once)), gone[-1], 2 * SMOOTHING)
    for tolerance in (0.3, 0.15, 0.08, 0.05):
        yield
        distances, offsets, slips = _places(course, pins, headings)
        weights = 1 / (1 + (offsets / tolerance) ** 4) * (np.abs(slips) < 1) + 1e-6
        course = _smooth_loop(pins, distances, weights, course.length, SMOOTHING)
    yield
    distances, offsets, slips = _places(course, pins, headings)
    good = (np.abs(offsets) < 0.1) & (np.abs(slips) < 1)
    yaw, bias = _rolling_yaw(course, np.round(distances[good] / course.step).astype(int), slips[good])
    return Course(course.points, yaw, _unseen(course, distances[good])), bias


def _places(course: Course, pins: Points, headings: Floats) -> tuple[Floats, Floats, Floats]:
    """Distance, offset and slip of each pose. The heading picks the right branch at a crossing."""

    def where(points: Points, directions: Points) -> Floats:
        return np.hstack([as_xy(points), 0.15 * as_xy(directions)])

    nearest = np.asarray(KDTree(where(course.points, course.tangents)).query(where(pins, np.exp(1j * headings)))[1])
    relative = (pins - course.points[nearest]) / course.tangents[nearest]
    return nearest * course.step + relative.real, relative.imag, wrapped(headings - course.headings[nearest])


def _smooth_loop(pins: Points, distances: Floats, weights: Floats, length: float, scale: float) -> Course:
    """Penalised least squares. Changes of curvature cost more than curvature, so a bend goes on into a tunnel."""
    count = max(round(length / STEP), 16)
    whole, part = np.divmod(distances / length % 1 * count, 1)
    rows, nodes = np.tile(np.arange(len(pins)), 2), np.concatenate([whole, whole + 1]).astype(int) % count
    design = sparse.csr_array((np.concatenate([1 - part, part]), (rows, nodes)), shape=(len(pins), count))
    step = sparse.eye_array(count, k=1) + sparse.eye_array(count, k=1 - count) - sparse.eye_array(count)
    rough = sparse.vstack([step @ step @ step, STEP / MEMORY * step @ step])
    # Sightings that lie further apart than the scale cannot support it.
    stiffness = (max(scale, 0.8 * length / len(pins)) / STEP) ** 6 * weights.sum() / count
    weighted = design.T @ sparse.diags_array(weights)
    solved: Any = spsolve(
        (weighted @ design + stiffness * rough.T @ rough).tocsc(), weighted @ np.c_[pins.real, pins.imag]
    )
    loop = np.append(solved[:, 0] + 1j * solved[:, 1], complex(*solved[0]))
    gone = np.concatenate([[0], np.cumsum(np.abs(np.diff(loop)))])
    points = np.interp(np.linspace(0, gone[-1], count, endpoint=False), gone, loop)
    return Course(points, np.zeros(count), np.zeros(count, bool))


def _rolling_yaw(course: Course, indices: NDArray[np.intp], slips: Floats) -> tuple[Floats, float]:
    """A car's rear wheels cut inside its guide pin's path, so in a bend it points outward without sliding.

    By how much depends on the distance from pin to axle, which is taken as that which best explains the slow lap.
    """
    path = np.unwrap(np.angle(np.tile(course.tangents, 2)))
    best = math.inf, np.zeros(len(course.points)), 0.0
    for wheelbase in np.arange(0.0, 0.9, 0.05):
        keep = wheelbase / (wheelbase + course.step)
        lagging = np.convolve(path - path[0], (1 - keep) * keep ** np.arange(60))[: len(path)] + path[0]
        yaw = (lagging - path)[len(course.points) :]
        errors = slips - yaw[indices % len(yaw)]
        straight = np.abs(course.curvature[indices % len(yaw)]) < 0.08
        bias = float(np.median(errors[straight])) if np.count_nonzero(straight) > 10 else 0.0
        if (cost := float(np.abs(errors - bias).mean())) < best[0]:
            best = cost, yaw, bias
    return best[1], best[2]


def _unseen(course: Course, distances: Floats) -> NDArray[np.bool_]:
    seen = np.sort(distances % course.length)
    gaps = np.diff(seen, append=seen[0] + course.length)
    wide = gaps > max(1.0, 3 * float(np.percentile(gaps, 80)))
    return np.asarray(wide[np.searchsorted(seen, np.arange(len(course.points)) * course.step) - 1])
