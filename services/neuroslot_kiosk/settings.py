"""The kiosk runs inside the registry's process, so these are flags of `neuroslot registry`."""

from __future__ import annotations

from pydantic import Field

from neuroslot.settings import StackSettings


class KioskSettings(StackSettings):
    kiosk_laps: int = Field(3, ge=1, le=10)
    """Timed laps in a visitor's turn."""
    kiosk_patience_s: float = Field(20.0, ge=1, le=600)
    """A turn ends when its car has not moved for this long."""
    kiosk_idle_s: float = Field(120.0, ge=1)
    """How long the champion races without a visitor before a "learn from nothing" show begins."""
    kiosk_show_s: float = Field(240.0, ge=0)
    """How long a show lasts; 0 for no shows."""
