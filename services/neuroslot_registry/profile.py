"""Throttle, speed and failures by position on the lap."""

from __future__ import annotations

import numpy as np

from neuroslot.nps import failure_density, position_bins
from neuroslot.records import TRANSITION, Floats, Transitions
from neuroslot.store import Chunk, Scope
from neuroslot_registry import queries
from neuroslot_registry.registry import Registry
from neuroslot_registry.shapes import Profile

BINS = 100
KEPT_STEPS = 9000
"""Ten minutes."""
AVERAGED_STEPS = 600
WIDEST_GAP_LAPS = 0.04
"""A fast car skips bins between two decisions. Those are filled in; a stretch that it has not driven is not."""


class RecentSteps:
    """The latest transitions of real life and of the latest show, on the latest track."""

    def __init__(self) -> None:
        self._rows: dict[Scope, Transitions] = {}

    def add(self, chunk: Chunk) -> None:
        if len(chunk.transitions):
            rows = np.concatenate([self.of(chunk.scope), chunk.transitions[-KEPT_STEPS:]])[-KEPT_STEPS:]
            real = Scope(chunk.scope.track_id)
            self._rows = {real: self.of(real), chunk.scope: rows}

    def of(self, scope: Scope) -> Transitions:
        return self._rows.get(scope, np.empty(0, TRANSITION))


def profile(registry: Registry, steps: RecentSteps, version: int | None, show: int) -> Profile:
    """Without a version: the pinned policy or the champion if it has driven lately, else the latest to drive."""
    view = registry.view
    scope = Scope(view.ledger.track_id, show)
    rows = steps.of(scope)
    if version is None:
        roster = view.assignment.roster if show else view.roster
        drivers = rows["driver"][rows["driver"] > 0].tolist()
        version = next(
            (choice for choice in (roster.pinned, roster.champion, *drivers[-1:]) if choice in drivers), None
        )
    rows = rows[(rows["driver"] == version) & np.isfinite(rows["position"] + rows["speed"] + rows["throttle"])]
    rows = rows[-AVERAGED_STEPS:]
    crashes = queries.crashes_by_sector(registry.database, scope, BINS)
    return Profile(
        version=version,
        throttle=_by_position(rows["position"], rows["throttle"]),
        speed=_by_position(rows["position"], rows["speed"]),
        failure_density=failure_density(np.repeat((np.arange(BINS) + 0.5) / BINS, crashes), BINS).tolist(),
        crashes=sum(crashes),
        crash_positions=queries.latest_crashes(registry.database, scope, 200),
    )


def _by_position(positions: Floats, values: Floats) -> list[float | None]:
    bins, every = position_bins(positions, BINS), np.arange(BINS)
    counts = np.bincount(bins, minlength=BINS)
    seen = np.flatnonzero(counts)
    if not len(seen):
        return [None] * BINS
    means = np.interp(every, seen, np.bincount(bins, values, BINS)[seen] / counts[seen], period=BINS)
    gaps = ((every[:, None] - seen) % BINS).min(axis=1) + ((seen - every[:, None]) % BINS).min(axis=1)
    return [round(mean, 4) if gap <= WIDEST_GAP_LAPS * BINS else None for mean, gap in zip(means, gaps, strict=True)]
