"""Things of about a car's size that differ from the background."""

from __future__ import annotations

import cmath
import math
from dataclasses import dataclass

import cv2
import numpy as np

from neuroslot.records import Floats
from neuroslot_vision.background import Background, Difference
from neuroslot_vision.geometry import SQUARE, Image

FEWEST_PIXELS = 14
LONGEST_SHARE = 0.22
"""Of the picture's longer side. A whole track is in view, so anything longer is no car."""
MOST_BLOBS = 12
BERTH_PX = 8
"""What is this close to a person may be a part of them."""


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


def find_blobs(
    seen: Image, before: Image, background: Background, differences: Difference, time_s: float
) -> tuple[list[Blob], Image]:
    """The blobs that have moved since `before`, and a mask of what is too large to be one: people and their arms."""
    # Compression leaves a faint halo round a car, which would join it to one on the next lane.
    peaks = cv2.dilate(differences.distance, SQUARE, iterations=2)
    mask = cv2.bitwise_and(differences.mask, cv2.compare(differences.distance, peaks // 4, cv2.CMP_GT))
    mask = cv2.morphologyEx(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, SQUARE), cv2.MORPH_OPEN, SQUARE)
    people, small = np.zeros_like(mask), []
    for contour in _solid_parts(mask):
        if max(cv2.boundingRect(contour)[2:]) > LONGEST_SHARE * max(mask.shape) or _at_edge(mask, contour):
            cv2.drawContours(people, [contour], 0, 255, cv2.FILLED)
        elif _has_stirred(seen, before, contour, differences.threshold) and not _is_shadow(seen, background, contour):
            small.append(contour)
    small = sorted((contour for contour in small if not _beside(people, contour)), key=cv2.contourArea, reverse=True)
    return [_measure(seen, background, differences, time_s, parts) for parts in _assemble(small[:MOST_BLOBS])], people


def _solid_parts(mask: Image) -> list[Image]:
    """Outlines without specks. Of a tangle of lines, such as a cable or a drawn box, only the thick parts are kept."""
    parts = []
    for contour in _outlines(mask):
        x, y, w, h = cv2.boundingRect(contour)
        own = cv2.drawContours(np.zeros((h, w), np.uint8), [contour], 0, 255, cv2.FILLED, offset=(-x, -y))
        own = cv2.bitwise_and(own, mask[y : y + h, x : x + w])
        if _at_edge(mask, contour) or cv2.countNonZero(own) > 0.45 * cv2.contourArea(cv2.convexHull(contour)):
            parts.append(contour)
        else:
            parts += _outlines(cv2.morphologyEx(own, cv2.MORPH_OPEN, SQUARE, iterations=3, borderValue=0), (x, y))
    return parts


def _at_edge(mask: Image, contour: Image) -> bool:
    x, y, w, h = cv2.boundingRect(contour)
    return bool(x == 0 or y == 0 or x + w == mask.shape[1] or y + h == mask.shape[0])


def _outlines(mask: Image, offset: tuple[int, int] = (0, 0)) -> list[Image]:
    """The outer ones, whose signed area is negative."""
    contours = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=offset)[0]
    return [contour for contour in contours if cv2.contourArea(contour, oriented=True) <= -FEWEST_PIXELS]


def _assemble(contours: list[Image]) -> list[list[Image]]:
    """A car whose windows or wings are as dark as the track comes in pieces, which lie in a row."""
    groups: list[list[Image]] = []
    for contour in contours:
        if group := next((group for group in groups if _in_a_row(np.concatenate(group), contour)), None):
            group.append(contour)
        else:
            groups.append([contour])
    return groups


def _in_a_row(large: Image, small: Image) -> bool:
    both = np.concatenate([large, small])
    _, (length, width), degrees = cv2.minAreaRect(both)
    if length < width:
        length, width, degrees = width, length, degrees + 90
    if not 1.5 * width < length < 4.5 * width:
        return False
    turned = [(part[:, 0] @ (1, 1j)) * cmath.rect(1, -math.radians(degrees)) for part in (large, small)]
    gap = length - sum(np.ptp(part.real) for part in turned)
    # Two cars abreast are each long and of much the same size; pieces of one car are not.
    sides = [sorted(cv2.minAreaRect(part)[1]) for part in (large, small)]
    two_cars = all(long > 1.7 * short for short, long in sides) and sides[1][1] > 0.7 * sides[0][1]
    return bool(gap < width and width < 1.25 * max(np.ptp(part.imag) for part in turned) + 1 and not two_cars)


def _has_stirred(seen: Image, before: Image, contour: Image, threshold: float) -> bool:
    """The place that a car has left differs from the background too, but it stays as it is."""
    x, y, w, h = cv2.boundingRect(contour)
    changes = cv2.absdiff(seen[y : y + h, x : x + w], before[y : y + h, x : x + w]).max(axis=2)
    return bool(np.count_nonzero(changes > 1.5 * threshold) > 0.1 * cv2.contourArea(contour))


def _is_shadow(seen: Image, background: Background, contour: Image) -> bool:
    """A small shadow is a soft darkening. Even a black car has sharp edges."""
    x, y, w, h = cv2.boundingRect(contour)
    box = slice(y, y + h), slice(x, x + w)
    lit = (seen[box].sum(axis=2, dtype=np.float32) + 20) / (background.image[box] @ background.light + 20)
    steepness = np.abs(cv2.Sobel(lit, -1, 1, 0) + 1j * cv2.Sobel(lit, -1, 0, 1)).ravel() / 8
    steep = np.partition(steepness, len(steepness) * 9 // 10)[len(steepness) * 9 // 10]
    return bool(lit.max() < 1.15 and 1 - lit.min() > steep * max(6, min(cv2.minAreaRect(contour)[1]) / 4))


def _beside(people: Image, contour: Image) -> bool:
    x, y, w, h = cv2.boundingRect(contour)
    return (
        cv2.countNonZero(people[max(y - BERTH_PX, 0) : y + h + BERTH_PX, max(x - BERTH_PX, 0) : x + w + BERTH_PX]) > 0
    )


def _measure(seen: Image, background: Background, differences: Difference, time_s: float, parts: list[Image]) -> Blob:
    x, y, w, h = cv2.boundingRect(np.concatenate(parts))
    box = slice(y, y + h), slice(x, x + w)
    inside = cv2.drawContours(np.zeros((h, w), np.uint8), parts, -1, 1, cv2.FILLED, offset=(-x, -y))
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
