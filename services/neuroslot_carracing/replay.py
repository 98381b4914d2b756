"""Compact replay: each picture is kept once, and stacks, returns and mirror images are put together when drawn."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from neuroslot.nps import WINDOW, neuralgic_density
from neuroslot.policies.carracing import GAUGES
from neuroslot.policies.carracing_sight import MIRRORED_GAUGES, MIRRORED_SIGNS, Bytes, Singles
from neuroslot_carracing.recipes import Recipe
from neuroslot_carracing.steps import Steps, lost_the_lap, training_reward

REWARD_SCALE = 0.03
"""Makes a tile worth 0.1, and values a few units."""
NONE = -1

ROW = np.dtype(
    [
        ("previous", np.int64),  # rows are numbered on and on, and row n lies at n % capacity
        ("following", np.int64),
        ("reward", np.float32),
        ("action", np.uint8),
        ("explored", np.bool_),
        ("terminal", np.bool_),
    ],
    align=True,
)


class Batch(NamedTuple):
    pictures: Bytes
    """The first axis is 0 for the states in which the actions were taken, and 1 for those to bootstrap from."""
    gauges: Singles
    actions: NDArray[np.int64]
    rewards: Singles
    discounts: Singles


class Replay:
    def __init__(self, recipe: Recipe, rng: np.random.Generator) -> None:
        self._recipe, self._rng, design = recipe, rng, recipe.design
        self._shape = design.picture_shape
        self._pictures = np.empty((recipe.replay, *self._shape), np.uint8)
        self._gauges = np.empty((recipe.replay, len(GAUGES)), np.float32)
        self._rows = np.empty(recipe.replay, ROW)
        self._mirrored = np.array([design.actions.index((-steering, *pedals)) for steering, *pedals in design.actions])
        self._newest: dict[int, NDArray[np.int64]] = {}
        self._departures = np.empty(0, np.int64)
        departure = np.arange(WINDOW + 1) == WINDOW
        self._lead_up = np.cumsum(neuralgic_density(departure)[::-1])[:-1]
        self._count = 0

    def __len__(self) -> int:
        return min(self._count, len(self._rows))

    def add(self, actor: int, steps: Steps, follows_on: bool = True) -> None:
        """`follows_on` says that none of this actor's steps are missing since its last."""
        capacity, cars = len(self._rows), steps.rows.shape[1]
        numbers = self._count + np.arange(steps.rows.size).reshape(steps.rows.shape)
        before = self._newest.get(actor) if follows_on else None
        rows = np.empty(steps.rows.shape, ROW)
        rows["previous"] = np.vstack([np.full(cars, NONE) if before is None else before, numbers[:-1]])
        rows["previous"][steps.rows["first"]] = rows["following"] = NONE
        rewards, rows["terminal"] = training_reward(self._recipe, steps.rows)
        rows["reward"], rows["action"] = REWARD_SCALE * rewards, steps.rows["action"]
        rows["explored"] = steps.rows["explored"]
        places = numbers % capacity
        self._rows[places], self._pictures[places], self._gauges[places] = rows, steps.pictures, steps.gauges
        self._count, self._newest[actor] = self._count + numbers.size, numbers[-1]
        oldest = self._count - len(self)
        linked = rows["previous"] >= oldest
        self._rows["following"][rows["previous"][linked] % capacity] = numbers[linked]
        self._departures = np.append(self._departures[self._departures >= oldest], numbers[lost_the_lap(steps.rows)])

    def sample(self, cut_at_exploration: bool) -> Batch:
        """With `cut_at_exploration`, a return stops before a random action, which would make it too low."""
        recipe, rng, oldest = self._recipe, self._rng, self._count - len(self)
        size = recipe.batch
        numbers, back = rng.integers(oldest, self._count, size), np.zeros(size, np.int64)
        if len(self._departures) and (neuralgic := round(recipe.nps * size)):
            numbers[:neuralgic] = self._departures[rng.integers(len(self._departures), size=neuralgic)]
            back[:neuralgic] = np.searchsorted(self._lead_up, rng.random(neuralgic))
        history, actions, rewards, discounts = _follow(
            self._rows,
            oldest,
            self._count,
            numbers,
            back,
            recipe.stack,
            recipe.returns,
            recipe.discount,
            cut_at_exploration,
        )
        mirror = rng.random(size) < recipe.mirror / 2
        gauges = self._gauges[history]
        gauges[:, mirror] = gauges[:, mirror][..., MIRRORED_GAUGES] * MIRRORED_SIGNS
        pictures = np.empty((2, size, *self._shape, recipe.stack), np.uint8)
        _gather(self._pictures, history, mirror, pictures)
        return Batch(pictures, gauges, np.where(mirror, self._mirrored[actions], actions), rewards, discounts)


@njit(cache=True)
def _follow(
    rows: NDArray[np.void],
    oldest: int,
    count: int,
    numbers: NDArray[np.int64],
    back: NDArray[np.int64],
    stack: int,
    returns: int,
    discount: float,
    cut_at_exploration: bool,
) -> tuple[NDArray[np.int64], NDArray[np.int64], Singles, Singles]:
    """From `back` decisions before each row: where both states' pictures lie, the action, its return and discount."""
    size, capacity = len(numbers), len(rows)
    history, actions = np.empty((2, size, stack), np.int64), np.empty(size, np.int64)
    rewards, discounts = np.zeros(size, np.float32), np.ones(size, np.float32)
    for sample in range(size):
        start = numbers[sample]
        for _ in range(back[sample]):
            if rows[start % capacity].previous >= oldest:
                start = rows[start % capacity].previous
        while rows[start % capacity].following == NONE and not rows[start % capacity].terminal:
            start = start + 1 if start + 1 < count else oldest  # what came of it was not seen
        end, actions[sample] = start, rows[start % capacity].action
        for step in range(returns):
            row = rows[end % capacity]
            if (step and row.explored and cut_at_exploration) or (row.following == NONE and not row.terminal):
                break
            rewards[sample] += discounts[sample] * row.reward
            discounts[sample] *= 0.0 if row.terminal else discount
            if row.terminal:
                break
            end = row.following
        for state in range(2):
            number = end if state else start
            for age in range(stack):
                history[state, sample, age] = number % capacity
                if rows[number % capacity].previous >= oldest:
                    number = rows[number % capacity].previous
    return history, actions, rewards, discounts


@njit(cache=True)
def _gather(kept: Bytes, history: NDArray[np.int64], mirror: NDArray[np.bool_], pictures: Bytes) -> None:
    _, size, height, width, stack = pictures.shape
    for state in range(2):
        for sample in range(size):
            for age in range(stack):
                source = kept[history[state, sample, age]]
                for row in range(height):
                    for column in range(width):
                        # Unsigned, which spares numba a test for a negative index.
                        seen = np.uint64(width - 1 - column if mirror[sample] else column)
                        pictures[state, sample, row, column, age] = source[row, seen]
