"""Driving slowly with no map and no policy."""

from __future__ import annotations

import math

PACE_LENGTHS_PER_S = 5.0
"""About 0.75 m/s for a 1:32 car: a third of what the tightest Carrera bend allows."""
MOVING_LENGTHS_PER_S = 0.7
RUSHING = 0.15
"""This share over the pace, the throttle comes down faster."""
HIGHEST_THROTTLE = 0.45
RAMP_PER_S = 0.14
BLIND_S = 2.0
"""How long power is held while a car that was moving is unseen, since that may be a tunnel."""
GIVE_UP_S = 0.7
"""How long the highest throttle is held on a car that does not move."""


class Creep:
    """Ramps the throttle up until the car moves, then holds a slow pace. Make a new one for each start."""

    def __init__(self) -> None:
        self._base = 0.0
        self._throttle = 0.0
        self._has_moved = False
        self._in_vain_s = 0.0
        self.failure = ""
        """Why it has given up, once it has."""

    def throttle(self, lengths_per_s: float, elapsed_s: float) -> float:
        if lengths_per_s > MOVING_LENGTHS_PER_S:
            self._has_moved, self._in_vain_s = True, 0.0
            shortfall = max(-2.0, 1 - lengths_per_s / PACE_LENGTHS_PER_S)
            # A car that is noticed late has too much power by then. It must lose that at once, or vision takes it for
            # one that somebody else drives.
            rate = 0.1 if shortfall > -RUSHING else 0.35
            self._base = min(max(self._base + rate * shortfall * elapsed_s, 0.0), HIGHEST_THROTTLE)
            self._throttle = min(max(self._base + 0.12 * min(shortfall, 0.0), 0.0), HIGHEST_THROTTLE)
        elif self._has_moved and math.isnan(lengths_per_s):
            self._in_vain_s += elapsed_s
            if self._in_vain_s > BLIND_S:
                self.failure = f"the car has been out of sight for {BLIND_S:.0f} s"
        else:
            self._throttle = self._base = min(self._base + RAMP_PER_S * elapsed_s, HIGHEST_THROTTLE)
            self._in_vain_s += elapsed_s * (self._has_moved or self._base == HIGHEST_THROTTLE)
            if self._in_vain_s > (BLIND_S - 0.3 if self._has_moved else GIVE_UP_S):
                self.failure = f"no car is seen moving at {self._base:.0%} throttle"
        return 0.0 if self.failure else self._throttle
