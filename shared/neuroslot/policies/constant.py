"""One throttle all the way round: the baseline."""

from __future__ import annotations

import numpy as np

from neuroslot.history import History
from neuroslot.policies.file import PolicyFile, PolicyInfo


class ConstantPolicy:
    def __init__(self, file: PolicyFile) -> None:
        self._throttle = file.parameter("throttle", 0.0, 1.0)

    def throttle(self, history: History, explore: np.random.Generator | None) -> float:
        return self._throttle


def constant_policy(throttle: float, track_id: str) -> PolicyFile:
    origin = f"a constant {throttle:.0%}"
    return PolicyFile(PolicyInfo(kind="constant", track_id=track_id, origin=origin, parameters={"throttle": throttle}))
