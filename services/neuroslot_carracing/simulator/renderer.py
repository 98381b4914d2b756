"""CarRacing's picture, drawn straight at 96x96 by exact area coverage. The stock one is shrunk from 1000x800.

Each edge adds to a buffer how much it changes the pixels to its right, and a running sum along each row then gives
every polygon's coverage at once. The score's digits and the stripe on each wheel are left out.
"""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np
from gymnasium.envs.box2d.car_racing import BORDER, GRASS_DIM, PLAYFIELD, SCALE, TRACK_WIDTH, ZOOM
from numba import njit
from numpy.typing import NDArray

from neuroslot.policies.carracing_sight import DASHBOARD_ROW, Bytes, Singles
from neuroslot.records import Floats
from neuroslot_carracing.simulator.physics import (
    FRAME_S,
    HULL,
    WHEEL_HALF_WIDTH,
    WHEEL_RADIUS,
    WHEELS,
    Car,
    Point,
    Quad,
    origin,
    strip,
)
from neuroslot_carracing.simulator.tracks import KERB, X, Y

ACROSS, DOWN = 96 / 1000, 96 / 800
"""Picture pixels for each of the stock window's."""
CAR_COLUMN, CAR_ROW = 48.0, 72.0
CHANGES_SHAPE = (DASHBOARD_ROW, 98, 4)
SHRINK_LOSS = 2.0
"""How much darker pygame's shrinking makes a picture, by rounding down."""
OUTLINE_PX = 0.75
"""How far pygame's smoothed outline widens a polygon, in the stock window."""
GRASS, LIGHT_GRASS, ROAD = 204.0, 230.0, 102.0
CAR_EDGES = np.vstack([np.hstack([part, np.roll(part, -1, axis=0)]) for part in HULL])

Camera: TypeAlias = tuple[float, float, float, float]
"""The place that it follows, and its zoom times the cosine and the sine of its angle."""
Paint: TypeAlias = tuple[float, float, float, float]
"""The ground's green; and of what lies on the ground, its opacity, its red, and its green, which equals its blue."""


@njit(cache=True)
def draw(car: Car, track: Floats, visited: NDArray[np.bool_], changes: Singles, frame: Bytes) -> None:
    """`changes` is scratch space of `CHANGES_SHAPE`, which must be zero and is left so."""
    time_s = (car.frames + 1) * FRAME_S
    zoom = SCALE * (0.1 * max(1 - time_s, 0.0) + ZOOM * min(time_s, 1.0))
    x, y = origin(car)
    camera = (x, y, zoom * math.cos(car.angle), zoom * math.sin(car.angle))
    _outline_ground(changes, camera, 782 / zoom)
    half_width = TRACK_WIDTH + OUTLINE_PX / zoom
    for tile in range(len(track)):
        column, row = _project(camera, (track[tile, X], track[tile, Y]))
        if abs(column - 48) > 48 + 12 * zoom * ACROSS or abs(row - 42) > 42 + 12 * zoom * DOWN:
            continue
        shade = ROAD if visited[tile] else math.floor(ROAD + 2.55 * (tile % 3))
        _outline(changes, camera, strip(track, tile, -half_width, half_width), (0.0, 1.0, shade, shade))
        if track[tile, KERB] != 0:
            middle = track[tile, KERB] * (half_width + BORDER / 2)
            kerb = strip(track, tile, middle - BORDER / 2, middle + BORDER / 2)
            _outline(changes, camera, kerb, (0.0, 1.0, 255.0, 0.0 if tile % 2 else 255.0))
    _fill_scene(changes, frame)
    _draw_car(changes, frame, zoom, car.steering)
    _draw_dashboard(frame, car)


@njit(cache=True)
def _project(camera: Camera, point: Point) -> Point:
    dx, dy = point[0] - camera[0], point[1] - camera[1]
    return CAR_COLUMN + ACROSS * (dx * camera[2] + dy * camera[3]), CAR_ROW - DOWN * (dy * camera[2] - dx * camera[3])


@njit(cache=True)
def _box(left: float, bottom: float, right: float, top: float) -> Quad:
    return (left, top), (right, top), (right, bottom), (left, bottom)


@njit(cache=True)
def _outline_ground(changes: Singles, camera: Camera, reach: float) -> None:
    _outline(changes, camera, _box(-PLAYFIELD, -PLAYFIELD, PLAYFIELD, PLAYFIELD), (GRASS, 0.0, 0.0, 0.0))
    for across in range(-20, 20, 2):
        left = across * GRASS_DIM
        if -reach - GRASS_DIM < left - camera[0] < reach:
            for up in range(-20, 20, 2):
                bottom = up * GRASS_DIM
                if -reach - GRASS_DIM < bottom - camera[1] < reach:
                    patch = _box(left, bottom, left + GRASS_DIM, bottom + GRASS_DIM)
                    _outline(changes, camera, patch, (LIGHT_GRASS - GRASS, 0.0, 0.0, 0.0))


@njit(cache=True)
def _outline(changes: Singles, camera: Camera, corners: Quad, paint: Paint) -> None:
    for index in range(4):
        _edge(changes, _project(camera, corners[index]), _project(camera, corners[(index + 1) % 4]), paint)


