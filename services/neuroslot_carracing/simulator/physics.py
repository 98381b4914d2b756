"""CarRacing's car. Box2D iterates five jointed bodies towards one rigid motion; here that motion is solved directly."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from gymnasium.envs.box2d import car_dynamics as stock
from gymnasium.envs.box2d.car_dynamics import ENGINE_POWER, FRICTION_LIMIT, SIZE, WHEEL_MOMENT_OF_INERTIA
from gymnasium.envs.box2d.car_racing import FPS, TRACK_WIDTH
from numba import njit
from numpy.typing import NDArray

from neuroslot.policies.carracing_sight import GAS_RISE
from neuroslot.records import Floats
from neuroslot_carracing.simulator.tracks import COS, SIN, X, Y

FRAME_S = 1 / FPS
TOP_SPEED = 2.0 * FPS
"""Box2D moves no body further than 2 m in a step."""
CONTACT_MARGIN = 0.02
TYRE_STIFFNESS = 205_000 * SIZE**2
GRASS_GRIP, BRAKE_RAD_S, STEERING_RAD_S, FULL_LOCK_RAD = 0.6, 15.0, 3.0, 0.4
WHEEL_RADIUS, WHEEL_HALF_WIDTH = stock.WHEEL_R * SIZE, stock.WHEEL_W * SIZE
HULL = [
    np.array(part) * SIZE for part in (stock.HULL_POLY1, stock.HULL_POLY2, stock.HULL_POLY3, stock.HULL_POLY4[::-1])
]
"""Polygons, each clockwise."""
WHEELS = np.array(stock.WHEELPOS) * SIZE


def _moments(polygon: Floats) -> Floats:
    """Area, first moment along the car, and polar moment about the origin."""
    (x, y), (next_x, next_y) = polygon.T, np.roll(polygon, -1, axis=0).T
    cross = next_x * y - x * next_y
    squares = x * x + x * next_x + next_x * next_x + y * y + y * next_y + next_y * next_y
    return np.array([cross.sum() / 2, cross @ (y + next_y) / 6, cross @ squares / 12])


_HULL_MASS, _HULL_MOMENT, _HULL_POLAR = np.sum([_moments(part) for part in HULL], axis=0)
_WHEEL_MASS = 0.1 * 4 * WHEEL_RADIUS * WHEEL_HALF_WIDTH
MASSES = np.array([*4 * [_WHEEL_MASS], _HULL_MASS])
"""The four wheels, then the hull."""
MASS = float(MASSES.sum())
CENTRE_AHEAD = float(_HULL_MOMENT + _WHEEL_MASS * WHEELS[:, 1].sum()) / MASS
"""From the hull's origin to the whole car's centre of mass."""
ARMS = np.vstack([WHEELS, [0.0, _HULL_MOMENT / _HULL_MASS]]) - [0.0, CENTRE_AHEAD]
WHEEL_INERTIA = _WHEEL_MASS * (WHEEL_RADIUS**2 + WHEEL_HALF_WIDTH**2) / 3
OWN_INERTIA = float(_HULL_POLAR - _HULL_MOMENT**2 / _HULL_MASS + 4 * WHEEL_INERTIA)
INERTIA = OWN_INERTIA + float(MASSES @ (ARMS**2).sum(axis=1))

CAR = np.dtype(
    [
        ("x", np.float64),  # of the centre of mass
        ("y", np.float64),
        ("angle", np.float64),
        ("yaw_rate", np.float64),
        ("vx", np.float64, 5),  # of each body
        ("vy", np.float64, 5),
        ("spin", np.float64, 4),  # of each wheel, in rad/s
        ("steering", np.float64),
        ("steering_rate", np.float64),
        ("gas", np.float64),
        ("on_road", np.int64),  # a bit for each wheel
        ("tiles", np.int64),  # how many the track has
        ("visited", np.int64),
        ("frames", np.int64),
        ("idle_frames", np.int64),  # since the last new tile
        ("node", np.int64),  # the last one passed, counting on over the start line
        ("progress", np.float64),  # in tiles along the centre line
        ("offset", np.float64),  # from the centre line
    ],
    align=True,
)
Car: TypeAlias = Any
"""A record of `CAR`."""


@njit(cache=True)
def place(car: Car, track: Floats, visited: NDArray[np.bool_]) -> None:
    """Stand a zeroed car on the start line."""
    cos, sin = track[0, COS], track[0, SIN]
    car.x, car.y = track[0, X] - sin * CENTRE_AHEAD, track[0, Y] + cos * CENTRE_AHEAD
    # The stock car's wheels start unturned, and turn the hull a little as their joints pull them into place.
    car.angle = math.atan2(sin, cos) - sin * (1 - OWN_INERTIA / INERTIA)
    car.tiles = len(track)
    _touch_tiles(car, track, visited)


@njit(cache=True)
def advance(car: Car, track: Floats, visited: NDArray[np.bool_], steering: float, gas: float, brake: float) -> None:
    """One frame. As in Box2D, tiles are touched before the move, and the tyres feel that in the next frame."""
    cos, sin = math.cos(car.angle), math.sin(car.angle)
    car.gas = min(gas, car.gas + GAS_RISE)
    for wheel in range(4):
        _push_wheel(car, wheel, brake)
    _touch_tiles(car, track, visited)

    wanted = min(max(-steering, -FULL_LOCK_RAD), FULL_LOCK_RAD)
    rate = min(max((wanted - car.steering) * FPS, -STEERING_RAD_S), STEERING_RAD_S)
    vx, vy, yaw_rate = _rigid_motion(car, cos, sin)
    car.yaw_rate = yaw_rate + 2 * WHEEL_INERTIA * (car.steering_rate - rate) / INERTIA
    for body in range(5):
        arm_x, arm_y = arm(body, cos, sin)
        body_vx, body_vy = vx - car.yaw_rate * arm_y, vy + car.yaw_rate * arm_x
        kept = TOP_SPEED / max(math.sqrt(body_vx**2 + body_vy**2), TOP_SPEED)
        car.vx[body], car.vy[body] = kept * body_vx, kept * body_vy
    vx, vy, yaw_rate = _rigid_motion(car, cos, sin)
    car.x, car.y, car.angle = car.x + vx * FRAME_S, car.y + vy * FRAME_S, car.angle + yaw_rate * FRAME_S
    car.steering, car.steering_rate = car.steering + rate * FRAME_S, rate
    car.frames += 1
    _follow_centre_line(car, track)


@njit(cache=True)
def origin(car: Car) -> tuple[float, float]:
    """The hull's origin, which the camera follows."""
    return car.x + math.sin(car.angle) * CENTRE_AHEAD, car.y - math.cos(car.angle) * CENTRE_AHEAD


