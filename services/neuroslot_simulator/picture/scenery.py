"""Everything that stands still, painted once from straight above."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from neuroslot.lane import as_xy
from neuroslot_simulator.picture.canvas import Canvas, shade
from neuroslot_simulator.picture.look import Look
from neuroslot_simulator.track import LANE_OFFSET_M, WIDTH_M, Mask, Points, Track

EDGE_M = WIDTH_M / 2
BORDER_M = 0.055
ASPHALT = (58, 55, 53)
RAIL = (150, 148, 145)
SLOT = (16, 15, 15)
WHITE = (225, 228, 230)
KERB = (52, 58, 196)
SAND = (128, 170, 192)
ROOF = (150, 138, 124)
FOLIAGE = (52, 98, 50)
TREES = 14

Run = NDArray[np.int64]


class Scenery:
    """`table` is the picture. `tunnels` and `bridges` are white where those hide a car beneath them."""

    def __init__(self, track: Track, look: Look, low: complex, high: complex, px_per_m: float, seed: int) -> None:
        self._track, self._rng = track, np.random.default_rng(seed)
        self.table = Canvas(low, high, px_per_m, channels=3)
        self.tunnels, self.bridges = (Canvas(low, high, px_per_m, channels=1) for _ in range(2))
        self._paint_floor(look)
        self._paint_road(np.arange(len(track.middle) + 1))
        self._paint_start_line()
        for run in _runs(track.marked("bridge")):
            self._cast_shadow(run[len(run) // 6 : -len(run) // 6], EDGE_M + 0.01)
            self._paint_road(run)
            for side in (-1, 1):
                self.table.fill(self._band(run, side * EDGE_M, side * (EDGE_M + 0.012)), WHITE)
            self.bridges.fill(self._band(run, -EDGE_M - 0.012, EDGE_M + 0.012), (255,))
        for run in _runs(track.marked("tunnel")):
            self._paint_tunnel(run)
        self._scatter(look)

    def _band(self, run: Run, from_m: float, to_m: float) -> Points:
        """The outline of a strip along the track, between two distances to the right of its middle."""
        middle, right = self._track.middle.take(run, mode="wrap"), 1j * self._track.direction.take(run, mode="wrap")
        return np.concatenate([middle + from_m * right, (middle + to_m * right)[::-1]])

    def _paint_floor(self, look: Look) -> None:
        height, width = self.table.image.shape[:2]
        across_m = np.arange(width // 4) * 4 / self.table.px_per_m
        mown = 1 + 0.03 * np.tanh(6 * np.sin(across_m * np.pi / 0.3))
        grain = cv2.GaussianBlur(self._rng.standard_normal((height // 4, width // 4)), (0, 0), 1.0)
        felt = np.clip((mown + 0.05 * grain)[..., None] * look.floor, 0, 255).astype(np.uint8)
        cv2.resize(felt, (width, height), dst=self.table.image)

    def _paint_road(self, run: Run) -> None:
        track, table = self._track, self.table
        pieces = track.piece_index.take(run, mode="wrap")
        for index in np.unique(pieces):
            if "border" in (piece := track.pieces[index]).marks:
                outside, stretch = -np.sign(piece.turn_rad) or 1, np.flatnonzero(track.piece_index == index)
                table.fill(self._band(stretch, 0, outside * (EDGE_M + BORDER_M)), SAND)
                for number, block in enumerate(np.array_split(stretch, max(1, len(stretch) // 8))):
                    kerb = self._band(np.append(block, block[-1] + 1), 0, outside * (EDGE_M + 0.022))
                    table.fill(kerb, WHITE if number % 2 else KERB)
        # Short strips, since one outline of a track that crosses itself would leave a hole.
        strips = [run[start : start + 61] for start in range(0, len(run) - 1, 60)]
        layers = [(-EDGE_M, EDGE_M, ASPHALT)]
        for side in (-1, 1):
            slot_m = side * LANE_OFFSET_M
            layers += [(slot_m - 0.0045, slot_m + 0.0045, RAIL), (slot_m - 0.001, slot_m + 0.001, SLOT)]
            layers += [(side * (EDGE_M - 0.006), side * (EDGE_M - 0.004), WHITE)]
        for from_m, to_m, colour in layers:
            for strip in strips:
                table.fill(self._band(strip, from_m, to_m), colour)
        for start in range(run[0], run[-1] - 8, 23):
            table.fill(self._band(np.arange(start, start + 9), -0.0008, 0.0008), shade(WHITE, 0.8))

    def _paint_start_line(self) -> None:
        squares = np.linspace(-EDGE_M + 0.008, EDGE_M - 0.008, 13)
        for row in range(2):
            for column in range(12):
                square = self._band(np.arange(3 * row + 4, 3 * row + 8), squares[column], squares[column + 1])
                self.table.fill(square, WHITE if (row + column) % 2 else SLOT)

    def _paint_tunnel(self, run: Run) -> None:
        half_m = EDGE_M + 0.035
        self._cast_shadow(run, half_m)
        for across in np.linspace(1, 0.1, 10):
            self.table.fill(self._band(run, -half_m * across, half_m * across), shade(ROOF, 1.25 - 0.5 * across**2))
        for rib in np.linspace(run[0], run[-1] - 1, max(2, len(run) // 14)).astype(int):
            self.table.fill(self._band(np.arange(rib, rib + 2), -half_m, half_m), shade(ROOF, 0.62))
        self.tunnels.fill(self._band(run, -half_m, half_m), (255,))

    def _cast_shadow(self, run: Run, half_m: float) -> None:
        table = self.table
        dark = Canvas(table.low, table.high, table.px_per_m / 4, channels=1)
        dark.fill(self._band(run, -half_m, half_m) + (0.02 + 0.025j), (110,))
        dark.blur(0.012)
        light = cv2.cvtColor(255 - cv2.resize(dark.image, table.image.shape[1::-1]), cv2.COLOR_GRAY2BGR)
        cv2.multiply(table.image, light, dst=table.image, scale=1 / 255)

    def _scatter(self, look: Look) -> None:
        """Trees away from the track, and clutter close to it."""
        rng, table, middle = self._rng, self.table, as_xy(self._track.middle)
        spots = rng.uniform(middle.min(axis=0) - 0.3, middle.max(axis=0) + 0.3, (400, 2))
        clearance_m = KDTree(middle).query(spots)[0]
        for spot in (spots[clearance_m > 0.27] @ [1, 1j])[:TREES]:
            radius_m = rng.uniform(0.045, 0.08)
            table.oval(spot + radius_m * (0.25 + 0.3j), radius_m, radius_m, shade(look.floor, 0.72))
            for reach, size, light in ((0.5, 0.55, 0.8), (0.35, 0.42, 1.05), (0.2, 0.25, 1.35)):
                for turn in rng.uniform(0, 1) + np.arange(6) / 6:
                    tuft = spot + radius_m * (reach * np.exp(2j * np.pi * turn) - (0.2 + 0.2j) * (light - 0.8))
                    table.oval(tuft, radius_m * size, radius_m * size, shade(FOLIAGE, light * rng.uniform(0.93, 1.07)))
        box = np.array([1 + 0.45j, 1 - 0.45j, -1 - 0.45j, -1 + 0.45j])
        for spot in (spots[(clearance_m > 0.18) & (clearance_m < 0.27)] @ [1, 1j])[: look.clutter]:
            table.fill(spot + box * rng.uniform(0.04, 0.075) * np.exp(1j * rng.uniform(0, np.pi)), look.car)


def _runs(mask: Mask) -> list[Run]:
    """The indices of each unbroken stretch of true, and one more so that neighbours meet."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [np.arange(start, end + 1) for start, end in edges.reshape(-1, 2)]
