"""Tells a frozen picture from a scene in which nothing moves."""

from __future__ import annotations

import math
from collections import deque

import cv2
import numpy as np

from neuroslot_vision.service.source import Image

SAMPLES_ACROSS = 40
NOISY_SHARE = 0.1
"""A car or an arm changes less of the picture than this; a sensor's noise changes more."""
MEMORY, NOISY_FRAMES = 15, 4
SHOWN_AFTER_S = 0.1
AT_REST_AFTER_S = 0.5


class FreezeWatch:
    """A sensor's noise never repeats, so a repeated frame from a noisy camera is always a fault.

    A source without noise, such as a well-compressed stream, repeats itself whenever nothing moves. Its repeats are
    held back only if the car was in motion, and only until the controller has had ample time to cut the power.
    """

    def __init__(self) -> None:
        self._image: Image = np.empty((0, 0, 3), np.uint8)
        self._sample = self._image
        self._noisy: deque[bool] = deque(maxlen=MEMORY)
        self._repeats = 0
        self._changed_s = -math.inf
        self.frozen = False
        """Frames have been held back for long enough to say so."""
        self.has_changed = False
        """Until the picture has changed once, nothing tells a still scene from a camera that was frozen all along."""

    def admits(self, image: Image, time_s: float, car_moving: bool) -> bool:
        stride = max(image.shape[1] // SAMPLES_ACROSS, 1)
        sample = image[::stride, ::stride].copy()
        changed = np.count_nonzero(sample != self._sample) if image.shape == self._image.shape else sample.size
        if changed or cv2.norm(image, self._image, cv2.NORM_INF):
            self.has_changed = bool(self._image.size)
            self._noisy.extend([False] * min(self._repeats, MEMORY) + [bool(changed > NOISY_SHARE * sample.size)])
            self._image, self._sample, self._repeats, self._changed_s, self.frozen = image, sample, 0, time_s, False
            return True
        self._repeats += 1
        repeated_s = time_s - self._changed_s
        held_back = sum(self._noisy) >= NOISY_FRAMES or (car_moving and repeated_s < AT_REST_AFTER_S)
        self.frozen = held_back and repeated_s > SHOWN_AFTER_S
        return not held_back
