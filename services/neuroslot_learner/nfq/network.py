"""The Q-function: a sigmoid network from a state and an action to the expected cost."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neuroslot.policies.file import PolicyFile, PolicyInfo
from neuroslot.policies.nfq import KIND, Patchwork, feature_names
from neuroslot.promotion import Trial
from neuroslot_learner.nfq import rprop
from neuroslot_learner.nfq.rprop import Singles
from neuroslot_learner.nfq.settings import NfqSettings

FIRST_WEIGHTS_WITHIN = 0.5
LEAST_SPREAD = 1e-4
"""An input that varies less is constant, and is not scaled up."""


@dataclass(frozen=True)
class QNetwork:
    sizes: tuple[int, ...]
    weights: Singles

    @classmethod
    def random(cls, settings: NfqSettings, rng: np.random.Generator) -> QNetwork:
        sizes = (len(feature_names(settings.state, settings.history)) + 1, *settings.hidden, 1)
        weights = rng.uniform(-FIRST_WEIGHTS_WITHIN, FIRST_WEIGHTS_WITHIN, rprop.weight_count(sizes))
        return cls(sizes, weights.astype(np.float32))

    @property
    def layers(self) -> list[Singles]:
        """Views of the weights: a row for each unit, with its bias last."""
        ends = [rprop.weight_count(self.sizes[:depth]) for depth in range(1, len(self.sizes) + 1)]
        spans = zip(itertools.pairwise(ends), self.sizes[1:], strict=True)
        return [self.weights[start:end].reshape(units, -1) for (start, end), units in spans]

    def lowest_cost(self, states: Singles, actions: Sequence[float]) -> Singles:
        """The lowest Q of each state over the actions."""
        blocks = rprop.pack(np.vstack([states, np.zeros_like(states[0])]))
        lowest = np.ones(states.shape[1], np.float32)
        for action in actions:
            blocks[:, len(states)] = action
            np.minimum(lowest, rprop.predict(self.sizes, self.weights, blocks)[: len(lowest)], out=lowest)
        return lowest

    def fitted(self, inputs: Singles, targets: Singles, epochs: int, threads: int) -> tuple[QNetwork, float]:
        """The network after full-batch Rprop from these weights, and its mean squared error.

        Inputs are standardised for the fit. That is then folded into the first layer, so the result takes them raw.
        """
        mean, spread = inputs.mean(axis=1, keepdims=True), inputs.std(axis=1, keepdims=True)
        scale = np.where(spread > LEAST_SPREAD, 1 / np.maximum(spread, LEAST_SPREAD), np.float32(1))
        blocks = rprop.pack((inputs - mean) * scale)
        network = QNetwork(self.sizes, rprop.fit(self.sizes, self.weights, blocks, targets, epochs, threads))
        errors = rprop.predict(self.sizes, network.weights, blocks)[: len(targets)] - targets
        first = network.layers[0]
        first[:, :-1] *= scale.T
        first[:, -1:] -= first[:, :-1] @ mean
        return network, float(np.square(errors).mean())


def policy_file(networks: QNetwork | Patchwork, settings: NfqSettings, track_id: str, origin: str) -> PolicyFile:
    patchwork = Patchwork.of(networks.layers) if isinstance(networks, QNetwork) else networks
    info = PolicyInfo(
        kind=KIND,
        track_id=track_id,
        origin=origin,
        features=feature_names(settings.state, settings.history),
        actions=settings.actions,
        trial=Trial(laps=settings.trial_laps),
    )
    return PolicyFile(info, patchwork.tensors())
