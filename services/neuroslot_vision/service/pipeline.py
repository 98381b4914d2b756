"""From the camera's newest frame to a published state."""

from __future__ import annotations

import math
import threading
import time
from dataclasses import replace

from neuroslot.creep import MOVING_LENGTHS_PER_S
from neuroslot.records import CarState, Status
from neuroslot.v1 import vision_pb2
from neuroslot.wire import encode_lane, encode_state
from neuroslot_vision.service import metrics
from neuroslot_vision.service.camera import Camera, Frame
from neuroslot_vision.service.freeze import FreezeWatch
from neuroslot_vision.service.latest import Latest
from neuroslot_vision.service.map_file import MapFile
from neuroslot_vision.service.preview import PREVIEWS_PER_S, Preview

NEVER_CHANGED = "it has never changed, so the camera may be frozen; wave a hand in front of it, or restart it"


class Pipeline:
    """`run` has a thread to itself; the other methods may be called from any."""

    def __init__(self, camera: Camera, map_file: MapFile) -> None:
        self._camera, self._map_file = camera, map_file
        self._tracker, self._tracking = map_file.load(), threading.Lock()
        self._saved_revision = self._tracker.revision
        self._freeze = FreezeWatch()
        self._state = CarState(-math.inf, Status.CALIBRATING)
        self._shape: tuple[int, ...] = (0, 0)
        self._preview_due_s = 0.0
        self.states: Latest[vision_pb2.WatchStatesResponse] = Latest()
        self.previews: Latest[Preview] = Latest()
        metrics.FRAMES_PER_S.set_function(lambda: camera.frames_per_s)
        metrics.CAMERA_UP.set_function(lambda: not self._camera_trouble())
        for status in Status:
            metrics.STATUS.labels(status).set_function(lambda status=status: self._state.status is status)  # type: ignore[misc]

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            if frame := self._camera.next_frame(timeout_s=0.1):
                self.track(frame)

    def track(self, frame: Frame) -> None:
        seen = self._state.status in (Status.ON_TRACK, Status.CALIBRATING)
        if not self._freeze.admits(
            frame.image, frame.time_s, seen and self._state.lengths_per_s > MOVING_LENGTHS_PER_S
        ):
            metrics.REPEATED.inc()
            return
        with self._tracking:
            self._state, self._shape = self._tracker.update(frame.image, frame.time_s), frame.image.shape
            if not self._freeze.has_changed:
                self._state = replace(self._state, trouble=NEVER_CHANGED)
            tracked_s = time.monotonic()
            message = vision_pb2.WatchStatesResponse(state=encode_state(self._state), decoded_s=frame.decoded_s)
            self.states.put(message)
            if self._tracker.revision != self._saved_revision:
                self._snapshot()
        if frame.time_s >= self._preview_due_s:
            self._preview_due_s = frame.time_s + 0.9 / PREVIEWS_PER_S
            self.previews.put(Preview(frame, message.state))
        metrics.FRAMES.inc()
        metrics.TRACK_S.observe(tracked_s - frame.decoded_s)

    def lane(self) -> vision_pb2.GetLaneResponse | None:
        with self._tracking:
            tracker = self._tracker
            lanes, start_line = (tracker.lane, tracker.lane_in_picture, tracker.rival_in_picture), tracker.start_line
        lane, in_picture, rival = (encode_lane(each) if each else None for each in lanes)
        if lane is None:
            return None
        return vision_pb2.GetLaneResponse(
            lane=lane, in_picture=in_picture, rival_in_picture=rival, start_line=start_line
        )

    def move_start_line(self, position: float) -> None:
        with self._tracking:
            self._tracker.move_start_line(position)
            self._snapshot()
        self._map_file.flush()

    def report(self) -> vision_pb2.GetCameraResponse:
        return vision_pb2.GetCameraResponse(
            frames_per_s=self._camera.frames_per_s,
            width_px=self._shape[1],
            height_px=self._shape[0],
            waiting_for=self._camera_trouble() or self._tracker.waiting_for,
            warnings=filter(None, [*self._camera.warnings, self._map_file.warning]),
        )

    def _camera_trouble(self) -> str:
        frozen = f"a live picture (the camera {self._camera.name} is frozen on one frame; restart it)"
        return self._camera.waiting_for or (frozen if self._freeze.frozen else "")

    def _snapshot(self) -> None:
        self._saved_revision = self._tracker.revision
        self._map_file.keep(self._tracker.save())
