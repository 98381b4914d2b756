"""The lane that the car drives, as vision or an environment reports it."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from neuroslot.errors import NeuroslotError
from neuroslot.records import Floats

FEWEST_POINTS = 8


@dataclass(frozen=True, eq=False)
class LaneMap:
    track_id: str
    """Names the layout: letters and digits. Data and policies belong to it."""
    xy: Floats
    """A closed loop in any unit, evenly spaced in position from 0 on; the first point is not repeated."""

    def __post_init__(self) -> None:
        if self.xy.ndim != 2 or self.xy.shape[1] != 2 or len(self.xy) < FEWEST_POINTS:
            raise NeuroslotError(f"a lane needs {FEWEST_POINTS} or more x, y points, not the shape {self.xy.shape}")
        if not np.isfinite(self.xy).all():
            raise NeuroslotError("a lane's points must all be finite")

    @classmethod
    def from_points(cls, points: ArrayLike) -> LaneMap:
        """A lane named after its points, so that the same points give the same track id."""
        xy = np.array(points, np.float64)
        return cls(hashlib.sha256(xy.astype(np.float32).tobytes()).hexdigest()[:12], xy)

    def point(self, position: ArrayLike) -> Floats:
        """The x, y of one position or of many."""
        known = np.arange(len(self.xy)) / len(self.xy)
        wanted = np.asarray(position, np.float64)
        return np.stack([np.interp(wanted, known, axis, period=1.0) for axis in self.xy.T], axis=-1)

    def curvature(self) -> Floats:
        """Radians turned per lap at each point, unsmoothed. A slide in a bend has the bend's sign."""
        ahead = (np.roll(self.xy, -1, axis=0) - self.xy) @ np.array([1, 1j])
        return np.asarray(np.angle(ahead * np.roll(ahead, 1).conj()) * len(self.xy))


def as_xy(points: ArrayLike) -> Floats:
    """Complex points with a last axis of x and y."""
    return np.stack([np.real(np.asarray(points)), np.imag(np.asarray(points))], axis=-1)
