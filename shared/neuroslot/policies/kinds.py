"""Turns a policy file into something that drives."""

from __future__ import annotations

import pkgutil
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neuroslot.history import History
from neuroslot.policies import carracing
from neuroslot.policies.file import PolicyError, PolicyFile

KINDS = {
    "constant": "neuroslot.policies.constant:ConstantPolicy",
    "dyna-nfq": "neuroslot.policies.dyna:DynaPolicy",
    "nfq": "neuroslot.policies.nfq:NfqPolicy",
    "scout": "neuroslot.policies.dyna_scout:ScoutPolicy",
}
"""Each kind's class, imported on first use. It is built from a PolicyFile, and raises PolicyError on a bad one."""


class Policy(Protocol):
    def throttle(self, history: History, explore: np.random.Generator | None) -> float:
        """The throttle for the newest state. Keeps no memory and never blocks; without `explore` it is greedy."""


def warm_up_kinds() -> None:
    """Import every kind now, and run its module's `warm_up` if it has kernels to compile: a pause later would hurt."""
    for name in KINDS.values():
        if warm_up := getattr(pkgutil.resolve_name(name.partition(":")[0]), "warm_up", None):
            warm_up()


def build_policy(file: PolicyFile) -> Policy:
    """Raises PolicyError unless the policy gives a throttle all round the lap. That also warms it up."""
    if file.info.kind not in KINDS:
        raise PolicyError(f"a policy of the kind {file.info.kind!r} cannot drive a slot car; {', '.join(KINDS)} can")
    if not all(0.0 <= action <= 1.0 for action in file.info.actions):
        raise PolicyError(f"the policy's actions must be throttles from 0 to 1, not {file.info.actions}")
    policy: Policy = pkgutil.resolve_name(KINDS[file.info.kind])(file)
    history = History()
    for share in np.linspace(0.0, 0.99, 8):
        history.observe(share, share / 2, 0.0)
        if not 0.0 <= (throttle := policy.throttle(history, None)) <= 1.0:
            raise PolicyError(f"the policy gives the throttle {throttle} at position {share:.2f}; train it again")
        history.apply(throttle)
    return policy


def check_policy(file: PolicyFile) -> None:
    """Raises PolicyError unless the policy can drive what its track id names: a slot car, or CarRacing."""
    if carracing.is_for_carracing(file):
        carracing.read_design(file)
    else:
        build_policy(file)


class Actor:
    """A policy with its own history, for an environment's raw observations."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._history = History()

    def reset(self) -> None:
        """Call this with the environment's own `reset`."""
        self._history = History()

    def act(self, observation: ArrayLike) -> NDArray[np.float32]:
        """The action `[throttle]` for `[position, speed, slip, on track]`. Call it at every step."""
        position, speed, slip_rad, on_track = np.asarray(observation, np.float64)
        throttle = 0.0
        if on_track > 0.5 and np.isfinite(position + speed + slip_rad):
            self._history.observe(position % 1.0, speed, slip_rad)
            throttle = self.policy.throttle(self._history, None)
            self._history.apply(throttle)
        return np.array([throttle], np.float32)
