"""The cameras that OpenCV reads: devices, network streams and video files."""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import cv2

from neuroslot_vision.service import metrics
from neuroslot_vision.service.settings import CameraSettings
from neuroslot_vision.service.source import OPEN_TIMEOUT_S, READ_TIMEOUT_S, Arrival, Image, SourceError

BY_ID = Path("/dev/v4l/by-id")
MJPG = cv2.VideoWriter.fourcc(*"MJPG")
MANUAL_EXPOSURE = 1
EXPOSURE_UNIT_MS = 0.1
LONGEST_PAUSE_S = 1.0


class Capture:
    """A source that sets its own pace."""

    loss = "it has stopped delivering frames; check its cable or the network"

    def __init__(self, capture: cv2.VideoCapture, warnings: Sequence[str] = ()) -> None:
        self._capture, self.warnings = capture, warnings

    def read(self) -> Arrival:
        if self._capture.grab():
            grabbed_s = time.monotonic()
            decoded, image = self._capture.retrieve()
            metrics.DECODE_S.observe(time.monotonic() - grabbed_s)
            if decoded:
                return Arrival(cast(Image, image), grabbed_s, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
        raise SourceError(self.loss)

    def close(self) -> None:
        self._capture.release()


class Playback(Capture):
    """A file, played at the pace of its timestamps."""

    loss = "the file has ended, and will start again"

    def __init__(self, capture: cv2.VideoCapture) -> None:
        super().__init__(capture)
        rate = capture.get(cv2.CAP_PROP_FPS)
        self._frame_s = 1 / rate if rate >= 1 else 1 / 30
        self._due_s, self._claimed_s = -math.inf, -math.inf

    def read(self) -> Arrival:
        image, now_s, claimed_s = super().read()
        step_s, self._claimed_s = claimed_s - self._claimed_s, claimed_s
        self._due_s += step_s if 0 < step_s <= LONGEST_PAUSE_S else self._frame_s
        if now_s - self._due_s > LONGEST_PAUSE_S:
            self._due_s = now_s
        time.sleep(max(self._due_s - time.monotonic(), 0.0))
        return Arrival(image, time.monotonic(), self._due_s)


def open_file(path: Path) -> Playback:
    if not path.is_file():
        raise SourceError("there is no such device or file; give a device's number or path, a URL, or a video file")
    capture = _open(str(path.resolve()), cv2.CAP_FFMPEG)
    if not capture.grab():
        raise SourceError("it is not a video that OpenCV can read; check the file")
    return Playback(capture)


def open_stream(url: str) -> Capture:
    os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_transport;tcp|analyzeduration;500000")
    capture = _open(
        url,
        cv2.CAP_FFMPEG,
        *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, round(OPEN_TIMEOUT_S * 1000)),
        *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, round(READ_TIMEOUT_S * 1000)),
        *(cv2.CAP_PROP_N_THREADS, 1),  # each further thread would hold back a frame
    )
    if not capture.isOpened():
        raise SourceError("no video comes from it; check that it is on, and its URL and login")
    _skip_backlog(capture)
    return Capture(capture)


def _skip_backlog(capture: cv2.VideoCapture) -> None:
    """FFmpeg keeps the frames that it read while probing the stream. They come faster than their timestamps say."""
    grabbed_s, claimed_s = time.monotonic(), math.nan
    deadline_s = grabbed_s + READ_TIMEOUT_S
    while grabbed_s < deadline_s and capture.grab():
        before_s, claimed_before_s = grabbed_s, claimed_s
        grabbed_s, claimed_s = time.monotonic(), capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        if grabbed_s - before_s > 0.75 * (claimed_s - claimed_before_s) > 0:
            return


def lasting_path(device: str) -> str:
    """On Linux, the path by which a device is found again after it comes back under another number."""
    if sys.platform != "linux":
        return device
    path = Path(f"/dev/video{device}" if device.isdecimal() else device)
    return str(next((link for link in sorted(BY_ID.glob("*")) if link.resolve() == path.resolve()), path))


def open_device(device: str, settings: CameraSettings) -> Capture:
    """Set format, size, rate and exposure, in the order that V4L2 needs, and read them back."""
    capture = _open(int(device), cv2.CAP_ANY) if device.isdecimal() else _open(device, cv2.CAP_V4L2)
    if not capture.isOpened():
        if device.isdecimal() or not Path(device).exists():
            raise SourceError("there is no such device; plug it in, or name another with --camera")
        if not os.access(device, os.R_OK | os.W_OK):
            raise SourceError("permission is denied; add this user to the group 'video' and log in again")
        raise SourceError("it is busy or is no camera; close the program that uses it, or name another with --camera")
    width, height = map(int, settings.camera_size.split("x"))
    capture.set(cv2.CAP_PROP_FOURCC, MJPG)  # raw video at 60 fps is more than USB 2 carries
    capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
    capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
    capture.set(cv2.CAP_PROP_FPS, settings.camera_fps)
    capture.set(cv2.CAP_PROP_BUFFERSIZE, 2)
    if settings.exposure_ms:
        capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, MANUAL_EXPOSURE)
        capture.set(cv2.CAP_PROP_EXPOSURE, round(settings.exposure_ms / EXPOSURE_UNIT_MS))
    if not capture.grab():
        capture.release()
        raise SourceError("it delivers no frame; close any program that uses it, or try another --camera-size")
    return Capture(capture, _shortfalls(capture, settings))


def _shortfalls(capture: cv2.VideoCapture, settings: CameraSettings) -> list[str]:
    found = []
    size = f"{capture.get(cv2.CAP_PROP_FRAME_WIDTH):.0f}x{capture.get(cv2.CAP_PROP_FRAME_HEIGHT):.0f}"
    if size != settings.camera_size:
        found.append(f"the camera gives {size}, not {settings.camera_size}; pick a --camera-size that it has")
    if (rate := capture.get(cv2.CAP_PROP_FPS)) < 0.95 * settings.camera_fps:
        found.append(f"the camera offers {rate:.0f} fps, not {settings.camera_fps:.0f}; try another --camera-size")
    if (fourcc := int(capture.get(cv2.CAP_PROP_FOURCC))) > 0 and fourcc != MJPG:
        name = fourcc.to_bytes(4, "little").decode(errors="replace")
        found.append(f"the camera gives {name}, not MJPG, which may hold its rate down on USB 2")
    if settings.exposure_ms:
        exposure_ms = capture.get(cv2.CAP_PROP_EXPOSURE) * EXPOSURE_UNIT_MS
        if capture.get(cv2.CAP_PROP_AUTO_EXPOSURE) != MANUAL_EXPOSURE:
            found.append("the camera does not take a fixed exposure; set it with the camera's own tool")
        elif not math.isclose(exposure_ms, settings.exposure_ms, rel_tol=0.1, abs_tol=EXPOSURE_UNIT_MS):
            found.append(f"the camera exposes for {exposure_ms:.1f} ms, not {settings.exposure_ms:.1f}")
    return found


def _open(address: str | int, backend: int, *parameters: int) -> cv2.VideoCapture:
    # OpenCV would print the address, with its password.
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    os.environ["OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT"] = f"{OPEN_TIMEOUT_S:.0f}"
    return cv2.VideoCapture(address, backend, parameters)
