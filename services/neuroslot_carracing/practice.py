"""Driving on the fast simulator: practice, which yields transitions, and validation, which yields scores."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from neuroslot.policies.carracing import Design
from neuroslot.policies.carracing_sight import Bytes, Sight, Singles
from neuroslot.records import Floats
from neuroslot_carracing.recipes import Recipe
from neuroslot_carracing.simulator.fleet import FIELD_POINTS, FRAME_POINTS, MOST_FRAMES, Fleet
from neuroslot_carracing.simulator.tracks import make_track
from neuroslot_carracing.steps import COLUMNS, STEP, Steps

Choose: TypeAlias = Callable[[Bytes, Singles], NDArray[np.int64]]

TRAINING, VALIDATION = 1, 2
"""Spawn keys, which keep these tracks apart from each other and from any that `env.reset(seed=...)` makes."""
PATIENCE_FRAMES = 80
"""Without a new tile for so long, practice starts again and validation gives the car up."""
CARS = 32
HOPELESS_SCORE = 880.0
"""A policy that is below this on the first `CARS` validation tracks is not tried on the rest."""
PEDAL_CHANCES = {"gas": 0.5, "coast": 0.3, "brake": 0.2}


class Drivers:
    """Cars, what they see, and their episodes' scores so far."""

    def __init__(self, design: Design, cars: int, next_track: Callable[[], Floats]) -> None:
        self._design, self._next_track, self._controls = design, next_track, np.array(design.actions)
        self.fleet, self.sight = Fleet(cars), Sight(design, cars)
        self.scores, self.first = np.zeros(cars), np.ones(cars, np.bool_)
        self.look(self.first)

    def act(self, actions: NDArray[np.integer]) -> NDArray[np.void]:
        """Returns rows of `OUTCOME`. Follow it with `look`."""
        self.sight.did(actions)
        outcomes = self.fleet.step(self._controls[actions], self._design.skip)
        self.scores += outcomes["points"] - FIELD_POINTS * outcomes["left_field"]
        return outcomes

    def look(self, restart: NDArray[np.bool_]) -> None:
        for car in np.flatnonzero(restart).tolist():
            self.fleet.reset(car, self._next_track())
        self.scores[restart], self.first = 0.0, restart
        self.sight.see(self.fleet.frames, restart)

    def stuck(self) -> NDArray[np.bool_]:
        return self.fleet.cars["idle_frames"] >= PATIENCE_FRAMES


class Practice:
    """Episodes without end, each on a new track."""

    def __init__(self, recipe: Recipe, design: Design, cars: int, seed: tuple[int, ...]) -> None:
        self._recipe, self.design = recipe, design
        self._rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[TRAINING]))
        self.drivers = Drivers(design, cars, lambda: make_track(self._rng))
        pedals = ["gas" if gas else "brake" if brake else "coast" for _, gas, brake in design.actions]
        self._chances = np.cumsum([PEDAL_CHANCES[pedal] / pedals.count(pedal) for pedal in pedals])

    def drive(self, choose: Choose, epsilon: float, decisions: int) -> Steps:
        """Let every car make so many decisions, a share `epsilon` of them at random."""
        sight, cars = self.drivers.sight, len(self.drivers.scores)
        pictures = np.empty((decisions, *sight.newest.shape), np.uint8)
        gauges = np.empty((decisions, *sight.gauges[:, 0].shape), np.float32)
        rows, frames, scores = np.empty((decisions, cars), STEP), 0, []
        for index, row in enumerate(rows):
            pictures[index], gauges[index], row["first"] = sight.newest, sight.gauges[:, 0], self.drivers.first
            drawn = np.searchsorted(self._chances, self._rng.random(cars) * self._chances[-1])
            best = choose(sight.pictures, sight.gauges) if epsilon < 1 else np.full(cars, -1)
            row["action"] = actions = np.where(self._rng.random(cars) < epsilon, drawn, best)
            row["explored"] = actions != best
            frames -= int(self.drivers.fleet.cars["frames"].sum())
            outcomes = self.drivers.act(actions)
            frames += int(self.drivers.fleet.cars["frames"].sum())
            for name in COLUMNS[3:]:
                row[name] = outcomes[name]
            ended = outcomes["over"] | self.drivers.stuck() | (outcomes["left_road"] & (self._recipe.off_road == "end"))
            scores += self.drivers.scores[ended].tolist()
            self.drivers.look(ended)
        return Steps(pictures, gauges, rows, frames, scores)


class Validation:
    """Greedy episodes on a fixed set of tracks, so that two policies' means can be compared closely."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(np.random.SeedSequence(0, spawn_key=[VALIDATION]))
        self._tracks: list[Floats] = []

    def drive(self, design: Design, choose: Choose, tracks: int) -> Iterator[float | None]:
        """Yields None after every decision, and in the end the mean score on the first so many tracks.

        A car that is stuck is scored as if it stood until the time limit.
        """
        while len(self._tracks) < tracks:
            self._tracks.append(make_track(self._rng))
        scores, cars = np.full(tracks, np.nan), min(CARS, tracks)
        begun, on = 0, np.arange(cars)

        def next_track() -> Floats:
            nonlocal begun
            begun += 1
            return self._tracks[(begun - 1) % tracks]

        drivers = Drivers(design, cars, next_track)
        while np.isnan(scores).any() and not scores[:cars].mean() < HOPELESS_SCORE:
            outcomes = drivers.act(choose(drivers.sight.pictures, drivers.sight.gauges))
            ended = outcomes["over"] | drivers.stuck()
            waited = (MOST_FRAMES - drivers.fleet.cars["frames"]) * ~outcomes["over"]
            counted = ended & (on < tracks)
            scores[on[counted]] = (drivers.scores - FRAME_POINTS * waited)[counted]
            on[ended] = begun + np.arange(ended.sum())
            drivers.look(ended)
            yield None
        yield float(scores[:cars].mean() if np.isnan(scores).any() else scores.mean())
