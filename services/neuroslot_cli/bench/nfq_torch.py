"""The peer of `bench nfq`: the same iteration with torch autograd and torch.optim.Rprop."""

from __future__ import annotations

import numpy as np
import torch

from neuroslot_learner.nfq import rprop
from neuroslot_learner.nfq.network import QNetwork
from neuroslot_learner.nfq.patterns import Patterns
from neuroslot_learner.nfq.settings import NfqSettings


class TorchNetwork:
    """`feature_major` keeps each feature's values together, which is not torch's habit but is faster at these sizes."""

    def __init__(self, network: QNetwork, feature_major: bool) -> None:
        self._feature_major = feature_major
        self.layers = [
            (torch.tensor(layer[:, :-1], requires_grad=True), torch.tensor(layer[:, -1], requires_grad=True))
            for layer in network.layers
        ]

    def laid_out(self, inputs: torch.Tensor) -> torch.Tensor:
        return inputs if self._feature_major else inputs.T.contiguous()

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        for weights, biases in self.layers:
            if self._feature_major:
                values = torch.addmm(biases[:, None], weights, values).sigmoid()
            else:
                values = torch.nn.functional.linear(values, weights, biases).sigmoid()
        return values.flatten()

    def fit(self, inputs: torch.Tensor, targets: torch.Tensor, epochs: int) -> float:
        """Returns the mean squared error."""
        optimiser = torch.optim.Rprop([part for layer in self.layers for part in layer], lr=rprop.FIRST_STEP)
        values = self.laid_out(inputs)
        for _ in range(epochs):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(self(values), targets).backward()  # type: ignore[no-untyped-call]
            optimiser.step()
        return torch.nn.functional.mse_loss(self(values), targets).item()


def torch_iteration(
    feature_major: bool, network: QNetwork, patterns: Patterns, settings: NfqSettings, threads: int
) -> float:
    torch.set_num_threads(threads)
    last, states = TorchNetwork(network, feature_major), torch.from_numpy(patterns.next_states)
    with torch.no_grad():
        inputs_by_action = (torch.vstack([states, torch.full_like(states[0], action)]) for action in settings.actions)
        lowest = torch.stack([last(last.laid_out(inputs)) for inputs in inputs_by_action]).amin(dim=0)
    future = lowest * torch.from_numpy(~patterns.crashed)
    targets = (torch.from_numpy(patterns.costs) + settings.discount * future).clamp(max=1)
    inputs = torch.from_numpy(patterns.inputs)
    inputs = (inputs - inputs.mean(dim=1, keepdim=True)) / inputs.std(dim=1, keepdim=True).clamp(min=1e-4)
    fresh = TorchNetwork(QNetwork.random(settings, np.random.default_rng(1)), feature_major)
    return fresh.fit(inputs, targets, settings.epochs)
