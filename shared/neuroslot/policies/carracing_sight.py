"""From CarRacing's 96x96 frames to a network's inputs. Training and driving both use this, and nothing but frames."""

from __future__ import annotations

import math
from typing import TypeAlias

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from neuroslot.policies.carracing import GAUGES, Design

Bytes: TypeAlias = NDArray[np.uint8]
Singles: TypeAlias = NDArray[np.float32]

FRAME_SHAPE = (96, 96, 3)
DASHBOARD_ROW = 84
GAS_RISE = 0.1
"""The most that the engine follows the pedal in one frame."""
NOSE_COLUMN, NOSE_ROW = 47.5, 65.0
"""Where rays start: just ahead of the car, which is always at the same place in the frame."""
_FAN_RAD = np.radians(88) * np.linspace(0.04, 1, 16) ** 1.5
RAY_ANGLES_RAD = np.hstack([-_FAN_RAD[::-1].reshape(8, 2).T, _FAN_RAD.reshape(8, 2).T[::-1]])
"""Two rows of 16, each from left to right and its own mirror image. They lie closest together straight ahead."""
RAY_ACROSS, RAY_DOWN, LONGEST_RAY_PX = np.sin(RAY_ANGLES_RAD), -np.cos(RAY_ANGLES_RAD), 81.0
MIRRORED_GAUGES = np.array([0, 2, 1, 4, 3, 5, 6, 7])
MIRRORED_SIGNS = np.array([1, 1, 1, 1, 1, -1, -1, 1], np.float32)
"""What the gauges would show with left and right swapped: `gauges[MIRRORED_GAUGES] * MIRRORED_SIGNS`."""


class Sight:
    """What some cars have seen at their last decisions. The last axis of `pictures` is time, newest first."""

    def __init__(self, design: Design, cars: int) -> None:
        self._design = design
        self._pedals = np.array([gas for _, gas, _ in design.actions], np.float32)
        self._gas = np.zeros(cars, np.float32)
        self.pictures = np.zeros((cars, *design.picture_shape, design.stack), np.uint8)
        self.gauges = np.zeros((cars, design.stack, len(GAUGES)), np.float32)
        self.newest = np.zeros((cars, *design.picture_shape), np.uint8)

    def see(self, frames: Bytes, first: NDArray[np.bool_]) -> None:
        """Take in one frame for each car. `first` marks those that begin an episode."""
        if self._design.picture == "rays":
            _ray_pictures(frames, self.newest)
        elif self._design.picture == "road":
            _road_pictures(frames, self.newest)
        else:
            for frame, picture in zip(frames, self.newest, strict=True):
                cv2.cvtColor(frame[:DASHBOARD_ROW, 6:90], cv2.COLOR_RGB2GRAY, picture)
                if self._design.picture == "equalised":
                    cv2.equalizeHist(picture, picture)
        self._gas[first] = 0.0
        _remember(self.newest, _read_gauges(frames, self._gas), first, self.pictures, self.gauges)

    def did(self, actions: NDArray[np.integer]) -> None:
        """No gauge shows how far the engine has followed the pedal, so that is worked out from the policy's actions."""
        self._gas = np.minimum(self._pedals[actions], self._gas + np.float32(GAS_RISE * self._design.skip))


@njit(cache=True, fastmath=True)
def _find_road(frame: Bytes, road: Singles) -> None:
    """Each pixel's share of road: the one linear function of colour that is 1 on road, and 0 on grass and kerbs."""
    colours, shares = frame.reshape(-1), road.reshape(-1)
    for pixel in range(DASHBOARD_ROW * 96):
        red, green, blue = (
            np.int32(colours[3 * pixel]),
            np.int32(colours[3 * pixel + 1]),
            np.int32(colours[3 * pixel + 2]),
        )
        # In 306ths, and widened a little, so that the shades of tiles make no difference.
        share = np.float32(np.int32(518 - 2 * red - 3 * green + 3 * blue)) * np.float32(1 / 306)
        shares[pixel] = min(max(share, np.float32(0)), np.float32(1))


