"""Whether a car that is seen is in its slot."""

from __future__ import annotations

import math

from neuroslot_vision.course import Place

OFFSET = 0.06
"""How far the guide pin may seem to be from its lane, in car lengths, in a perfect picture."""
PIN_DOUBT = 0.1
"""How far the real pin may be from where it is taken to be, until slides have shown where it is."""
SLIP_RAD = 1.0
"""No car comes back from this."""
LEAVING = 0.6
"""One odd frame is no crash: the strain must have been at least this in the frame before."""


class SlotJudge:
    """A car in its slot swings about its guide pin, so any sideways move of the pin is a crash."""

    def __init__(self) -> None:
        self._scatter = 0.02
        self._swings, self._swung_offsets = 0.5, 0.0
        self._last_strain = 0.0

    def plain(self, place: Place) -> bool:
        """Nothing about this sighting suggests a crash."""
        return self._strain(place, 0.08) < 0.8

    def in_slot(self, place: Place, lenient: bool) -> bool:
        """For a car that is looked for, or has been put back."""
        offset, slip_rad = (0.3, 0.6) if lenient else (2 * OFFSET + 2 * self._scatter, 0.4)
        return abs(place.offset) < offset and abs(place.slip_rad) < slip_rad

    def has_left(self, place: Place, doubt: float) -> bool:
        """Give it every sighting, with how much less certain than usual its offset is."""
        strain = self._strain(place, doubt)
        before, self._last_strain = self._last_strain, strain
        if strain >= 1:
            return strain > 1.6 or before > LEAVING
        if doubt < 0.05 and strain < 0.85:
            swing = math.sin(place.slip_rad)
            self._scatter += 0.01 * (abs(self._sideways(place)) - self._scatter)
            self._swings += swing * swing
            self._swung_offsets += swing * place.offset
        return False

    def _sideways(self, place: Place) -> float:
        return place.offset - self._swung_offsets / self._swings * math.sin(place.slip_rad)

    def _strain(self, place: Place, doubt: float) -> float:
        pin_doubt = PIN_DOUBT * abs(math.sin(place.slip_rad)) / math.sqrt(0.5 + self._swings)
        tolerance = OFFSET + min(4 * self._scatter, 0.2) + pin_doubt + doubt
        return float(((self._sideways(place) / tolerance) ** 4 + (place.slip_rad / SLIP_RAD) ** 4) ** 0.25)
