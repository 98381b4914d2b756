"""Stored transitions: which of them can be used, and where they follow on from each other."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from neuroslot.records import TRANSITION, Transitions


def run_starts(transitions: Transitions) -> NDArray[np.bool_]:
    """Marks each transition that does not begin in the state where the one before it ended."""
    starts = np.ones(len(transitions), bool)
    starts[1:] = (np.diff(transitions["episode"]) != 0) | (np.diff(transitions["step"]) != 1)
    starts[1:] |= transitions["crashed"][:-1]
    return starts


def finite(transitions: Transitions) -> Transitions:
    """Those that hold no NaN and no infinity, one of which would spoil a whole fit."""
    floats = [name for name in TRANSITION.names or () if TRANSITION[name].kind == "f"]
    sound = np.all([np.isfinite(transitions[name]) for name in floats], axis=0)
    return transitions if sound.all() else transitions[sound]
