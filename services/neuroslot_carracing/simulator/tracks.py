"""CarRacing's tracks. Tile `i` lies between the nodes `i - 1` and `i`."""

from __future__ import annotations

import math

import numpy as np
from gymnasium.envs.box2d.car_racing import (
    BORDER_MIN_COUNT,
    SCALE,
    TRACK_DETAIL_STEP,
    TRACK_RAD,
    TRACK_TURN_RATE,
)
from numba import njit

from neuroslot.records import Floats

X, Y, COS, SIN, KERB = range(5)
"""A node's columns: its place, the direction to its right, and its tile's kerb (1 right, -1 left, 0 none)."""
CHECKPOINTS = 12
MOST_NODES = 2500
LAP_BEGINS_RAD = -math.pi / CHECKPOINTS


def make_track(rng: np.random.Generator) -> Floats:
    """The nodes of the track that CarRacing-v3 makes with this generator."""
    while True:
        shares = rng.random((CHECKPOINTS, 2))
        shares[[0, -1], 0] = 0.0
        radii = TRACK_RAD * (1 + 2 * shares[:, 1]) / 3
        radii[[0, -1]] = 1.5 * TRACK_RAD
        bearings, headings, xs, ys = _wander(2 * np.pi * (np.arange(CHECKPOINTS) + shares[:, 0]) / CHECKPOINTS, radii).T
        starts = 1 + np.flatnonzero((bearings[1:] > LAP_BEGINS_RAD) & (bearings[:-1] <= LAP_BEGINS_RAD))
        if len(starts) < 2:
            continue
        lap = slice(starts[-2], starts[-1] - 1)
        heading = headings[lap]
        nodes = np.column_stack([xs[lap], ys[lap], np.cos(heading), np.sin(heading), _kerbs(heading)])
        if math.hypot(*(nodes[0, [COS, SIN]] * (nodes[0, [X, Y]] - nodes[-1, [X, Y]]))) <= TRACK_DETAIL_STEP:
            return nodes


@njit(cache=True)
def _wander(bearings: Floats, radii: Floats) -> Floats:
    """Steer from checkpoint to checkpoint for five laps. A row has the bearing from the centre, heading, x and y."""
    path = np.empty((MOST_NODES, 4))
    x, y, heading, target, laps, below = 1.5 * TRACK_RAD, 0.0, 0.0, 0, 0, False
    for step in range(MOST_NODES):
        bearing = math.atan2(y, x)
        if below and bearing > 0:
            laps, below = laps + 1, False
        if bearing < 0:
            bearing, below = bearing + 2 * math.pi, True
        while bearing > bearings[target]:
            target = (target + 1) % CHECKPOINTS
            if target == 0:
                bearing -= 2 * math.pi
        cos, sin, radius = math.cos(heading), math.sin(heading), radii[target]
        aside = cos * (radius * math.cos(bearings[target]) - x) + sin * (radius * math.sin(bearings[target]) - y)
        while abs(heading - bearing) > 1.5 * math.pi:
            heading -= math.copysign(2 * math.pi, heading - bearing)
        turn = 0.0 if abs(SCALE * aside) <= 0.3 else min(max(0.001 * SCALE * aside, -TRACK_TURN_RATE), TRACK_TURN_RATE)
        x, y = x - sin * TRACK_DETAIL_STEP, y + cos * TRACK_DETAIL_STEP
        path[step, 0], path[step, 1], path[step, 2], path[step, 3] = bearing, heading - turn / 2, x, y
        heading -= turn
        if laps > 4:
            break
    return path[: step + 1]


def _kerbs(headings: Floats) -> Floats:
    """A kerb lines the inside of several sharp turns in a row."""
    turns = headings - np.roll(headings, 1)
    sharp = np.sign(turns) * (np.abs(turns) > 0.2 * TRACK_TURN_RATE)
    kerbed = np.abs(sum(np.roll(sharp, back) for back in range(BORDER_MIN_COUNT))) == BORDER_MIN_COUNT
    for tile in range(len(kerbed)):  # in order: a kerb that wraps round the start line is lengthened twice
        if kerbed[tile]:
            kerbed[np.arange(tile - BORDER_MIN_COUNT + 1, tile)] = True
    return np.asarray(-np.sign(turns) * kerbed)
