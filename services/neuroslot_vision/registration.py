"""Noticing that the camera has moved, and finding out how."""

from __future__ import annotations

import cv2
import numpy as np

from neuroslot_vision.geometry import Homography, Image
from neuroslot_vision.jobs import Work
from neuroslot_vision.kernels import find_shifted
from neuroslot_vision.picture import Picture, Spots

CELLS = 10, 8
FAINTEST_EDGE = 7.0
FEWEST_MATCHES = 20
_PATCH_Y, _PATCH_X = (axis.ravel() for axis in np.mgrid[-2:3, -2:3])
_SHIFTS = (0, 0), (2, 0), (-2, 0), (0, 2), (0, -2)


class Landmarks:
    """Small patches on the picture's sharpest edges. They show a shift of about a pixel, in any light."""

    def __init__(self, image: Image) -> None:
        green = np.ascontiguousarray(image[..., 1])
        groups = [_strongest(np.abs(cv2.Sobel(green, cv2.CV_16S, *order))) for order in ((1, 0), (0, 1))]
        self._upright = len(groups[0])
        ys, xs = np.concatenate(groups).T
        ys, xs = ys[:, None] + _PATCH_Y, xs[:, None] + _PATCH_X
        self._patterns = _normalised(np.stack([green[ys + y, xs + x] for x, y in _SHIFTS], axis=1))
        self._spots = Spots(xs + 1j * ys)

    def __len__(self) -> int:
        return len(self._patterns)

    def have_changed(self, picture: Picture) -> bool:
        """Most are not as they were: the camera has moved, or much of its view is covered."""
        return any(np.count_nonzero(group) > max(0.5 * len(group), 3) for group in self._verdicts(picture))

    def have_moved(self, picture: Picture) -> bool:
        """Not even those that may be uncovered are as they were."""
        counts = [np.bincount(group, minlength=3) for group in self._verdicts(picture)]
        return any(kept < max(shifted, 0.22 * (kept + shifted + unlike) - 1) for kept, shifted, unlike in counts)

    def _verdicts(self, picture: Picture) -> tuple[Image, Image]:
        """For upright edges and for level ones, since a shift along the straights shows only on those that cross."""
        verdicts = np.empty(len(self._patterns), np.uint8)
        find_shifted(self._spots.greens(picture), self._patterns, verdicts)
        return verdicts[: self._upright], verdicts[self._upright :]


def register(reference: Image, image: Image, guess: Homography) -> Work[Homography | None]:
    """The homography from `reference` to `image`, or None if they do not show the same place."""
    old = _detail(reference)
    yield
    new = _detail(image)
    yield
    corners = cv2.goodFeaturesToTrack(old, 300, 0.01, 10)
    if corners is None or len(corners) < FEWEST_MATCHES:
        return None
    # The guess wins a close contest: if only the scenery has changed, the view should stay exactly as it is.
    best, support = guess, _support(old, new, corners, guess) + 0.03
    for match in (False, True):
        rough = (yield from _match_features(old, new)) if match else guess
        refined = None if rough is None else (yield from _refine(old, new, corners, rough))
        if refined is not None and (found := _support(old, new, corners, refined)) > support:
            best, support = refined, found
        if support > 0.55:
            break
    return best if support > 0.2 else None


def _strongest(edges: Image) -> Image:
    """The row and column of the strongest edge in each cell that has a clear one."""
    inner = edges[8:-8, 8:-8]
    height, width = max(inner.shape[0] // CELLS[1], 1), max(inner.shape[1] // CELLS[0], 1)
    found = []
    for top in range(0, inner.shape[0] - height + 1, height):
        for left in range(0, inner.shape[1] - width + 1, width):
            _, strength, _, (x, y) = cv2.minMaxLoc(inner[top : top + height, left : left + width])
            found.append((strength, top + y + 8, left + x + 8))
    faintest = max(8 * FAINTEST_EDGE, 0.15 * max((strength for strength, _, _ in found), default=0))
    return np.array([(y, x) for strength, y, x in found if strength > faintest], np.intp).reshape(-1, 2)


def _normalised(patches: Image) -> Image:
    centred = patches - patches.sum(axis=-1, keepdims=True, dtype=np.float32) / np.float32(patches.shape[-1])
    return np.asarray(centred / np.sqrt(np.einsum("...i,...i", centred, centred) + 1)[..., None], np.float32)


def _detail(image: Image) -> Image:
    """The picture with its lighting taken out."""
    grey = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32), (3, 3), 0)
    surround = cv2.blur(grey, (21, 21))
    return np.asarray(np.clip(128 + 130 * (grey - surround) / (surround + 0.2 * grey.mean() + 2), 0, 255), np.uint8)


def _match_features(old: Image, new: Image) -> Work[Homography | None]:
    detector = cv2.ORB.create(1200, nlevels=6, fastThreshold=10)
    old_points, old_codes = detector.detectAndCompute(old, None)
    yield
    new_points, new_codes = detector.detectAndCompute(new, None)
    yield
    if min(len(old_points), len(new_points)) < FEWEST_MATCHES:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(old_codes, new_codes)
    yield
    pairs = np.array([(old_points[match.queryIdx].pt, new_points[match.trainIdx].pt) for match in matches])
    return _homography(pairs[:, 0], pairs[:, 1], 3.0)


def _refine(old: Image, new: Image, corners: Image, homography: Homography) -> Work[Homography | None]:
    size = new.shape[1], new.shape[0]
    for levels in (2, 0):
        yield
        warped = cv2.warpPerspective(old, homography, size, borderValue=128)
        before = cv2.perspectiveTransform(corners, homography)
        after, found, _ = cv2.calcOpticalFlowPyrLK(
            warped, new, before, before.copy(), winSize=(17, 17), maxLevel=levels
        )
        alike = (found.ravel() == 1) & (_likeness(warped, before, new, after) > 0.6)
        if (correction := _homography(before[alike], after[alike], 1.0)) is None:
            return None
        homography = correction @ homography
    return homography


def _support(old: Image, new: Image, corners: Image, homography: Homography) -> float:
    """How much the old picture's corners look the same in the new one, from 0 to 1."""
    there = cv2.perspectiveTransform(corners, homography)
    warped = cv2.warpPerspective(old, homography, (new.shape[1], new.shape[0]), borderValue=128)
    return float(np.clip(2 * _likeness(warped, there, new, there) - 1, 0, 1).mean())


def _likeness(first: Image, in_first: Image, second: Image, in_second: Image) -> Image:
    """The correlation of the two pictures around each pair of points."""
    around = np.stack([_PATCH_X, _PATCH_Y], axis=-1).astype(np.float32) * 2.5
    patches = [
        _normalised(cv2.remap(image, points + around, None, cv2.INTER_LINEAR, borderValue=128))
        for image, points in ((first, in_first), (second, in_second))
    ]
    return np.asarray((patches[0] * patches[1]).sum(axis=1))


def _homography(old: Image, new: Image, tolerance_px: float) -> Homography | None:
    if len(old) < FEWEST_MATCHES:
        return None
    homography, agree = cv2.findHomography(old, new, cv2.RANSAC, tolerance_px, maxIters=1000)
    if homography is None or agree.sum() < FEWEST_MATCHES or not 0.1 < np.linalg.det(homography[:2, :2]) < 10:
        return None
    return np.asarray(homography, np.float64)
