"""A camera that always gives its newest frame, and reconnects by itself."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, cast

import cv2
import numpy as np

from neuroslot.errors import NeuroslotError
from neuroslot_vision.service import capture, metrics
from neuroslot_vision.service.latest import Latest
from neuroslot_vision.service.mjpeg import MjpegSource, NotMjpeg
from neuroslot_vision.service.settings import CameraSettings
from neuroslot_vision.service.source import Image, Source, SourceError, public_name
from neuroslot_vision.service.timing import STALE_S, FrameClock, RateMeter

RETRY_S = 0.25
SILENT_S = 0.3


class Frame(NamedTuple):
    image: Image
    time_s: float
    """When it was taken, plus the shortest time that a frame needs to get here, on the monotonic clock."""
    decoded_s: float
    jpeg: bytes
    """As the camera sent it; empty if it sends none."""


class Camera:
    """Reads on a thread of its own. Take frames from one thread; the properties may be read from any."""

    def __init__(self, settings: CameraSettings) -> None:
        """Raises NeuroslotError if the camera cannot be opened now."""
        if settings.camera is None:
            raise NeuroslotError("give --camera or set NEUROSLOT_CAMERA")
        address = settings.camera.get_secret_value().strip()
        self.name = public_name(address)
        self._open = _opener(address, settings)
        try:
            self._source = self._open()
        except SourceError as error:
            raise NeuroslotError(f"cannot open the camera {self.name}: {error}") from None
        self._newest: Latest[tuple[Image | bytes, float]] = Latest()
        self._serial, self._loss = 0, ""
        self._decoded_s = time.monotonic()
        self._meter = RateMeter(self._decoded_s)
        self._closing = threading.Event()
        self._reader = threading.Thread(target=self._keep_reading, name="camera", daemon=True)
        self._reader.start()

    def __enter__(self) -> Camera:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._reader.join(1.0)

    @property
    def frames_per_s(self) -> float:
        return self._meter.frames_per_s

    @property
    def warnings(self) -> list[str]:
        return list(filter(None, [*self._source.warnings, self._meter.warning]))

    @property
    def waiting_for(self) -> str:
        """Empty while frames come."""
        if self._loss:
            return f"the camera {self.name} to come back ({self._loss})"
        return f"a frame from the camera {self.name}" if time.monotonic() - self._decoded_s > SILENT_S else ""

    def next_frame(self, timeout_s: float) -> Frame | None:
        """The newest frame not yet taken. None if none came in time, or if it was of no use."""
        serial, newest = self._newest.after(self._serial, timeout_s)
        came, self._serial, now_s = serial - self._serial, serial, time.monotonic()
        self._meter.count(now_s, came)
        if newest is None:
            return None
        if came > 1:
            metrics.OVERTAKEN.inc(came - 1)
        content, time_s = newest
        if now_s - time_s > 2 * STALE_S:
            metrics.STALE.inc()
            return None
        if not isinstance(content, bytes):
            self._decoded_s = now_s
            return Frame(content, time_s, now_s, b"")
        if (image := _decode(content)) is None:
            metrics.DAMAGED.inc()
            return None
        self._decoded_s = time.monotonic()
        metrics.DECODE_S.observe(self._decoded_s - now_s)
        return Frame(image, time_s, self._decoded_s, content)

    def _keep_reading(self) -> None:
        while True:
            try:
                with closing(self._source):
                    self._read()
            except SourceError as error:
                self._loss = str(error)
            if not self._reconnect():
                return

    def _read(self) -> None:
        clock = FrameClock()
        while not self._closing.is_set():
            content, arrived_s, claimed_s = self._source.read()
            self._loss = ""
            if (time_s := clock.stamp(arrived_s, claimed_s)) is None:
                metrics.STALE.inc()
            else:
                self._newest.put((content, time_s))

    def _reconnect(self) -> bool:
        while not self._closing.wait(RETRY_S):
            try:
                self._source = self._open()
            except SourceError as error:
                self._loss = str(error)
            else:
                metrics.RECONNECTIONS.inc()
                return True
        return False


def _opener(address: str, settings: CameraSettings) -> Callable[[], Source]:
    if address.lower().startswith(("http://", "https://")):
        return functools.partial(_open_http, address)
    if "://" in address:
        return functools.partial(capture.open_stream, address)
    if address.isdecimal() or address.startswith(("/dev/video", "/dev/v4l/")) or Path(address).is_char_device():
        return functools.partial(capture.open_device, capture.lasting_path(address), settings)
    return functools.partial(capture.open_file, Path(address))


def _open_http(url: str) -> Source:
    try:
        return MjpegSource(url)
    except NotMjpeg:
        return capture.open_stream(url)


def _decode(jpeg: bytes) -> Image | None:
    try:
        return cast(Image | None, cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR))
    except cv2.error:  # its header claims an absurd size
        return None
