"""A frame at the size that the tracker works at. Only the parts that are asked for are ever scaled down."""

from __future__ import annotations

import math
from functools import cached_property

import cv2
import numpy as np

from neuroslot_vision.geometry import Homography, Image, Points, project

LONGEST_SIDE_PX = 1000
DARK_LEVEL = 22


class Picture:
    def __init__(self, frame: Image) -> None:
        self.frame = np.ascontiguousarray(frame)
        self.reduction = math.ceil(max(frame.shape[:2]) / LONGEST_SIDE_PX)
        """How many of the frame's pixels, each way, make one of the picture's."""
        self.height, self.width = frame.shape[0] // self.reduction, frame.shape[1] // self.reduction

    @cached_property
    def whole(self) -> Image:
        return self.crop(0, 0, self.width, self.height)

    def crop(self, left: int, top: int, right: int, bottom: int) -> Image:
        """May share memory with the frame."""
        k = self.reduction
        part = self.frame[top * k : bottom * k, left * k : right * k]
        return part if k == 1 else cv2.resize(part, (right - left, bottom - top), interpolation=cv2.INTER_AREA)

    def cut(self, grid: Homography, size: tuple[int, int]) -> Image:
        """The picture sampled on a grid, given as a homography from the grid's pixels to the picture's."""
        if self.reduction == 1:
            return resample(self.frame, grid, size)
        corners = project(grid, np.array([0, size[0], size[1] * 1j, complex(*size)])).tolist()
        xs, ys = [corner.real for corner in corners], [corner.imag for corner in corners]
        left, top = max(int(min(xs)) - 1, 0), max(int(min(ys)) - 1, 0)
        right, bottom = min(int(max(xs)) + 2, self.width), min(int(max(ys)) + 2, self.height)
        if left >= right or top >= bottom:
            return np.zeros((size[1], size[0], 3), np.uint8)
        return resample(self.crop(left, top, right, bottom), shifted(grid, complex(left, top)), size)

    def is_dark(self) -> bool:
        step = max(max(self.frame.shape) // 32, 1)
        few = self.frame[::step, ::step, 1]
        return bool(np.count_nonzero(few > DARK_LEVEL) < 0.01 * few.size)

    def in_frame(self) -> Homography:
        """From the picture's pixels to the frame's."""
        k = self.reduction
        return np.array([[k, 0, (k - 1) / 2], [0, k, (k - 1) / 2], [0, 0, 1]])


class Spots:
    """Points of the picture that are read in frame after frame, each from the nearest pixel."""

    def __init__(self, points: Points) -> None:
        self._points = points
        self._indices: dict[tuple[int, ...], tuple[Image, Image]] = {}

    def colours(self, picture: Picture) -> Image:
        return self.within(picture.frame, picture.reduction)

    def greens(self, picture: Picture) -> Image:
        return np.asarray(picture.frame.take(self._index(picture.frame, picture.reduction)[1]))

    def within(self, image: Image, reduction: int = 1) -> Image:
        return np.asarray(image.reshape(-1, 3).take(self._index(image, reduction)[0], axis=0))

    def _index(self, image: Image, reduction: int) -> tuple[Image, Image]:
        if (key := (*image.shape, reduction)) not in self._indices:
            height, width = image.shape[:2]
            points = self._points * reduction + (reduction - 1) / 2 * (1 + 1j)
            pixels = np.rint(points.imag).clip(0, height - 1) * width + np.rint(points.real).clip(0, width - 1)
            self._indices[key] = pixels.astype(np.intp), 3 * pixels.astype(np.intp) + 1
        return self._indices[key]


def resample(image: Image, grid: Homography, size: tuple[int, int]) -> Image:
    """Black beyond the image's edge."""
    return cv2.warpPerspective(image, grid, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def shifted(grid: Homography, corner: complex) -> Homography:
    """The same grid, for a crop that begins at `corner`."""
    return np.asarray(np.array([[1, 0, -corner.real], [0, 1, -corner.imag], [0, 0, 1]]) @ grid)
