"""One rig's lap times and failures since the registry started, for its metrics."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

from neuroslot.records import EventKind, Lap, Outcome

BUCKETS_S = (*(round(1.5 * 1.1**step, 2) for step in range(30)), math.inf)


class LapTimes(NamedTuple):
    last_s: float = 0.0
    total_s: float = 0.0
    up_to: tuple[int, ...] = (0,) * len(BUCKETS_S)
    """How many were no slower than each of `BUCKETS_S`."""


class Tally:
    def __init__(self) -> None:
        self.by_role: dict[str, LapTimes] = {}
        """Replaced whole, never changed."""
        self.failure_ratio = 0.0
        self._failed: deque[bool] = deque(maxlen=50)

    def add(self, outcome: Outcome, role: str) -> None:
        if isinstance(outcome, Lap):
            time_s, before = outcome.time_s, self.by_role.get(role, LapTimes())
            up_to = tuple(count + (time_s <= bound_s) for count, bound_s in zip(before.up_to, BUCKETS_S, strict=True))
            self.by_role = self.by_role | {role: LapTimes(time_s, before.total_s + time_s, up_to)}
        counts = isinstance(outcome, Lap) or outcome.kind in (EventKind.CRASH, EventKind.STALL)
        if counts and role not in ("human", "creep", "rival"):
            self._failed.append(not isinstance(outcome, Lap))
            self.failure_ratio = sum(self._failed) / len(self._failed)
