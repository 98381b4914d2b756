"""A track's geometry, in metres, with y pointing down."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from neuroslot.errors import NeuroslotError
from neuroslot.lane import as_xy
from neuroslot.records import Floats
from neuroslot_simulator.pieces import Piece, parse_pieces

WIDTH_M = 0.198
LANE_OFFSET_M = 0.0495
SPACING_M = 0.005
LONGEST_M = 60.0
LARGEST_FILE_BYTES = 100_000
LARGEST_GAP_M = 0.04
"""Real joints give a little, so a layout may miss its own start by this much."""
CLEAR_POINTS = 30
"""A car's length."""
BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("tracks").glob("*.track"))}

Points = NDArray[np.complex128]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Lane:
    """One slot. Every array has an entry for each of its evenly spaced points."""

    points: Points
    length_m: float
    curvature: Floats
    """In 1/m, positive to the right."""
    border: Mask
    bridge: Mask
    covered: Mask
    """In a tunnel or under a bridge."""

    def index(self, distance_m: float) -> int:
        return int(distance_m / self.length_m * len(self.points)) % len(self.points)

    def point(self, distance_m: float) -> complex:
        index, share = divmod(distance_m / self.length_m * len(self.points), 1.0)
        before, after = (self.points[(int(index) + step) % len(self.points)] for step in (0, 1))
        return complex(before + share * (after - before))

    def xy(self, count: int) -> Floats:
        """`count` evenly spaced points from position 0 on."""
        return as_xy([self.point(self.length_m * index / count) for index in range(count)])


def lay_piece(piece: Piece, along_m: Floats) -> Points:
    """Points on a piece that starts at 0 and heads along x."""
    if not piece.turn_rad:
        return along_m.astype(np.complex128)
    curvature = piece.turn_rad / piece.length_m
    return np.asarray((np.exp(1j * curvature * along_m) - 1) / (1j * curvature))


class Track:
    """A closed two-lane track. Raises NeuroslotError if the pieces do not make one."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = tuple(pieces)
        self.length_m = sum(piece.length_m for piece in pieces)
        if self.length_m > LONGEST_M:
            raise NeuroslotError(f"the track is {self.length_m:.0f} m long; keep it within {LONGEST_M:.0f} m")
        self.middle, self.direction, self.piece_index = self._lay_out()
        self.covered = self.marked("tunnel") | self._find_underpasses()
        if self.covered[0] or self.covered[-CLEAR_POINTS:].any():
            raise NeuroslotError("the start line is under cover; begin the list where the car can be seen")
        self.lanes = self._lane(LANE_OFFSET_M), self._lane(-LANE_OFFSET_M)
        """The right-hand lane, which the controlled car drives, and the left-hand one."""

    def marked(self, mark: str) -> Mask:
        """Which points of the middle line lie on pieces with this mark."""
        return np.array([mark in piece.marks for piece in self.pieces])[self.piece_index]

    def _lay_out(self) -> tuple[Points, Points, NDArray[np.int64]]:
        at, heading_rad = 0j, 0.0
        points, headings_rad = [], []
        for piece in self.pieces:
            along_m = np.linspace(0, piece.length_m, math.ceil(piece.length_m / SPACING_M) + 1)
            laid = at + lay_piece(piece, along_m) * np.exp(1j * heading_rad)
            points.append(laid[:-1])
            headings_rad.append(heading_rad + piece.turn_rad * along_m[:-1] / piece.length_m)
            at, heading_rad = laid[-1], heading_rad + piece.turn_rad
        if degrees := round(math.degrees(math.remainder(heading_rad, math.tau))):
            side = "left" if degrees > 0 else "right"
            raise NeuroslotError(f"the track does not close: it needs {abs(degrees)} degrees more to the {side}")
        if abs(at) > LARGEST_GAP_M:
            raise NeuroslotError(
                f"the track does not close: it ends {abs(at.real) * 1000:.0f} mm "
                f"{'past' if at.real > 0 else 'short of'} its start and {abs(at.imag) * 1000:.0f} mm to the "
                f"{'right' if at.imag > 0 else 'left'}; change the straights to bring that within "
                f"{LARGEST_GAP_M * 1000:.0f} mm"
            )
        middle = np.concatenate(points)
        middle -= at * np.arange(len(middle)) / len(middle)
        piece_index = np.repeat(np.arange(len(points)), [len(run) for run in points])
        return middle, np.exp(1j * np.concatenate(headings_rad)), piece_index

    def _find_underpasses(self) -> Mask:
        count, on_bridge = len(self.middle), self.marked("bridge")
        stride = 6
        coarse = np.arange(0, count, stride)
        first, second = coarse[KDTree(as_xy(self.middle[coarse])).query_pairs(WIDTH_M - 0.01, output_type="ndarray")].T
        apart = np.minimum(second - first, count - second + first) > 100
        if (clashes := np.flatnonzero(apart & (on_bridge[first] == on_bridge[second]))).size:
            lines = [self.pieces[self.piece_index[side[clashes[0]]]].line for side in (first, second)]
            raise NeuroslotError(
                f"the pieces on lines {lines[0]} and {lines[1]} overlap; move them apart or mark just one as a bridge"
            )
        under = np.zeros(count, np.bool_)
        if apart.any():
            over = np.where(on_bridge[first], first, second)[apart]
            deck = (over[:, None] + np.arange(stride)).ravel() % count
            under = ~on_bridge & (KDTree(as_xy(self.middle[deck])).query(as_xy(self.middle))[0] < WIDTH_M / 2)
        return under

    def _lane(self, offset_m: float) -> Lane:
        points = self.middle + 1j * offset_m * self.direction
        along_m = np.concatenate([[0.0], np.cumsum(np.abs(np.roll(points, -1) - points))])
        length_m = float(along_m[-1])
        even_m = np.linspace(0, length_m, round(length_m / SPACING_M), endpoint=False)
        source = np.searchsorted(along_m, even_m, side="right") - 1
        of_middle = np.array([piece.turn_rad / piece.length_m for piece in self.pieces])[self.piece_index[source]]
        return Lane(
            np.interp(even_m, along_m[:-1], points, period=length_m),
            length_m,
            of_middle / (1 - offset_m * of_middle),
            self.marked("border")[source],
            self.marked("bridge")[source],
            self.covered[source],
        )


def load_track(name: str | Path) -> Track:
    """A built-in track by its name, or a track file."""
    path = BUILT_IN.get(str(name), Path(name))
    if not path.is_file():
        raise NeuroslotError(f"there is no track {str(name)!r}; name a track file or one of: {', '.join(BUILT_IN)}")
    if path.stat().st_size > LARGEST_FILE_BYTES:
        raise NeuroslotError(f"{path} is over {LARGEST_FILE_BYTES // 1000} kB, so it is no track file")
    try:
        return Track(parse_pieces(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as error:
        raise NeuroslotError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except NeuroslotError as error:
        raise NeuroslotError(f"{path}: {error}") from error