@njit(cache=True)
def arm(body: int, cos: float, sin: float) -> tuple[float, float]:
    return cos * ARMS[body, 0] - sin * ARMS[body, 1], sin * ARMS[body, 0] + cos * ARMS[body, 1]


@njit(cache=True)
def _push_wheel(car: Car, wheel: int, brake: float) -> None:
    angle = car.angle + (car.steering if wheel < 2 else 0.0)
    cos, sin, spin = math.cos(angle), math.sin(angle), car.spin[wheel]
    if wheel >= 2:
        spin += FRAME_S * ENGINE_POWER * car.gas / WHEEL_MOMENT_OF_INERTIA / (abs(spin) + 5.0)
    spin = 0.0 if brake >= 0.9 else spin - math.copysign(min(BRAKE_RAD_S * brake, abs(spin)), spin)
    ahead = TYRE_STIFFNESS * (spin * WHEEL_RADIUS + sin * car.vx[wheel] - cos * car.vy[wheel])
    aside = -TYRE_STIFFNESS * (cos * car.vx[wheel] + sin * car.vy[wheel])
    grip = FRICTION_LIMIT * (1.0 if car.on_road >> wheel & 1 else GRASS_GRIP)
    impulse = FRAME_S * grip / max(math.sqrt(ahead**2 + aside**2), grip)
    car.spin[wheel] = spin - impulse * ahead * WHEEL_RADIUS / WHEEL_MOMENT_OF_INERTIA
    car.vx[wheel] += impulse * (cos * aside - sin * ahead) / MASSES[wheel]
    car.vy[wheel] += impulse * (sin * aside + cos * ahead) / MASSES[wheel]


@njit(cache=True)
def _rigid_motion(car: Car, cos: float, sin: float) -> tuple[float, float, float]:
    """The velocity and yaw rate that have the five bodies' momentum and angular momentum."""
    along_x, along_y, around = 0.0, 0.0, OWN_INERTIA * car.yaw_rate
    for body in range(5):
        arm_x, arm_y = arm(body, cos, sin)
        along_x += MASSES[body] * car.vx[body]
        along_y += MASSES[body] * car.vy[body]
        around += MASSES[body] * (arm_x * car.vy[body] - arm_y * car.vx[body])
    return along_x / MASS, along_y / MASS, around / INERTIA


