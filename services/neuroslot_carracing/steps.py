"""Transitions as actors record them, their form in Redis, and what a recipe makes of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neuroslot.policies.carracing import GAUGES
from neuroslot.policies.carracing_sight import Bytes, Singles
from neuroslot.v1.carracing_pb2 import CarRacingSteps
from neuroslot_carracing.recipes import Recipe

POINTS_PER_TILE = 1000 / 300
"""On a track of the usual length."""

STEP = np.dtype(
    [
        ("action", np.uint8),
        ("explored", np.bool_),  # it was drawn at random, and is not the policy's choice
        ("first", np.bool_),  # of an episode
        ("points", np.float32),  # from here on, what came of the action: see simulator.fleet.OUTCOME
        ("progress", np.float32),
        ("overhang", np.float32),
        ("grass_frames", np.uint8),
        ("left_road", np.bool_),
        ("skipped_tile", np.bool_),
        ("left_field", np.bool_),
    ]
)
COLUMNS = STEP.names or ()


class Steps(NamedTuple):
    """Consecutive decisions of some cars. The first two axes of each array are time and car."""

    pictures: Bytes
    gauges: Singles
    rows: NDArray[np.void]
    frames: int
    scores: list[float]
    """Of the episodes that ended."""
    version: int = 0
    """The policy that drove."""

    def to_bytes(self) -> bytes:
        message = CarRacingSteps(
            cars=self.rows.shape[1],
            pictures=self.pictures.tobytes(),
            gauges=self.gauges.ravel().tolist(),
            frames=self.frames,
            scores=self.scores,
            version=self.version,
            picture_rows=self.pictures.shape[2],
            **{name: self.rows[name].ravel().tolist() for name in COLUMNS},
        )
        return message.SerializeToString()

    @classmethod
    def from_bytes(cls, content: bytes) -> Steps:
        message = CarRacingSteps.FromString(content)
        rows = np.empty((len(message.action) // message.cars, message.cars), STEP)
        for name in COLUMNS:
            rows[name] = np.asarray(getattr(message, name), STEP[name]).reshape(rows.shape)
        pictures = np.frombuffer(message.pictures, np.uint8).reshape(*rows.shape, message.picture_rows, -1)
        gauges = np.asarray(message.gauges, np.float32).reshape(*rows.shape, len(GAUGES))
        return cls(pictures, gauges, rows, message.frames, list(message.scores), message.version)


def training_reward(recipe: Recipe, rows: NDArray[np.void]) -> tuple[Singles, NDArray[np.bool_]]:
    """Each step's reward in CarRacing's points, and whether nothing more is to be expected after it.

    The end of a lap is not such an end, since the picture does not show that it is coming.
    """
    earned = rows["progress"] * POINTS_PER_TILE if recipe.reward == "progress" else rows["points"]
    lost = recipe.grass_penalty * rows["grass_frames"] + recipe.field_penalty * rows["left_field"]
    lost += recipe.edge_penalty * rows["overhang"] + recipe.off_road_penalty * rows["left_road"]
    ends = {"cut": lost_the_lap(rows), "drive-on": False, "end": rows["left_road"]}[recipe.off_road]
    return (earned - lost).astype(np.float32), rows["left_field"] | ends


def lost_the_lap(rows: NDArray[np.void]) -> NDArray[np.bool_]:
    """One missed tile costs about 40 points, since the episode then runs to its time limit."""
    return np.asarray(rows["left_road"] | rows["skipped_tile"])
