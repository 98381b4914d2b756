"""What the controller needs from the box that powers the track."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from neuroslot.errors import NeuroslotError


class BoxError(NeuroslotError):
    """The box is missing, silent, or unsafe. It is closed, so its own watchdog holds the power off."""


@dataclass(frozen=True, slots=True)
class BoxReading:
    hand_throttle: float | None
    """0..1, or None if none is plugged in."""
    supply_v: float
    errors: tuple[str, ...]
    """What is keeping the motor off now, in words."""


class Box(Protocol):
    """Used from one thread. Every method but `close` raises BoxError, after which `arm` may be tried again."""

    def arm(self) -> None:
        """Find the box, take it exclusively, and prove that its watchdog is on. Leaves power off; takes up to 5 s."""

    def drive(self, throttle: float) -> None:
        """Apply a throttle without waiting for an answer. Call it at least every 100 ms, at 0 too."""

    def read(self) -> BoxReading:
        """Takes 40 ms at most. Once nothing is wrong, it clears a latched safe start so that `drive` works again."""

    def close(self) -> None:
        """Cut power if the box can still be reached, and let go of it."""