@njit(cache=True)
def _touch_tiles(car: Car, track: Floats, visited: NDArray[np.bool_]) -> None:
    cos, sin = math.cos(car.angle), math.sin(car.angle)
    front = math.cos(car.angle + car.steering), math.sin(car.angle + car.steering)
    car.idle_frames += 1
    car.on_road = 0
    for tile in range(len(track)):
        if (track[tile, X] - car.x) ** 2 + (track[tile, Y] - car.y) ** 2 > 15.0**2:
            continue
        corners = strip(track, tile, -TRACK_WIDTH, TRACK_WIDTH)
        for wheel in range(4):
            arm_x, arm_y = arm(wheel, cos, sin)
            if _overlaps(corners, car.x + arm_x, car.y + arm_y, front if wheel < 2 else (cos, sin)):
                car.on_road |= 1 << wheel
                if not visited[tile]:
                    visited[tile], car.visited, car.idle_frames = True, car.visited + 1, 0


Point: TypeAlias = tuple[float, float]
Quad: TypeAlias = tuple[Point, Point, Point, Point]


@njit(cache=True)
def strip(track: Floats, tile: int, left: float, right: float) -> Quad:
    """The corners, clockwise, of a strip along a tile between two distances to the right of the centre line."""
    x, y, cos, sin = track[tile, X], track[tile, Y], track[tile, COS], track[tile, SIN]
    back_x, back_y, back_cos, back_sin = (
        track[tile - 1, X],
        track[tile - 1, Y],
        track[tile - 1, COS],
        track[tile - 1, SIN],
    )
    return (
        (x + left * cos, y + left * sin),
        (x + right * cos, y + right * sin),
        (back_x + right * back_cos, back_y + right * back_sin),
        (back_x + left * back_cos, back_y + left * back_sin),
    )


@njit(cache=True)
def _overlaps(corners: Quad, x: float, y: float, direction: Point) -> bool:
    """Whether a wheel touches a tile: it does unless one of their edges separates them."""
    cos, sin = direction
    left = behind = math.inf
    right = ahead = -math.inf
    for index in range(4):
        (from_x, from_y), (to_x, to_y) = corners[index], corners[(index + 1) % 4]
        out_x, out_y, dx, dy = from_y - to_y, to_x - from_x, from_x - x, from_y - y
        reach = WHEEL_HALF_WIDTH * abs(out_x * cos + out_y * sin) + WHEEL_RADIUS * abs(out_y * cos - out_x * sin)
        if -(out_x * dx + out_y * dy) > reach + CONTACT_MARGIN * math.sqrt(out_x**2 + out_y**2):
            return False
        aside, along = dx * cos + dy * sin, dy * cos - dx * sin
        left, right, behind, ahead = min(left, aside), max(right, aside), min(behind, along), max(ahead, along)
    return max(left, -right) < WHEEL_HALF_WIDTH + CONTACT_MARGIN and max(behind, -ahead) < WHEEL_RADIUS + CONTACT_MARGIN


@njit(cache=True)
def _follow_centre_line(car: Car, track: Floats) -> None:
    if _beyond(car, track, car.node + 1) > 0:
        car.node += 1
    elif _beyond(car, track, car.node) < 0:
        car.node -= 1
    passed, to_go = max(_beyond(car, track, car.node), 0.0), max(-_beyond(car, track, car.node + 1), 1e-9)
    share = passed / (passed + to_go)
    car.progress = car.node + share
    car.offset = abs((1 - share) * _aside(car, track, car.node) + share * _aside(car, track, car.node + 1))


@njit(cache=True)
def _aside(car: Car, track: Floats, node: int) -> float:
    node %= len(track)
    return float((car.x - track[node, X]) * track[node, COS] + (car.y - track[node, Y]) * track[node, SIN])


@njit(cache=True)
def _beyond(car: Car, track: Floats, node: int) -> float:
    """How far the car is past the line across the road at a node."""
    node %= len(track)
    return float((car.y - track[node, Y]) * track[node, COS] - (car.x - track[node, X]) * track[node, SIN])
