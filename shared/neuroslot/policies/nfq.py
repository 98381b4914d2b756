"""The paper's policy: the action for which a sigmoid network expects the lowest cost.

Online NPS tries a network on one stretch only, so a file holds a stack of networks and says which drives where.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuroslot.history import DEPTH, History
from neuroslot.policies.file import PolicyError, PolicyFile

KIND = "nfq"
SLOWEST = -1
"""In the place of a network: the slowest action that is not braking."""

Past = Callable[[str, int], Any]
"""Gives a field of `History` at an age in ticks: as one number, or as one for each of many states."""

_PRESENT: dict[str, Callable[[Any], Any]] = {
    "position": lambda position: position,
    "position_sin": lambda position: np.sin(2 * np.pi * position),
    "position_cos": lambda position: np.cos(2 * np.pi * position),
    # Leaving the track ends an episode, so a state in which an action is chosen is always on it.
    "on_track": lambda position: 0 * position + 1,
}
_REMEMBERED = {
    f"{variable}-{age}" if age else variable: (variable, field, age)
    for variable, field in {"speed": "speed", "slip": "slip_rad", "last_action": "throttle"}.items()
    for age in range(DEPTH)
}


def feature_names(state: Sequence[str], history: int) -> tuple[str, ...]:
    """The network's inputs before the action. `speed-2` is the speed two ticks ago."""
    older = (name for name, (variable, _, age) in _REMEMBERED.items() if variable in state and 0 < age < history)
    return (*state, *older)


def state_inputs(features: Sequence[str], past: Past) -> list[Any]:
    return [
        _PRESENT[name](past("position", 0)) if name in _PRESENT else past(*_REMEMBERED[name][1:]) for name in features
    ]


@dataclass(frozen=True)
class Patchwork:
    layers: tuple[NDArray[np.float32], ...]
    """Each is networks × units × (inputs + 1), with the bias last."""
    drivers: NDArray[np.int32]
    """For each equal stretch of the lap, which network drives it, or SLOWEST."""

    @classmethod
    def of(cls, layers: Sequence[NDArray[np.float32]]) -> Patchwork:
        """One network, all the way round."""
        return cls(tuple(layer[None] for layer in layers), np.zeros(1, np.int32))

    @classmethod
    def read(cls, file: PolicyFile) -> Patchwork:
        """Raises PolicyError unless the layers lead from the features and the action to one output."""
        layers = [file.tensor("layer0", None, None, len(file.info.features) + 2)]
        while (name := f"layer{len(layers)}") in file.tensors:
            layers.append(file.tensor(name, len(layers[0]), None, layers[-1].shape[1] + 1))
        drivers = file.tensor("drivers", None)
        if layers[-1].shape[1] != 1 or not np.isin(drivers, range(SLOWEST, len(layers[0]))).all():
            raise PolicyError("an nfq policy needs networks with one output, and one of them for each stretch")
        return cls(tuple(layers), drivers.astype(np.int32))

    def patched(self, single: Patchwork, stretch: NDArray[np.bool_]) -> Patchwork:
        """This, with a `single` network of the same shape driving the marked stretches."""
        drivers = self.drivers[np.arange(len(stretch)) * len(self.drivers) // len(stretch)]
        drivers = np.where(stretch, len(self.layers[0]), drivers)
        in_use = np.unique(drivers[drivers != SLOWEST])
        layers = tuple(np.concatenate(pair)[in_use] for pair in zip(self.layers, single.layers, strict=True))
        return Patchwork(layers, np.where(drivers == SLOWEST, SLOWEST, np.searchsorted(in_use, drivers)).astype("i4"))

    def unused(self) -> Patchwork:
        """This, with the slowest action driving the whole lap."""
        return replace(self, drivers=np.full(1, SLOWEST, np.int32))

    def tensors(self) -> dict[str, NDArray[Any]]:
        return {**{f"layer{depth}": layer for depth, layer in enumerate(self.layers)}, "drivers": self.drivers}


class NfqPolicy:
    """Always greedy: in the paper, exploration comes from each iteration's fresh network."""

    def __init__(self, file: PolicyFile) -> None:
        self._features, self._actions = file.info.features, file.info.actions
        if unknown := set(self._features) - _PRESENT.keys() - _REMEMBERED.keys():
            raise PolicyError(f"an nfq policy cannot have the feature {min(unknown)!r}")
        if not any(self._actions):
            raise PolicyError("an nfq policy needs an action that moves the car")
        patchwork = Patchwork.read(file)
        self._drivers: list[int] = patchwork.drivers.tolist()
        self._networks = [
            [(layer[:, :-1].astype(np.float64), layer[:, -1:].astype(np.float64)) for layer in network]
            for network in zip(*patchwork.layers, strict=True)
        ]

    def throttle(self, history: History, explore: np.random.Generator | None) -> float:
        driver = self._drivers[int(history.position[0] * len(self._drivers)) % len(self._drivers)]
        if driver == SLOWEST:
            return min(action for action in self._actions if action > 0)
        values = np.empty((len(self._features) + 1, len(self._actions)))
        values.T[:, :-1] = state_inputs(self._features, lambda field, age: getattr(history, field)[age])
        values[-1] = self._actions
        *hidden, (output_weights, _) = self._networks[driver]
        for weights, biases in hidden:
            values = 0.5 + 0.5 * np.tanh(0.5 * (weights @ values + biases))
        # The output's bias and sigmoid change no order, and a saturated sigmoid would only make ties.
        return self._actions[int((output_weights @ values).argmin())]