@njit(cache=True, fastmath=True)
def _shrink(road: Singles, picture: Bytes) -> None:
    rows, columns = picture.shape
    height, width, sums = DASHBOARD_ROW // rows, 96 // columns, np.empty(96, np.float32)
    for row in range(rows):
        sums[:] = 0
        for line in range(height * row, height * (row + 1)):
            for column in range(96):
                sums[column] += road[line, column]
        for column in range(columns):
            total = 0.0
            for part in range(width):
                total += sums[width * column + part]
            picture[row, column] = int(255 * total / (height * width) + 0.5)


@njit(cache=True)
def _road_pictures(frames: Bytes, pictures: Bytes) -> None:
    road = np.empty((DASHBOARD_ROW, 96), np.float32)
    for car in range(len(frames)):
        _find_road(frames[car], road)
        _shrink(road, pictures[car])


@njit(cache=True)
def _ray_pictures(frames: Bytes, pictures: Bytes) -> None:
    """Two rows say where each ray meets the road, two where it leaves it again, and the rest are a coarse map."""
    road = np.empty((DASHBOARD_ROW, 96), np.float32)
    for car in range(len(frames)):
        _find_road(frames[car], road)
        _shrink(road, pictures[car, 4:])
        for row in range(2):
            for ray in range(16):
                meets_px, leaves_px = _cast(road, RAY_ACROSS[row, ray], RAY_DOWN[row, ray])
                # Square roots spend a byte's precision near the car.
                pictures[car, row, ray] = int(255 * math.sqrt(meets_px / LONGEST_RAY_PX))
                pictures[car, 2 + row, ray] = int(255 * math.sqrt(leaves_px / LONGEST_RAY_PX))


@njit(cache=True, fastmath=True, error_model="numpy")
def _cast(road: Singles, across: float, down: float) -> tuple[float, float]:
    """How far along a ray the first stretch of road begins and ends. Both are the frame's edge if there is none."""
    edge_px = min(NOSE_COLUMN / abs(across), NOSE_ROW / abs(down))
    meets_px, before = -1.0, 0.0
    for step in range(int(edge_px)):
        x, y = NOSE_COLUMN + step * across, NOSE_ROW + step * down
        column, row = int(x), int(y)
        upper = road[row, column] + (x - column) * (road[row, column + 1] - road[row, column])
        lower = road[row + 1, column] + (x - column) * (road[row + 1, column + 1] - road[row + 1, column])
        share = upper + (y - row) * (lower - upper)
        if (share >= 0.5) != (before >= 0.5):
            crossing_px = max(step - (share - 0.5) / (share - before), 0.0)
            if meets_px >= 0:
                return meets_px, crossing_px
            meets_px = crossing_px
        before = share
    return meets_px if meets_px >= 0 else edge_px, edge_px


@njit(cache=True)
def _read_gauges(frames: Bytes, gas: Singles) -> Singles:
    """The length of each bar on the dashboard, from its pixels, scaled to about 1."""
    gauges = np.zeros((len(frames), 8), np.float32)
    for car in range(len(frames)):
        for row in range(DASHBOARD_ROW, 96):
            gauges[car, 0] += frames[car, row, 13, 1] / 612
            for wheel, column in enumerate((18, 20, 22, 25)):
                gauges[car, 1 + wheel] += frames[car, row, column, 2] / 612
        bars = frames[car, 88]
        for offset in range(12):
            gauges[car, 5] += (np.float32(bars[48 + offset, 1]) - bars[47 - offset, 1]) / 1275
        for offset in range(23):
            gauges[car, 6] += (np.float32(bars[72 + offset, 0]) - bars[71 - offset, 0]) / 1275
        gauges[car, 7] = gas[car]
    return gauges


@njit(cache=True)
def _remember(newest: Bytes, read: Singles, first: NDArray[np.bool_], pictures: Bytes, gauges: Singles) -> None:
    cars, height, width, stack = pictures.shape
    for car in range(cars):
        for age in range(stack - 1, -1, -1):
            fresh = age == 0 or first[car]
            for gauge in range(read.shape[1]):
                gauges[car, age, gauge] = read[car, gauge] if fresh else gauges[car, age - 1, gauge]
            for row in range(height):
                for column in range(width):
                    seen = newest[car, row, column] if fresh else pictures[car, row, column, age - 1]
                    pictures[car, row, column, age] = seen
