"""The car on the other lane: noticing that there is one, mapping its lane, and following it."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from neuroslot.records import FOLLOWED, Status
from neuroslot_vision.background import difference
from neuroslot_vision.course import Course
from neuroslot_vision.follower import Follower
from neuroslot_vision.geometry import Homography, Pose, project
from neuroslot_vision.jobs import Job
from neuroslot_vision.mapping import Lane, map_lane
from neuroslot_vision.picture import Spots
from neuroslot_vision.scene import Scene
from neuroslot_vision.survey import Subject, Survey

GLANCE_EVERY_S = 0.1
BESIDE = 0.6
"""About how far apart lanes are, in car lengths, at every scale."""
FRUITLESS_S = 3.0


class RivalWatch:
    """A survey costs several times what following does, so it runs only while something small moves beside our lane."""

    def __init__(self, ours: Course, lane: Lane | None) -> None:
        self.follower = Follower(lane) if lane else None
        self._ours = ours
        self._posts = ours.points[::2] + 1j * ours.tangents[::2] * np.array([[0.0], [-BESIDE], [BESIDE]])
        self._spots: tuple[Homography, Spots] | None = None
        self._stirred = np.zeros(self._posts.shape, bool)
        self._glances = deque([False], maxlen=8)
        self._glanced_s = self._promising_s = -math.inf
        self._survey: Survey | None = None
        self._job: Job[Lane] | None = None

    @property
    def pose(self) -> Pose | None:
        return self.follower.pose if self.follower and self.follower.status is not Status.HIDDEN else None

    def update(self, scene: Scene, time_s: float, shaken: bool, our_car: Pose | None) -> None:
        glance = abs(time_s - self._glanced_s) >= GLANCE_EVERY_S
        if glance:
            self._glanced_s = time_s
        following = self.follower and self.follower.status in FOLLOWED
        if self.follower and (following or glance):
            self.follower.update(scene, time_s, shaken, our_car)
        if following or shaken:
            self._survey = self._job = None
        elif self._job:
            if self._job.advance():
                self._adopt(self._job.result)
        elif self._survey:
            self._continue_survey(self._survey, scene, time_s, our_car)
        elif glance and self._stirs(scene, our_car):
            self._survey, self._promising_s = Survey(scene.picture, time_s, Subject.ANY), time_s
            self._glances.clear()

    def beside(self, distance: float) -> float:
        """The position on the other lane that is level with a distance along ours."""
        assert self.follower
        return _level_with(self._ours, distance, self.follower.course) / self.follower.course.length

    def _stirs(self, scene: Scene, our_car: Pose | None) -> bool:
        if self._spots is None or self._spots[0] is not scene.view:
            self._spots = scene.view, Spots(project(scene.view, self._posts))
        seen, bare = self._spots[1].colours(scene.picture), self._spots[1].within(scene.background.image)
        differences = difference(seen, bare, scene.background.light, np.full(seen.shape[:2], 0.9, np.float32), 0.35)
        stirred = differences.distance > 1.5 * differences.threshold
        newly = stirred[1:] & ~self._stirred[1:] & ~stirred[0]
        if our_car:
            newly &= np.abs(self._posts[1:] - our_car.point) > 2
        self._stirred = stirred
        self._glances.append(bool((newly[:, 1:] & stirred[1:, :-1]).any() or (newly[:, :-1] & stirred[1:, 1:]).any()))
        return sum(self._glances) >= 6

    def _continue_survey(self, survey: Survey, scene: Scene, time_s: float, our_car: Pose | None) -> None:
        to_floor = np.linalg.inv(scene.view)

        def is_ours(point: complex) -> bool:
            return our_car is not None and abs(project(to_floor, point) - our_car.ahead(-0.35).point) < 0.42

        if loop := survey.update(scene.picture, time_s, is_ours):
            self._job = Job(map_lane(loop, scene.view))
        elif survey.leader and survey.leader.proven and survey.lengths_per_s > 1:
            self._promising_s = time_s
        elif abs(time_s - self._promising_s) > FRUITLESS_S:
            self._survey = None

    def _adopt(self, lane: Lane | None) -> None:
        self._survey = self._job = None
        if lane and 0.3 < np.median(self._ours.gap_to(lane.course.points[::8])) < 2.5:
            course = lane.course.starting_at(_level_with(self._ours, 0.0, lane.course))
            self.follower = Follower(lane._replace(course=course))


def _level_with(ours: Course, distance: float, theirs: Course) -> float:
    """Of the stretches that are near, the one that runs parallel: at a crossing, the other does not."""
    index = ours.index(distance)
    askew = np.abs((theirs.tangents / ours.tangents[index]).imag)
    return theirs.step * int(np.argmin(np.abs(theirs.points - ours.points[index]) + askew))
