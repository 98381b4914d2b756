"""Measures the delay from throttle to picture, by nudging the car and watching for the first thing that moves."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing

import cv2
import numpy as np
from numpy.typing import NDArray

from neuroslot.box import Box
from neuroslot.driving import AMPLE_THROTTLE
from neuroslot.errors import NeuroslotError
from neuroslot_cli.doctor.finding import Finding, Verdict
from neuroslot_cli.doctor.settings import DoctorSettings
from neuroslot_cli.doctor.stack import Stack
from neuroslot_controller.boxes import open_box
from neuroslot_vision.service.camera import Camera, Frame

NUDGES = 5
LONGEST_NUDGE_S = 0.3
"""Power is cut at the first movement, or after this long if the picture lags."""
LONGEST_DELAY_S = 2.0
GOOD_DELAY_S = 0.2
"""The figure includes the time that the car takes to move by a pixel or so."""
STILL_S, SETTLE_S = 0.5, 5.0
_FEED_S = 0.03
_WIDTH_PX, _BLACK_LEVELS, _CHANGED_PIXELS = 640, 8, 10
_LEAST_NOISE, _MOST_NOISE, _ABOVE_NOISE = 0.04, 0.15, 1.6


def check_delay(settings: DoctorSettings, stack: Stack) -> Finding:
    if stack.runs("controller") or stack.runs("vision"):
        return Finding(Verdict.FAIL, "delay", "it cannot be measured while the stack runs; stop that first")
    try:
        with Camera(settings) as camera, closing(open_box(settings.box or "pololu-usb")) as box:
            box.arm()
            nudger = Nudger(camera, box, min(AMPLE_THROTTLE, settings.max_throttle))
            delays_s = [nudger.measure() for _ in range(NUDGES)]
    except NeuroslotError as error:
        return Finding(Verdict.FAIL, "delay", str(error))
    median_s = statistics.median(delays_s)
    spread = f"{min(delays_s) * 1000:.0f} to {max(delays_s) * 1000:.0f} in {NUDGES} nudges"
    text = f"{median_s * 1000:.0f} ms from throttle to picture ({spread})"
    if median_s <= GOOD_DELAY_S:
        return Finding(Verdict.OK, "delay", text)
    return Finding(Verdict.WARN, "delay", f"{text}; use a USB camera, or MJPEG over a cable in place of RTSP or Wi-Fi")


class Nudger:
    def __init__(self, camera: Camera, box: Box, throttle: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._camera, self._box, self._throttle, self._clock = camera, box, throttle, clock

    def measure(self) -> float:
        """Seconds from the command to a decoded frame in which the car has moved. Raises NeuroslotError."""
        still, noise = self._await_stillness()
        began_s = self._clock()
        try:
            for throttle, for_s in ((self._throttle, LONGEST_NUDGE_S), (0.0, LONGEST_DELAY_S - LONGEST_NUDGE_S)):
                for frame in self._frames(throttle, for_s):
                    if _change(_detail(frame), still) > _ABOVE_NOISE * noise:
                        return frame.decoded_s - began_s
        finally:
            self._box.drive(0.0)
        raise NeuroslotError(f"nothing moved at {self._throttle:.0%} throttle; put the car on its lane, in view")

    def _await_stillness(self) -> tuple[NDArray[np.float32], float]:
        """A picture in which nothing moves, and how much such pictures differ."""
        still, since_s, noise = None, 0.0, math.inf
        for frame in self._frames(0.0, SETTLE_S):
            picture = _detail(frame)
            if still is not None:
                noise = max(noise, _change(picture, still))
            if noise > _MOST_NOISE:
                still, since_s, noise = picture, frame.decoded_s, _LEAST_NOISE
            elif frame.decoded_s - since_s >= STILL_S:
                return picture, noise
        raise NeuroslotError("the camera shows no still picture; keep people and other cars out of view")

    def _frames(self, throttle: float, for_s: float) -> Iterator[Frame]:
        until_s = self._clock() + for_s
        while self._clock() < until_s:
            self._box.drive(throttle)
            self._box.read()
            if frame := self._camera.next_frame(_FEED_S):
                yield frame


def _detail(frame: Frame) -> NDArray[np.float32]:
    """Each spot's brightness relative to its surroundings, which flicker and passing shadows leave alone."""
    scale = min(1.0, _WIDTH_PX / frame.image.shape[1])
    grey = cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY)
    small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    spot, around = (cv2.blur(small, (size, size)) + np.float32(_BLACK_LEVELS) for size in (4, 8))
    return np.asarray(spot / around, np.float32)


def _change(picture: NDArray[np.float32], before: NDArray[np.float32]) -> float:
    """The largest change that several pixels share."""
    return float(np.partition(np.abs(picture - before), -_CHANGED_PIXELS, axis=None)[-_CHANGED_PIXELS])
