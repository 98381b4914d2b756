"""Reads frames against a track map: where our car is, where the other one is, and whether to trust the picture."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from neuroslot.lane import LaneMap, as_xy
from neuroslot.records import CarState, Rival, Status
from neuroslot_vision.course import Course
from neuroslot_vision.follower import Follower
from neuroslot_vision.geometry import Homography, Pose, project
from neuroslot_vision.picture import Picture
from neuroslot_vision.rival import RivalWatch
from neuroslot_vision.stage import Stage
from neuroslot_vision.trackmap import TrackMap

MOVED = "the camera has moved"
RESCUE_S = 20.0
"""For this long after a crash the background stands still, so that it takes in neither the car nor a hand."""


class Race:
    def __init__(self, track: TrackMap, at_once: bool = False) -> None:
        """With `at_once`, long work is not spread over frames."""
        self.track = track
        """Replaced whenever something is learnt that is worth storing."""
        self.stage = Stage(track, at_once)
        self.follower = Follower(track.ours)
        self._rivals = RivalWatch(track.ours.course, track.rival)
        self._rival_line: tuple[TrackMap, float] | None = None
        self._drawn_for: tuple[Homography, TrackMap, int] | None = None
        self._to_frame = track.view
        self._proven_at = 0.0
        self._draw_lanes()

    def update(self, picture: Picture, time_s: float, frame: int = 0) -> CarState:
        stage, ours, rivals = self.stage, self.follower, self._rivals
        scene = stage.scene(picture, time_s)
        ours.screened = ours.course.covered | stage.changed
        ours.update(scene, time_s, stage.shaken, rivals.pose)
        rivals.update(scene, time_s, stage.shaken, ours.pose)
        if not stage.shaken and (ours.status is Status.ON_TRACK or time_s - ours.down_since_s > RESCUE_S):
            stage.learn(picture, [pose for pose in (ours.pose, rivals.pose) if pose])
        self._revise_map()
        if (key := self._drawn_for) is None or key[0] is not stage.view or key[1:] != (self.track, picture.reduction):
            self._drawn_for = stage.view, self.track, picture.reduction
            self._to_frame = picture.in_frame() @ stage.view
            self._draw_lanes()
        pixel, length = self._pixel(ours.pose), ours.course.length
        return CarState(
            time_s,
            ours.status,
            position=ours.distance / length % 1.0,
            speed=ours.speed / length,
            slip_rad=ours.slip_rad,
            track_id=self.track.track_id,
            start_line=self.track.start_line,
            lengths_per_s=abs(ours.speed) if ours.status is Status.ON_TRACK else math.nan,
            hand=ours.hand,
            trouble=MOVED if stage.shaken else "",
            frame=frame,
            x_px=pixel.real,
            y_px=pixel.imag,
            rival=self._rival(),
        )

    def on_other_lane(self, pixel: complex) -> bool:
        """Whether a point of the picture lies beside our lane, on a track that is as it was mapped."""
        stage = self.stage
        if stage.shaken or stage.looks_rebuilt:
            return False
        return bool(0.33 < self.follower.course.gap_to(project(np.linalg.inv(stage.view), np.array([pixel])))[0] < 1.1)

    def _revise_map(self) -> None:
        stage, ours, rival = self.stage, self.follower, self._rivals.follower
        if rival and rival.lane is not self.track.rival:
            self.track = replace(self.track, rival=rival.lane)
        if not stage.out_of_date or ours.unbroken < self._proven_at:
            self._proven_at = ours.unbroken
        elif ours.unbroken > self._proven_at + ours.course.length and not stage.shaken and stage.has_settled:
            # A whole lap proves the lane, so what looks different is scenery, such as a new tunnel.
            course = replace(ours.course, covered=ours.course.covered | (stage.changed & ours.missed))
            ours.course, lane = course, self.track.ours._replace(course=course)
            self.track = replace(self.track, ours=lane, reference=stage.background.snapshot(), view=stage.view)
            stage.refer_to(self.track)

    def _draw_lanes(self) -> None:
        def drawn(course: Course) -> LaneMap:
            return LaneMap(self.track.track_id, as_xy(project(self._to_frame, course.points)))

        self.lane_in_picture = drawn(self.track.ours.course)
        self.rival_in_picture = drawn(self.track.rival.course) if self.track.rival else None

    def _pixel(self, pose: Pose | None) -> complex:
        return complex(project(self._to_frame, pose.point)) if pose else complex(math.nan, math.nan)

    def _rival(self) -> Rival | None:
        if (rival := self._rivals.follower) is None:
            return None
        if self._rival_line is None or self._rival_line[0] is not self.track:
            self._rival_line = self.track, self._rivals.beside(self.track.start_line * self.follower.course.length)
        pixel, status = self._pixel(rival.pose), Status.OFF_TRACK if rival.hand else rival.status
        return Rival(status, rival.distance / rival.course.length % 1.0, self._rival_line[1], pixel.real, pixel.imag)
