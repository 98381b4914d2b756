"""The ε schedules."""

from __future__ import annotations

from collections.abc import Iterable

from pydantic import BaseModel

from neuroslot_carracing.recipes import Recipe

LEAST_EPSILON = 0.02
LINEAR_DECISIONS = 100_000
DECAY = 0.995
"""For each episode. The article gives no rate."""
WINDOW, FALL, RISE = 50, 0.025, 0.05


class Exploration(BaseModel):
    epsilon: float
    """Above 1 it acts as 1."""
    episodes: int = 0
    recent: list[float] = []
    """The newest scores of episodes that were not wholly random, oldest first."""

    def is_warming_up(self, recipe: Recipe) -> bool:
        return self.episodes < recipe.random_episodes

    def chance(self, recipe: Recipe) -> float:
        """Of a random action."""
        return 1.0 if self.is_warming_up(recipe) else min(self.epsilon, 1.0)

    def advance(self, recipe: Recipe, decisions: int, scores: Iterable[float]) -> None:
        if recipe.exploration == "linear" and not self.is_warming_up(recipe):
            self._move_to(recipe, self.epsilon - decisions / LINEAR_DECISIONS)
        for score in scores:
            if not self.is_warming_up(recipe):
                self.recent = [*self.recent, score][-2 * WINDOW :]
                self._after_episode(recipe)
            self.episodes += 1

    def _after_episode(self, recipe: Recipe) -> None:
        if recipe.exploration == "fluctuate" and len(self.recent) == 2 * WINDOW:
            improved = sum(self.recent[WINDOW:]) > sum(self.recent[:WINDOW])
            self._move_to(recipe, self.epsilon - FALL if improved else self.epsilon + RISE)
        elif recipe.exploration != "linear":
            self._move_to(recipe, self.epsilon * DECAY)

    def _move_to(self, recipe: Recipe, epsilon: float) -> None:
        self.epsilon = min(max(epsilon, LEAST_EPSILON), recipe.epsilon)
