"""Things of about a car's size that differ from the background."""

from __future__ import annotations

import cmath
import math
from dataclasses import dataclass

import cv2
import numpy as np

from neuroslot.records import Floats
from neuroslot_vision.background import Background, Difference
from neuroslot_vision.geometry import Image

FEWEST_PIXELS = 14
LONGEST_SHARE = 0.22
"""Of the picture's longer side. A whole track is in view, so anything longer is no car."""
MOST_BLOBS = 12
SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, slots=True)
class Blob:
    time_s: float
    centre: complex
    axis: complex
    """From one end to the other, in pixels; which end is the nose is not known."""
    width: float
    area: float
    colour: Floats
    corner: complex
    """Where `seen` and `bare`, which show the blob's surroundings with it and without, lie in the picture."""
    seen: Image
    bare: Image

    @property
    def length(self) -> float:
        return abs(self.axis)


def find_blobs(seen: Image, background: Background, differences: Difference, time_s: float) -> tuple[list[Blob], Image]:
    """The blobs, and a mask of what is too large to be one: people and their arms."""
    mask = cv2.morphologyEx(differences.mask, cv2.MORPH_OPEN, SQUARE)
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, SQUARE, iterations=2)
    height, width = mask.shape
    people, small = np.zeros_like(mask), []
    for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, w, h = cv2.boundingRect(contour)
        if cv2.contourArea(contour, oriented=True) > -FEWEST_PIXELS:  # a speck or a hole
            continue
        filled = cv2.countNonZero(mask[y : y + h, x : x + w]) / (w * h)
        large = max(w, h) > LONGEST_SHARE * max(width, height)
        if large or x == 0 or y == 0 or x + w == width or y + h == height:
            cv2.drawContours(people, [contour], 0, 255, cv2.FILLED if filled > 0.15 else 1)
        elif filled > 0.25:
            small.append((w * h, x, y, w, h, contour))
    small.sort(key=lambda found: -found[0])
    clear = [found for _, *found in small if not _beside(people, *found[:4])]
    return [_measure(seen, background, differences, time_s, *found) for found in clear[:MOST_BLOBS]], people


def _beside(people: Image, x: int, y: int, w: int, h: int) -> bool:
    return cv2.countNonZero(people[max(y - 6, 0) : y + h + 6, max(x - 6, 0) : x + w + 6]) > 0


def _measure(
    seen: Image,
    background: Background,
    differences: Difference,
    time_s: float,
    x: int,
    y: int,
    w: int,
    h: int,
    contour: Image,
) -> Blob:
    box = slice(y, y + h), slice(x, x + w)
    inside = cv2.drawContours(np.zeros((h, w), np.uint8), [contour], 0, 1, cv2.FILLED, offset=(-x, -y))
    distance = differences.distance[box]
    # Soft edges give the size to a fraction of a pixel; the cap keeps one bright part from outweighing the rest.
    weights = np.minimum(distance, np.float32(cv2.mean(distance, inside)[0])) * inside
    moments = cv2.moments(weights)
    mass = moments["m00"] + 1e-9
    spread = (moments["mu20"] + moments["mu02"]) / mass
    skew = complex(moments["mu20"] - moments["mu02"], 2 * moments["mu11"]) / mass
    margin = max(w, h) * 2 // 3
    left, top = max(x - margin, 0), max(y - margin, 0)
    around = slice(top, y + h + margin), slice(left, x + w + margin)
    return Blob(
        time_s,
        centre=complex(x + moments["m10"] / mass, y + moments["m01"] / mass),
        axis=cmath.rect(math.sqrt(6 * (spread + abs(skew))) + 1e-6, cmath.phase(skew) / 2),
        width=math.sqrt(6 * max(spread - abs(skew), 0.1)),
        area=float(cv2.countNonZero(inside)),
        colour=np.array(cv2.mean(seen[box], inside)[:3]) / background.light,
        corner=complex(left, top),
        seen=cv2.transform(seen[around], np.diag(1 / background.light)),
        bare=cv2.convertScaleAbs(background.image[around]),
    )
