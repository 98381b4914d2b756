"""Whether a car that is seen is in its slot."""

from __future__ import annotations

import math

from neuroslot_vision.course import Place

OFFSET = 0.11
"""How far the guide pin may seem to be from its lane, in car lengths, in a clean picture."""
SLIP_RAD = 1.0
"""No car comes back from this."""
CONFIRM_S = 0.012
"""One odd frame is no crash."""


class SlotJudge:
    def __init__(self) -> None:
        self._scatter = 0.03
        self._strained_s: float | None = None

    def plain(self, place: Place) -> bool:
        """Nothing about this sighting suggests a crash."""
        return self._strain(place) < 0.8

    def in_slot(self, place: Place, lenient: bool) -> bool:
        """For a car that has been put back, or is looked for."""
        return abs(place.offset) < (0.3 if lenient else self._tolerance) and abs(place.slip_rad) < (
            0.6 if lenient else 0.4
        )

    def has_left(self, time_s: float, place: Place, bend: float, unsure: bool) -> bool:
        """Give it every sighting. `unsure` says that the lane here, or the car's seat in it, is only a guess."""
        strain = self._strain(place._replace(offset=place.offset / 4) if unsure else place)
        if strain < 1:
            self._strained_s = None
            if not unsure:
                self._scatter += 0.01 * (abs(place.offset) - self._scatter)
            return False
        if self._strained_s is None:
            self._strained_s = time_s
        return strain > 1.5 or time_s - self._strained_s > CONFIRM_S

    @property
    def _tolerance(self) -> float:
        return min(OFFSET + 3 * self._scatter, 0.3)

    def _strain(self, place: Place) -> float:
        return math.hypot(place.offset / self._tolerance, place.slip_rad / SLIP_RAD)
