"""The default method's one setting."""

from __future__ import annotations

from pydantic import Field

from neuroslot.settings import Settings


class DynaSettings(Settings):
    daring: float = Field(0.5, ge=0.0, le=1.0)
    """Trades pace against crash risk for dyna-nfq, from 0 (careful) to 1 (on the limit). 0.5 suits an exhibition."""
