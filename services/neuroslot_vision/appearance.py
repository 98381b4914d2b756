"""What a car looks like from above, and finding that in a picture."""

from __future__ import annotations

import cmath
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from neuroslot_vision.background import middle
from neuroslot_vision.geometry import SQUARE, Image, Pose, grid_at
from neuroslot_vision.kernels import linearise_fit

PER_LENGTH = 24
"""Pixels to a car length in everything that is cut from the picture, whatever the camera's resolution."""
CANVAS = 56, 28
CANVAS_MIDDLE = complex(CANVAS[0] - 1, CANVAS[1] - 1) / 2
PATCH = 60, 40
PATCH_PIN = complex(38, 19.5)
PIN_FROM_NOSE = 0.14
"""As a share of the car's length."""
WHOLE = 0.85
"""A car of which this much shows has nothing in front of it."""
MOST_STEPS = 6
DAMPING = np.diag([0.1, 0.1, 10, 30, 0.002])
DARK_TRACK = 55.0


class Tally(NamedTuple):
    """Sums over the pixels of a fit."""

    telling: float
    """Those in which the car would differ from the track."""
    showing: float
    """Those of them in which it is seen."""
    pixels: float
    misfit: float
    rim: float
    """Those just outside the car."""
    odd_rim: float


class Sighting(NamedTuple):
    pose: Pose
    """Of the guide pin."""
    shown: float
    """The share of the car that is seen there."""
    misfit: float
    """From 0, if every pixel is as expected, to 1."""
    settled: bool
    """The fit came to rest on nearly all of the car, so no search would find a better."""


@dataclass(frozen=True, eq=False)
class Appearance:
    layers: Image
    """Colour times opacity, and opacity, with the nose to the right."""
    pin: complex
    contrast: float
    """How far the car's colours typically are from the track's, in levels."""

    @classmethod
    def learn(cls, seen: list[Image], bare: list[Image], length: float) -> Appearance:
        """From canvases that are centred on a car of about this length, with it and without."""
        car, track = (middle(np.array(images)).astype(np.float32) for images in (seen, bare))
        distance = middle(np.linalg.norm(np.array(seen, np.float32) - np.array(bare), axis=-1))
        core = distance[CANVAS[1] // 2 - 3 : CANVAS[1] // 2 + 3, CANVAS[0] // 2 - 10 : CANVAS[0] // 2 + 10]
        contrast = max(float(np.percentile(core, 60)), 8.0)
        solid = (distance > 0.45 * contrast).astype(np.uint8)
        solid[CANVAS[1] // 2, CANVAS[0] // 2] = 1
        solid[np.abs(np.arange(CANVAS[1]) - CANVAS_MIDDLE.imag) > 0.36 * PER_LENGTH] = 0
        solid[:, np.abs(np.arange(CANVAS[0]) - CANVAS_MIDDLE.real) > length * PER_LENGTH / 2 + 2] = 0
        body = cv2.fillConvexPoly(np.zeros_like(solid), cv2.convexHull(cv2.findNonZero(solid)), 1)
        opacity = np.maximum(np.clip(distance / contrast, 0.02, 1), cv2.erode(body, SQUARE))
        near = cv2.dilate(body, SQUARE, iterations=2)
        layers = np.dstack([car - (1 - opacity[..., None]) * track, opacity]) * near[..., None]
        columns = np.flatnonzero(body.any(axis=0))
        nose = columns[-1] + 0.5
        pin = complex(nose - PIN_FROM_NOSE * len(columns), CANVAS_MIDDLE.imag)
        return cls(np.ascontiguousarray(layers, np.float32), pin, contrast)

    @property
    def pin_ahead(self) -> float:
        """From the car's middle, in car lengths."""
        return (self.pin - CANVAS_MIDDLE).real / PER_LENGTH

    @cached_property
    def probes(self) -> Image:
        """A sparse sample of the car and its rim, for `kernels.score_poses`."""
        rows, columns = np.nonzero(self.layers[::2, ::2, 3] > 0)
        rows, columns = 2 * rows, 2 * columns
        where = np.c_[columns - self.pin.real, rows - self.pin.imag] / PER_LENGTH
        return np.ascontiguousarray(np.c_[where, self.layers[rows, columns]], np.float32)

    def turned(self, angle_rad: float) -> Appearance:
        """With the car turned on its canvas, about the pin, so that fitted headings come out less by the angle."""
        turn = cv2.getRotationMatrix2D((self.pin.real, self.pin.imag), -math.degrees(angle_rad), 1)
        return Appearance(cv2.warpAffine(self.layers, turn, CANVAS), self.pin, self.contrast)

    def fit(self, seen: Image, bare: Image, light: Image, guess: Pose, smear: float = 0.0) -> Sighting:
        """Settle a close guess. `seen` and `bare` are patches cut at it; `smear` is the motion blur, in car lengths."""
        layers = smeared(self.layers, smear)
        tolerance = 0.45 * self.contrast * float(light[1])
        damping = DAMPING * tolerance**2
        # Glare that lies on the car lies on the track under it too, so there is no more of it than that is bright.
        most_glare = max(min(cv2.mean(bare[16:24, 20:40])[:3]) - DARK_TRACK, 0) * float(light[1])
        x, y, angle, brightness, glare = PATCH_PIN.real, PATCH_PIN.imag, 0.0, 1.0, most_glare / 2
        normal, counts = np.empty((5, 6)), np.empty(len(Tally._fields))
        for _ in range(MOST_STEPS):
            terms = np.array([x, y, angle, brightness, glare])
            linearise_fit(seen, bare, layers, light, self.pin, terms, tolerance, normal, counts)
            normal[4, 4] += 1e9 * (most_glare < 5)
            along, across, turn, brighter, paler = cv2.solve(normal[:, :5] + damping, normal[:, 5:])[1].ravel().tolist()
            shift = -complex(along, across) * cmath.rect(1, angle)
            x, y, angle = x + shift.real, y + shift.imag, angle + turn
            brightness, glare = min(max(brightness + brighter, 0.55), 1.6), min(max(glare + paler, 0), most_glare)
            if at_rest := abs(shift) + PER_LENGTH / 2 * abs(turn) + abs(brighter) < 0.15:
                break
        tally = Tally(*counts.tolist())
        moved = (complex(x, y) - PATCH_PIN) * cmath.rect(1 / PER_LENGTH, guess.heading)
        shown = tally.showing / max(tally.telling, 0.1 * self._area)
        # Something of the car's colour that goes on beyond its outline, such as an arm, is not the car.
        shown *= min(1.0, 1.35 * (1 - tally.odd_rim / (tally.rim + 1)))
        pose = Pose(guess.point + moved, guess.heading + angle)
        return Sighting(pose, shown, tally.misfit / (tally.pixels + 1), at_rest and shown > WHOLE)

    @cached_property
    def _area(self) -> float:
        return float(self.layers[..., 3].sum())


def patch_at(pose: Pose) -> Image:
    return grid_at(pose, PER_LENGTH, PATCH_PIN)


def smeared(image: Image, distance: float) -> Image:
    """As if it had moved this many car lengths to the right during the exposure."""
    half_px = distance * PER_LENGTH / 2
    if half_px < 0.75:
        return image
    weights = np.clip(half_px + 0.5 - np.abs(np.arange(-math.ceil(half_px), math.ceil(half_px) + 1)), 0, 1)
    return cv2.filter2D(image, -1, weights[None] / weights.sum())
