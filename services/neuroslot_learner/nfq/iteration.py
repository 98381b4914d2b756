"""Neural Fitted Q Iteration on a fixed set of patterns. This is the paper's offline mode, and one turn of the other."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neuroslot import nps
from neuroslot.records import Floats
from neuroslot_learner.nfq.network import QNetwork
from neuroslot_learner.nfq.patterns import Patterns
from neuroslot_learner.nfq.rprop import Singles
from neuroslot_learner.nfq.settings import NfqSettings


class Iteration(NamedTuple):
    network: QNetwork
    error: float
    """The fit's mean squared error."""


def targets(network: QNetwork, patterns: Patterns, settings: NfqSettings) -> Singles:
    """The cost, plus the discounted lowest Q of the next state unless the car crashed.

    Departure: targets are clipped at 1. Braking for ever costs 0.06 / 0.05 = 1.2, which a sigmoid cannot reach.
    """
    future = np.where(patterns.crashed, 0, network.lowest_cost(patterns.next_states, settings.actions))
    return np.minimum(patterns.costs + settings.discount * future, 1).astype(np.float32)


def iterations(
    network: QNetwork, patterns: Patterns, settings: NfqSettings, rng: np.random.Generator, threads: int = 1
) -> Iterator[Iteration]:
    """Without end: draw a training set, compute its targets with the last network, and fit a fresh network to them."""
    selection = Selection(patterns, settings)
    while True:
        chosen = selection.draw(network, rng)
        wanted = targets(network, chosen, settings)
        network, error = QNetwork.random(settings, rng).fitted(chosen.inputs, wanted, settings.epochs, threads)
        yield Iteration(network, error)


class Selection:
    """Draws training sets from all the patterns, as `settings.sampling` says."""

    def __init__(self, patterns: Patterns, settings: NfqSettings) -> None:
        self._patterns, self._settings = patterns, settings

    def draw(self, network: QNetwork, rng: np.random.Generator) -> Patterns:
        patterns, count = self._patterns, self._settings.samples
        match self._settings.sampling:
            case "all":
                return patterns
            case "random":
                chosen = nps.draw(np.ones(len(patterns)), count, rng)
            case "nps":
                chosen = nps.draw(self._weights(network), count, rng)
            case "nps-neg":
                share = self._settings.crash_share
                chosen = nps.draw_with_crashes(self._weights(network), patterns.crashed, count, rng, share)
        return patterns.take(chosen)

    def density(self, network: QNetwork) -> Floats:
        """The NPS histogram, speed by position."""
        settings = self._settings
        if settings.nps_by == "crashes":
            return self._crash_density
        expected_costs = targets(network, self._patterns, settings)
        size = settings.nps_speed_bins * settings.nps_bins
        return self._spread(nps.cost_as_crashes(self._bins, expected_costs, size, settings.nps_by))

    def _weights(self, network: QNetwork) -> Floats:
        if self._settings.nps_by == "crashes":
            return self._crash_weights
        return nps.pattern_weights(self._bins, self.density(network))

    @cached_property
    def _crash_weights(self) -> Floats:
        return nps.pattern_weights(self._bins, self._crash_density)

    @cached_property
    def _crash_density(self) -> Floats:
        size = self._settings.nps_speed_bins * self._settings.nps_bins
        return self._spread(np.bincount(self._bins, self._patterns.crashed, size).astype(np.float64))

    def _spread(self, crashes: Floats) -> Floats:
        settings = self._settings
        return nps.neuralgic_density(crashes.reshape(-1, settings.nps_bins), settings.nps_sigma, settings.nps_window)

    @cached_property
    def _bins(self) -> nps.Indices:
        speed, settings = self._patterns.speed, self._settings
        speed_bins = np.digitize(speed, np.linspace(speed.min(), speed.max(), settings.nps_speed_bins + 1)[1:-1])
        return speed_bins * settings.nps_bins + nps.position_bins(self._patterns.position, settings.nps_bins)
