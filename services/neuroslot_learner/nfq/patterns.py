"""Stored transitions as the paper's tuples: state, action, cost, next state."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from neuroslot.nps import Indices
from neuroslot.policies.nfq import Past, feature_names, state_inputs
from neuroslot.records import Transitions
from neuroslot.runs import run_starts
from neuroslot_learner.nfq.rprop import Singles
from neuroslot_learner.nfq.settings import NfqSettings

PAPER_ACTIONS = (0.0, 0.25, 0.5, 0.75, 1.0)
PAPER_COSTS = (0.06, 0.03, 0.01, 0.003, 0.0)


@dataclass(frozen=True)
class Patterns:
    """Every array has one pattern at each place on its last axis."""

    inputs: Singles
    """A row for each feature of the state, and last the action."""
    next_states: Singles
    costs: Singles
    crashed: NDArray[np.bool_]
    position: Singles
    speed: Singles

    def __len__(self) -> int:
        return len(self.costs)

    def take(self, chosen: Indices) -> Patterns:
        return Patterns(*(values.take(chosen, axis=-1) for values in vars(self).values()))


def make_patterns(transitions: Transitions, settings: NfqSettings) -> Patterns:
    """A pattern for each transition, but for those just after missing rows, whose history is not known."""
    rows = np.arange(len(transitions))
    known_steps = rows - np.maximum.accumulate(rows * run_starts(transitions))

    def past(ticks_on: int) -> Past:
        def value(field: str, age: int) -> Singles:
            back = age - ticks_on + (field == "throttle")
            if back < 0:
                return transitions[f"next_{field}"]
            return np.where(known_steps >= back, np.roll(transitions[field], back), np.float32(0))

        return value

    features, throttle = feature_names(settings.state, settings.history), transitions["throttle"]
    # A person, the creep or a ceiling may have applied a throttle between two actions.
    priced = (settings.actions, settings.costs) if settings.costs else (PAPER_ACTIONS, PAPER_COSTS)
    patterns = Patterns(
        inputs=np.array([*state_inputs(features, past(0)), throttle], np.float32),
        next_states=np.array(state_inputs(features, past(1)), np.float32),
        costs=np.where(transitions["crashed"], settings.crash_cost, np.interp(throttle, *priced)).astype(np.float32),
        crashed=transitions["crashed"].copy(),
        position=transitions["position"].copy(),
        speed=transitions["speed"].copy(),
    )
    complete = (known_steps >= settings.history) | (known_steps == transitions["step"])
    return patterns if complete.all() else patterns.take(np.flatnonzero(complete))
