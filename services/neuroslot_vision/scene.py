"""One picture with all that is needed to read it: the background, the light and the view of the floor."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from neuroslot.records import Floats
from neuroslot_vision.appearance import PATCH, WHOLE, Appearance, Sighting, patch_at, smeared
from neuroslot_vision.background import Background, difference
from neuroslot_vision.geometry import SQUARE, Homography, Image, Points, Pose, grid_at
from neuroslot_vision.kernels import median_gain, score_poses
from neuroslot_vision.picture import Picture, resample

HAND_PER_LENGTH = 12
HAND_GRID = 61
"""Five car lengths square."""
HAND_AREA, EXPECTED_AREA = 0.72, 0.42
"""In square car lengths, without a thin rim. A car has about 0.25. Skin may show only against the track."""
NEAR_CAR = cv2.ellipse(np.zeros((HAND_GRID, HAND_GRID), np.uint8), ((30, 30), (24, 17), 0), 1, cv2.FILLED).astype(bool)


@dataclass(frozen=True, slots=True)
class Scene:
    picture: Picture
    background: Background
    view: Homography
    """From the floor to the picture."""

    def scores(self, car: Appearance, points: Points, headings: Floats) -> Floats:
        """A quick test of many poses. Above 0, the car explains the picture there better than the bare track."""
        out, picture, background = np.empty(len(points)), self.picture, self.background
        score_poses(
            picture.frame,
            picture.reduction,
            background.image,
            background.light,
            self.view,
            car.probes,
            points,
            headings,
            out,
        )
        return out

    def fit(self, car: Appearance, guess: Pose, smear: float = 0.0) -> Sighting:
        """`smear` is how much more motion blur the car has than when its look was learnt, in car lengths. If it is
        negative, the car may be sharper by up to that much."""
        seen, bare = self._cut(patch_at(guess), PATCH)
        light = self.background.light * self._shade(seen, bare)
        sighting = car.fit(seen, bare, light, guess, max(smear, 0.0))
        if smear >= 0 or not 0.2 < sighting.shown < WHOLE:
            return sighting
        softened = car.fit(smeared(seen, -smear), smeared(bare, -smear), light, guess)
        return max(sighting, softened, key=lambda tried: tried.shown)

    def is_bare(self, car: Appearance, pin: Pose) -> bool:
        """Whether the track is in plain view here, so that the car would show."""
        return bool(self.scores(car, np.array([pin.point]), np.array([pin.heading]))[0] < -0.85)

    def hand_near(self, pin: Pose, expected: bool = False) -> bool:
        """Whether something thick, larger than a car and not part of the scenery, is over or beside a car here."""
        grid = grid_at(pin.ahead(-0.35), HAND_PER_LENGTH, complex(HAND_GRID // 2, HAND_GRID // 2))
        seen, bare = self._cut(grid, (HAND_GRID, HAND_GRID))
        light = self.background.light
        # Scenery stays what it is in a deep shadow, and when the background has taken in one that has gone.
        shade = float(self._shade(seen, bare))
        low, high = 0.52 * min(shade, 1), 1.38 * max(shade, 1)
        usual = np.full(seen.shape[:2], (low + high) / 2, np.float32)
        differences = difference(seen, bare, light, usual, (high - low) / (high + low))
        foreign = (differences.distance > max(differences.threshold, (14 if expected else 20) * float(light[1]))).view(
            np.uint8
        )
        _, labels, stats, _ = cv2.connectedComponentsWithStats(cv2.erode(foreign, SQUARE))
        touching = np.unique(labels[NEAR_CAR])
        return bool(
            (
                stats[touching[touching > 0], cv2.CC_STAT_AREA]
                > (EXPECTED_AREA if expected else HAND_AREA) * HAND_PER_LENGTH**2
            ).any()
        )

    def _cut(self, grid: Homography, size: tuple[int, int]) -> tuple[Image, Image]:
        in_picture = self.view @ grid
        return self.picture.cut(in_picture, size), resample(self.background.image, in_picture, size)

    def _shade(self, seen: Image, bare: Image) -> np.float32:
        """How much darker it is here than in the picture at large."""
        light = float(self.background.light[1])
        gain = median_gain(seen.ravel(), bare.ravel(), 1, 3 * 7, 0.4 * light, 1.6 * light)
        return np.float32(gain / light or 1)
