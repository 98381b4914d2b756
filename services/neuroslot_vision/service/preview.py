"""A frame for people to look at."""

from __future__ import annotations

import threading

import cv2

from neuroslot.v1 import state_pb2, vision_pb2
from neuroslot_vision.service.camera import Frame

PREVIEWS_PER_S = 20
WIDEST_PX = 960
JPEG_QUALITY = 75


class Preview:
    """Costs nothing until a watcher asks for its message, which is then made once for all of them."""

    def __init__(self, frame: Frame, state: state_pb2.CarState) -> None:
        self._frame, self._state, self._lock = frame, state, threading.Lock()
        self._message: vision_pb2.WatchPreviewResponse | None = None

    def message(self) -> vision_pb2.WatchPreviewResponse:
        with self._lock:
            if self._message is None:
                height, width = self._frame.image.shape[:2]
                self._message = vision_pb2.WatchPreviewResponse(
                    jpeg=_small_jpeg(self._frame), state=self._state, width_px=width, height_px=height
                )
            return self._message


def _small_jpeg(frame: Frame) -> bytes:
    """The camera's own JPEG where that will do."""
    shrink = -(-frame.image.shape[1] // WIDEST_PX)
    if frame.jpeg and shrink == 1:
        return frame.jpeg
    small = cv2.resize(frame.image, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", small, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1].tobytes()
