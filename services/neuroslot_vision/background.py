"""The scene without its cars, kept in one fixed light so that flicker, daylight and lamps leave it as it is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from neuroslot_vision.geometry import Homography, Image
from neuroslot_vision.kernels import measure_difference
from neuroslot_vision.picture import Picture

SHADE_CELLS = 64
"""Shadows are followed on this many cells across the picture: few enough that a car does not pass for one."""
SHADE_SLACK = 0.18
FAINTEST = 13.0
"""The least difference, in levels, that is ever taken for an object."""
BLEND_S = 2.0


class Difference(NamedTuple):
    distance: Image
    threshold: float

    @property
    def mask(self) -> Image:
        return cv2.threshold(self.distance, self.threshold, 255, cv2.THRESH_BINARY)[1]


def middle(values: Image) -> Image:
    """The median along the first axis, at a fraction of `np.median`'s cost on small arrays."""
    return np.asarray(np.partition(values, len(values) // 2, axis=0)[len(values) // 2])


def light_between(seen: Image, empty: Image, otherwise: Image) -> Image:
    """The gain of each colour channel that turns most of the `empty` pixels into the `seen` ones."""
    seen, empty = seen.reshape(-1, 3), empty.reshape(-1, 3)
    usable = (seen[:, 1] > 3) & (seen[:, 1] < 250) & (empty[:, 1] > 10)
    if np.count_nonzero(usable) < 0.05 * len(seen):
        return otherwise
    return np.maximum(middle((seen[usable] + np.float32(0.5)) / (empty[usable] + np.float32(0.5))), np.float32(0.02))


def difference(seen: Image, empty: Image, light: Image, shade: Image, slack: float = SHADE_SLACK) -> Difference:
    distance = np.empty(seen.shape[:2], np.uint8)
    measure_difference(np.ascontiguousarray(seen), empty, shade, light, slack, distance)
    noise = float(middle(distance[::5, ::11].ravel())) + 0.5
    return Difference(distance, max(FAINTEST * min(1.0, float(light[1])) ** 0.5, 4.5 * min(noise, 10.0)))


class Background:
    def __init__(self, image: Image) -> None:
        self.image = image.astype(np.float32)
        self.light = np.ones(3, np.float32)
        """The present light, relative to the image's."""
        self._differs_s = np.zeros(image.shape[:2], np.float32)

    def snapshot(self) -> Image:
        return cv2.convertScaleAbs(self.image)

    def compare(self, picture: Picture) -> Difference:
        """What differs from the background other than by light or a shadow. Also measures the light."""
        seen, cell = picture.whole, max(picture.width, picture.height, SHADE_CELLS) // SHADE_CELLS
        few_seen, few_empty = (
            seen[cell // 2 :: cell, cell // 2 :: cell],
            self.image[cell // 2 :: cell, cell // 2 :: cell],
        )
        self.light = light_between(few_seen, few_empty, self.light)
        ratio = (few_seen.sum(axis=2, dtype=np.float32) + 6) / (few_empty @ self.light + 6)
        shade = cv2.resize(cv2.medianBlur(np.clip(ratio, 0.4, 2.0), 5), (picture.width, picture.height))
        return difference(seen, self.image, self.light, shade)

    def learn(self, seen: Image, differs: Image, elapsed_s: float, patience_s: float, top: int = 0) -> None:
        """Blend in the rows from `top` on. A pixel that differs is left out until it has done so for `patience_s`."""
        rows = slice(top, top + len(seen))
        image, differs_s = self.image[rows], self._differs_s[rows]
        lit = cv2.transform(seen.astype(np.float32), np.diag(1 / self.light))
        same = cv2.bitwise_not(differs)
        cv2.accumulateWeighted(lit, image, min(elapsed_s / BLEND_S, 0.3), same)
        differs_s += np.float32(elapsed_s)
        differs_s *= differs > 0
        settled = (differs_s >= patience_s).view(np.uint8)
        cv2.copyTo(lit, settled, image)
        differs_s *= 1 - settled

    def learn_rows(
        self, picture: Picture, rows: range, elapsed_s: float, patience_s: float, cars: Sequence[Image]
    ) -> None:
        """Learn from a band of the picture, but not from within the outlines of `cars`."""
        seen, image = picture.crop(0, rows.start, picture.width, rows.stop), self.image[rows.start : rows.stop]
        differs = difference(seen, image, self.light, np.ones(seen.shape[:2], np.float32), 0.1).mask
        spared = np.zeros_like(differs)
        for outline in cars:
            cv2.fillConvexPoly(spared, np.rint(outline - (0, rows.start)).astype(np.int32), 1)
        before = image.copy()
        self.learn(seen, differs, elapsed_s, patience_s, rows.start)
        cv2.copyTo(before, spared, image)

    def move(self, old_to_new: Homography, picture: Picture) -> None:
        """Follow a camera that has moved. What has newly come into view is taken from `picture`."""
        size, fresh = (picture.width, picture.height), (picture.whole / self.light).astype(np.float32)
        self.image = cv2.warpPerspective(self.image, old_to_new, size, fresh, borderMode=cv2.BORDER_TRANSPARENT)
        self._differs_s = np.zeros(fresh.shape[:2], np.float32)
