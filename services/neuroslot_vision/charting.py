"""From a surveyed lap to a track map: a new one, or the old one if the car has driven its lane."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from neuroslot.lane import LaneMap, as_xy
from neuroslot_vision import search
from neuroslot_vision.background import Background
from neuroslot_vision.geometry import Homography, project
from neuroslot_vision.jobs import Work
from neuroslot_vision.mapping import Lane, find_view, map_lane, same_lane
from neuroslot_vision.scene import Scene
from neuroslot_vision.survey import Survey
from neuroslot_vision.trackmap import TrackMap
from neuroslot_vision.trail import Loop

BEHIND_PIN = 0.2
"""The start line lies this far behind the standing car's guide pin, so that setting off does not cross it."""


def chart(
    loop: Loop, survey: Survey, old: TrackMap | None = None, old_view: Homography | None = None
) -> Work[TrackMap | None]:
    """`old_view` is how the camera now sees the old map's floor."""
    reference = survey.background.snapshot()
    if old and old_view is not None:
        lane = yield from map_lane(loop, old_view)
        if lane and same_lane(old.ours.course, lane.course):
            course = old.ours.course
            hidden = lane.course.covered[[int(np.abs(lane.course.points - point).argmin()) for point in course.points]]
            return replace(
                old, ours=lane._replace(course=replace(course, covered=hidden)), reference=reference, view=old_view
            )
    yield
    view = find_view(loop)
    yield
    if (lane := (yield from map_lane(loop, view))) is None:
        return None
    yield
    background = Background(reference)
    background.compare(survey.opening)
    stood_at = _first_stood(Scene(survey.opening, background, view), lane, project(np.linalg.inv(view), loop.began_at))
    lane = lane._replace(course=lane.course.starting_at(stood_at - BEHIND_PIN))
    return TrackMap(lane, reference, view, LaneMap.from_points(as_xy(lane.course.points)).track_id)


def _first_stood(opening: Scene, lane: Lane, first_moved: complex) -> float:
    """Where the opening picture shows the car, or else where it was first seen to move."""
    course = lane.course
    found = search.along_lane(opening, lane.car, course, smear=lane.sharper_at_rest)
    if found and found[0].shown > search.SEEN:
        return course.place(found[0].pose, found[1]).distance
    return course.step * int(np.abs(course.points - first_moved).argmin())
