"""Anti-aliased drawing in metres."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from neuroslot.lane import as_xy
from neuroslot.records import Floats
from neuroslot_simulator.picture.look import Image

SUBPIXEL_BITS = 4


class Canvas:
    """A flat picture of the rectangle from `low` to `high`, which starts out clear. Points are complex, in metres."""

    def __init__(self, low: complex, high: complex, px_per_m: float, channels: int = 4) -> None:
        self.low, self.high, self.px_per_m = low, high, px_per_m
        size = (high - low) * px_per_m
        self.image: Image = np.zeros((round(size.imag) + 1, round(size.real) + 1, channels), np.uint8)

    @property
    def to_metres(self) -> Floats:
        """The homography from this picture's pixels."""
        return np.array([[1 / self.px_per_m, 0, self.low.real], [0, 1 / self.px_per_m, self.low.imag], [0, 0, 1]])

    def fill(self, outline: ArrayLike, colour: Sequence[float]) -> None:
        cv2.fillPoly(self.image, [self._pixels(outline)], _opaque(colour), cv2.LINE_AA, SUBPIXEL_BITS)

    def stroke(self, points: ArrayLike, width_m: float, colour: Sequence[float]) -> None:
        """A line with round ends."""
        thickness = max(1, round(width_m * self.px_per_m))
        cv2.polylines(self.image, [self._pixels(points)], False, _opaque(colour), thickness, cv2.LINE_AA, SUBPIXEL_BITS)

    def oval(self, centre: complex, half_x_m: float, half_y_m: float, colour: Sequence[float]) -> None:
        angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
        self.fill(centre + half_x_m * np.cos(angles) + 1j * half_y_m * np.sin(angles), colour)

    def blur(self, radius_m: float) -> None:
        cv2.GaussianBlur(self.image, (0, 0), radius_m * self.px_per_m, dst=self.image)

    def _pixels(self, points: ArrayLike) -> NDArray[np.int32]:
        scaled = (np.asarray(points) - self.low) * self.px_per_m * 2**SUBPIXEL_BITS
        return np.round(as_xy(scaled)).astype(np.int32)


def shade(colour: Sequence[float], factor: float) -> tuple[float, ...]:
    return tuple(min(part * factor, 255.0) for part in colour)


def _opaque(colour: Sequence[float]) -> tuple[float, ...]:
    return (*map(float, colour), 255.0)[:4]
