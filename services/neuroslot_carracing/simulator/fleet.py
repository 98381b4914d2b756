"""Many cars, each on its own track, stepped together."""

from __future__ import annotations

import numpy as np
from gymnasium.envs.box2d.car_racing import PLAYFIELD
from numba import njit
from numpy.typing import NDArray

from neuroslot.policies.carracing_sight import FRAME_SHAPE, Bytes, Singles
from neuroslot.records import Floats
from neuroslot_carracing.simulator.physics import CAR, advance, origin, place
from neuroslot_carracing.simulator.renderer import CHANGES_SHAPE, draw
from neuroslot_carracing.simulator.tracks import MOST_NODES

MOST_FRAMES = 1000
LAP_POINTS, FRAME_POINTS, FIELD_POINTS = 1000.0, 0.1, 100.0
"""CarRacing's reward: for all of a lap's tiles, and against each frame and leaving the field."""
VERGE_M, MOST_OVERHANG_M = 5.5, 2.5
"""Further from the centre line than the first, the car overhangs the road's edge; by the second, it is off."""

OUTCOME = np.dtype(
    [
        ("points", np.float64),  # CarRacing's own reward, without its penalty for leaving the field
        ("progress", np.float64),  # tiles along the centre line while on the road; negative when going back
        ("overhang", np.float64),  # the sum over frames of its square, in m²
        ("grass_frames", np.int64),  # with no wheel on the road
        ("left_road", np.bool_),
        ("skipped_tile", np.bool_),  # on the inside of a hairpin, that can happen with wheels on the road
        ("left_field", np.bool_),
        ("lapped", np.bool_),
        ("over", np.bool_),  # CarRacing-v3 would end the episode here
    ],
    align=True,
)


class Fleet:
    def __init__(self, size: int) -> None:
        self.cars = np.zeros(size, CAR)
        self.frames = np.zeros((size, *FRAME_SHAPE), np.uint8)
        self._tracks = np.zeros((size, MOST_NODES, 5))
        self._visited = np.zeros((size, MOST_NODES), np.bool_)
        self._changes = np.zeros(CHANGES_SHAPE, np.float32)

    def reset(self, index: int, track: Floats) -> None:
        self.cars[index], self._visited[index], self._tracks[index, : len(track)] = 0, False, track
        place(self.cars[index], track, self._visited[index])
        draw(self.cars[index], track, self._visited[index], self._changes, self.frames[index])

    def step(self, controls: Floats, frames: int) -> NDArray[np.void]:
        """Hold each car's steering, gas and brake for some frames, and draw the last. Returns rows of `OUTCOME`.

        Every car must have been reset, and must be again once its episode is over.
        """
        outcomes = np.zeros(len(self.cars), OUTCOME)
        _step(self.cars, self._tracks, self._visited, controls, frames, outcomes, self._changes, self.frames)
        return outcomes


@njit(cache=True)
def _step(
    cars: NDArray[np.void],
    tracks: Floats,
    visited: NDArray[np.bool_],
    controls: Floats,
    frames: int,
    outcomes: NDArray[np.void],
    changes: Singles,
    pictures: Bytes,
) -> None:
    for index in range(len(cars)):
        car, outcome = cars[index], outcomes[index]
        track = tracks[index, : car.tiles]
        for _ in range(frames):
            # The tiles under the car at the start count towards the first step.
            tiles, progress, was_on_road = car.visited if car.frames else 0, car.progress, car.on_road > 0
            advance(car, track, visited[index], controls[index, 0], controls[index, 1], controls[index, 2])
            outcome.points += LAP_POINTS * (car.visited - tiles) / car.tiles - FRAME_POINTS
            outcome.overhang += min(max(car.offset - VERGE_M, 0.0), MOST_OVERHANG_M) ** 2
            if car.on_road > 0:
                outcome.progress += car.progress - progress
                behind = car.node - 2  # out of the rear wheels' reach
                if 0 < behind < car.tiles and progress < car.node:
                    outcome.skipped_tile |= visited[index, behind - 1] and not visited[index, behind]
            else:
                outcome.grass_frames += 1
                outcome.left_road |= was_on_road
            x, y = origin(car)
            outcome.left_field, outcome.lapped = max(abs(x), abs(y)) > PLAYFIELD, car.visited == car.tiles
            outcome.over = outcome.left_field or outcome.lapped or car.frames >= MOST_FRAMES
            if outcome.over:
                break
        draw(car, track, visited[index], changes, pictures[index])
