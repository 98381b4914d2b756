"""All that the kiosk may know of the registry, and do to it. Nothing here promotes, pins, starts or sets a mode."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from neuroslot.records import Lap, Outcome
from neuroslot.roster import Mode


@dataclass(frozen=True)
class Scene:
    running: bool = False
    mode: Mode = Mode.TRAIN
    """As the operator set it, also during a show."""
    track_id: str = ""
    champion: int | None = None
    """Who drives for the machine: the pinned version, else the champion. Never a show's."""
    champion_lap: Lap | None = None
    """That version's fastest lap on this track, with its splits."""
    pinned: bool = False
    """Then no other policy may drive, so there is neither practice nor a show."""


class Venue(Protocol):
    """Called from worker threads. `scene` and `outcomes` are asked ten times a second, so they must be cheap.

    A visitor's turn, practice and a show end when the registry restarts, and when the mode stops being `kiosk`.
    """

    def scene(self) -> Scene: ...

    def outcomes(self, after_serial: int) -> list[Outcome]:
        """The latest laps (both lanes) and events with a higher serial, a show's included, oldest first."""

    def hand_over(self, visitor: bool) -> None:
        """Give the car to a visitor, or back to the machine."""

    def practise(self, learning: bool) -> None:
        """Let real candidates have their trials, as in `train`. Asked only on a track that had no champion."""

    def begin_show(self) -> None:
        """Start learning from nothing, with records, policies and a roster apart from the real ones."""

    def end_show(self) -> None:
        """Return to the real champion. Without a show under way it does nothing."""
