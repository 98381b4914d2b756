"""The scene without its cars, kept in one fixed light so that flicker, daylight and lamps leave it as it is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from neuroslot.records import Floats
from neuroslot_vision.geometry import Homography, Image
from neuroslot_vision.kernels import blend_in, measure_difference, median_gain
from neuroslot_vision.picture import Picture

SHADE_CELLS = 64
"""Shadows are followed on this many cells across the picture: few enough that a car does not pass for one."""
SHADE_SLACK = 0.18
FAINTEST = 13.0
"""The least difference, in levels, that is ever taken for an object."""
BLEND_S = 2.0
SPARED = 1


class Difference(NamedTuple):
    distance: Image
    threshold: float
    mask: Image
    """255 where the distance is more than noise."""


def middle(values: Image) -> Image:
    """The median along the first axis, at a fraction of `np.median`'s cost on small arrays."""
    return np.asarray(np.partition(values, len(values) // 2, axis=0)[len(values) // 2])


def light_between(seen: Image, empty: Image, otherwise: Image) -> Image:
    """The gain of each colour channel that turns most of the `empty` pixels into the `seen` ones."""
    seen, empty = seen.ravel(), empty.ravel()
    gains = [median_gain(seen, empty, channel, 3, 0.02, 50.0) for channel in range(3)]
    # A colour that the track does not reflect gives no reading, and goes with the others.
    return np.array([gain or max(gains) for gain in gains], np.float32) if any(gains) else otherwise


def difference(seen: Image, empty: Image, light: Image, shade: Image, slack: float = SHADE_SLACK) -> Difference:
    distance = np.empty(seen.shape[:2], np.uint8)
    measure_difference(_flat(seen), _flat(empty), shade, light, slack, distance)
    noise = float(middle(distance[::5, ::11].ravel())) + 0.5
    threshold = max(FAINTEST * min(1.0, float(light[1])) ** 0.5, 4.5 * min(noise, 10.0))
    return Difference(distance, threshold, cv2.threshold(distance, threshold, 255, cv2.THRESH_BINARY)[1])


class Background:
    def __init__(self, image: Image) -> None:
        self.image: Image = image.astype(np.float32)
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

    def learn(self, seen: Image, verdict: Image, elapsed_s: float, patience_s: float, top: int = 0) -> None:
        """Blend in the rows from `top` on. A pixel that differs is left out until it has done so for `patience_s`.

        `verdict` is a `Difference.mask`, in which pixels may be marked as `SPARED`.
        """
        rows, rate = slice(top, top + len(seen)), min(elapsed_s / BLEND_S, 0.3)
        blend_in(
            _flat(seen),
            _flat(self.image[rows]),
            verdict,
            self._differs_s[rows],
            self.light,
            rate,
            elapsed_s,
            patience_s,
        )

    def learn_rows(
        self, picture: Picture, rows: range, elapsed_s: float, patience_s: float, cars: Sequence[Floats]
    ) -> None:
        """Learn from a band of the picture, but not from within the outlines of `cars`."""
        seen, image = picture.crop(0, rows.start, picture.width, rows.stop), self.image[rows.start : rows.stop]
        verdict = difference(seen, image, self.light, np.ones(seen.shape[:2], np.float32), 0.1).mask
        for outline in cars:
            cv2.fillConvexPoly(verdict, np.rint(outline - (0, rows.start)).astype(np.int32), SPARED)
        self.learn(seen, verdict, elapsed_s, patience_s, rows.start)

    def move(self, old_to_new: Homography, picture: Picture) -> None:
        """Follow a camera that has moved. What has newly come into view is taken from `picture`."""
        size, fresh = (picture.width, picture.height), (picture.whole / self.light).astype(np.float32)
        self.image = cv2.warpPerspective(self.image, old_to_new, size, fresh, borderMode=cv2.BORDER_TRANSPARENT)
        self._differs_s = np.zeros(fresh.shape[:2], np.float32)


def _flat(image: Image) -> Image:
    return np.ascontiguousarray(image).reshape(len(image), -1)