@njit(cache=True, fastmath=True, error_model="numpy")
def _edge(changes: Singles, start: Point, end: Point, paint: Paint) -> None:
    """Going clockwise, an edge that rises begins its polygon, and one that falls ends it."""
    sign = 1.0 if end[1] < start[1] else -1.0
    (top_x, top), (bottom_x, bottom) = (end, start) if sign > 0 else (start, end)
    if bottom - top < 1e-9 or min(top_x, bottom_x) >= 96:
        return
    slope = (bottom_x - top_x) / (bottom - top)
    for row in range(max(int(top), 0), min(math.ceil(bottom), DASHBOARD_ROW)):
        upper, lower = max(top, row), min(bottom, row + 1)
        upper_x, lower_x = top_x + slope * (upper - top), top_x + slope * (lower - top)
        left, right = min(upper_x, lower_x), max(upper_x, lower_x) + 1e-6
        height_per_column = sign * (lower - upper) / (right - left)
        while left < min(right, 96.0):
            column = max(int(left), 0)
            until = min(right, column + 1.0 if left >= 0 else 0.0)
            height = height_per_column * (until - left)
            spilt = height * max((left + until) / 2 - column, 0.0)
            for plane in range(4):
                changes[row, column, plane] += (height - spilt) * paint[plane]
                changes[row, column + 1, plane] += spilt * paint[plane]
            left = until


@njit(cache=True, fastmath=True, error_model="numpy")
def _fill_scene(changes: Singles, frame: Bytes) -> None:
    zero, one, rounding = np.float32(0), np.float32(1), np.float32(0.5 - SHRINK_LOSS)
    sums, channels = np.empty((4, 96), np.float32), np.empty((3, 96), np.uint8)
    for row in range(DASHBOARD_ROW):
        ground = opacity = red = green = zero
        for column in range(96):
            ground, opacity = ground + changes[row, column, 0], opacity + changes[row, column, 1]
            red, green = red + changes[row, column, 2], green + changes[row, column, 3]
            sums[0, column], sums[1, column], sums[2, column], sums[3, column] = ground, opacity, red, green
        for column in range(96):  # apart from the sums, so that it is vectorised
            bare, share = max(one - sums[1, column], zero), one / max(sums[1, column], one)
            tint = bare * min(sums[0, column], np.float32(GRASS)) * np.float32(0.5) + rounding
            channels[0, column] = np.int32(max(share * sums[2, column] + tint, zero))
            channels[1, column] = np.int32(max(share * sums[3, column] + bare * sums[0, column] + rounding, zero))
            channels[2, column] = np.int32(max(share * sums[3, column] + tint, zero))
        for column in range(96):
            for channel in range(3):
                frame[row, column, channel] = channels[channel, column]
    changes[:] = 0


@njit(cache=True)
def _draw_car(changes: Singles, frame: Bytes, zoom: float, steering: float) -> None:
    camera = (0.0, 0.0, zoom, 0.0)
    for edge in CAR_EDGES:
        start, end = _project(camera, (edge[0], edge[1])), _project(camera, (edge[2], edge[3]))
        _edge(changes, start, end, (0.0, 1.0, 204.0, 0.0))
    for wheel in range(4):
        cos, sin = (math.cos(steering), -math.sin(steering)) if wheel < 2 else (1.0, 0.0)
        x, y = WHEELS[wheel, 0], WHEELS[wheel, 1]
        from_the_wheel = (sin * y - cos * x, -sin * x - cos * y, zoom * cos, zoom * sin)
        tyre = _box(-WHEEL_HALF_WIDTH, -WHEEL_RADIUS, WHEEL_HALF_WIDTH, WHEEL_RADIUS)
        _outline(changes, from_the_wheel, tyre, (0.0, 1.0, 0.0, 0.0))
    for row in range(66, 78):
        opacity = red = 0.0
        for column in range(44, 53):
            opacity, red = opacity + changes[row, column, 1], red + changes[row, column, 2]
            changes[row, column, 1] = changes[row, column, 2] = 0.0
            for channel in range(3):
                under = frame[row, column, channel] * max(1 - opacity, 0.0)
                frame[row, column, channel] = int(under + (0.0 if channel else min(red, 204.0)) + 0.5)


@njit(cache=True)
def _draw_dashboard(frame: Bytes, car: Car) -> None:
    frame[DASHBOARD_ROW:] = 0
    speed = math.hypot(car.vx[4], car.vy[4])
    if speed > 1e-4:
        _draw_bar(frame, 125.0, 150.0, 780.0, 780 - 0.4 * speed, (255, 255, 255))
    for wheel in range(4):
        if abs(car.spin[wheel]) > 1e-4:
            left = 175.0 + 25 * wheel
            _draw_bar(frame, left, left + 24, 780.0, 780 - 0.2 * car.spin[wheel], (51 * (wheel // 2), 0, 255))
    if abs(car.steering) > 1e-4:
        _draw_bar(frame, 500.0, 500 - 250 * car.steering, 720.0, 760.0, (0, 255, 0))
    if abs(car.yaw_rate) > 1e-4:
        _draw_bar(frame, 750.0, 750 - 20 * car.yaw_rate, 720.0, 760.0, (255, 0, 0))


@njit(cache=True)
def _draw_bar(frame: Bytes, x0: float, x1: float, y0: float, y1: float, colour: tuple[int, int, int]) -> None:
    """Between corners in the stock window, where a bar fills whole pixels, both ends included."""
    left, right = ACROSS * int(min(x0, x1)), ACROSS * (int(max(x0, x1)) + 1)
    top, bottom = DOWN * int(min(y0, y1)), DOWN * (int(max(y0, y1)) + 1)
    for row in range(max(int(top), 0), min(math.ceil(bottom), 96)):
        for column in range(max(int(left), 0), min(math.ceil(right), 96)):
            cover = (min(right, column + 1) - max(left, column)) * (min(bottom, row + 1) - max(top, row))
            for channel in range(3):
                added = max(cover * colour[channel] - SHRINK_LOSS / 2, 0.0)
                frame[row, column, channel] = min(int(frame[row, column, channel] + added), 255)
