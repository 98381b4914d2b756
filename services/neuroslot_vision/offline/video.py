"""Reading and writing video files."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2

from neuroslot.errors import NeuroslotError
from neuroslot_vision.geometry import Image

SMALLEST_SIDE_PX = 96


class Video:
    """Each iteration decodes the file afresh, and gives frames with their times."""

    def __init__(self, path: Path) -> None:
        """Raises NeuroslotError unless the file holds a video."""
        self.path = path
        with path.open("rb"):  # so that a missing or forbidden file is reported as such
            pass
        # OpenCV would otherwise print its own complaints around our one line.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        capture = self._open()
        readable, first = capture.read()
        self.frames_per_s, self.frames = (
            capture.get(cv2.CAP_PROP_FPS),
            max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0),
        )
        """As the file claims."""
        capture.release()
        if not readable or not 0 < self.frames_per_s < math.inf:
            raise NeuroslotError(f"{path} is not a video that can be read; convert it to MP4 (H.264) or AVI (MJPEG)")
        self.height_px, self.width_px = first.shape[:2]
        if min(first.shape[:2]) < SMALLEST_SIDE_PX:
            raise NeuroslotError(
                f"{path} is {self.width_px}x{self.height_px}, too small to show a car; film at 360p or more"
            )

    def __iter__(self) -> Iterator[tuple[Image, float]]:
        capture, time_s = self._open(), -1 / self.frames_per_s

        def read() -> tuple[Image | None, float]:
            return capture.read()[1], capture.get(cv2.CAP_PROP_POS_MSEC) / 1000

        try:
            with ThreadPoolExecutor(1) as decoder:  # It works on the next frame while this one is tracked.
                frame, stamp_s = read()
                first_s = stamp_s
                while frame is not None:
                    following = decoder.submit(read)
                    # Phones vary the frame rate, so the file's own times count for as long as they keep rising.
                    time_s = stamp_s - first_s if stamp_s - first_s > time_s else time_s + 1 / self.frames_per_s
                    yield frame, time_s
                    frame, stamp_s = following.result()
        finally:
            capture.release()

    def _open(self) -> cv2.VideoCapture:
        return cv2.VideoCapture(str(self.path.resolve()), cv2.CAP_FFMPEG)


def write_video(path: Path, frames: Iterable[Image], frames_per_s: float, size: tuple[int, int]) -> None:
    writer = cv2.VideoWriter(str(path.resolve()), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), frames_per_s, size)
    try:
        if not writer.isOpened():
            raise NeuroslotError(f"{path} cannot be written; choose another folder with --out")
        for frame in frames:
            writer.write(frame)
    finally:
        writer.release()
