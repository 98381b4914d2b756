"""The flags of `neuroslot train --from`."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from neuroslot.logs.stored import StoredSettings


class OfflineSettings(StoredSettings):
    iterations: int = Field(150, ge=1, le=10_000)
    """With --from: the NFQ iterations."""
    candidates: int = Field(10, ge=1, le=1000)
    """With --from: how many of the iterations' policies are saved and screened."""
    screen: Literal["env", "track"] | None = None
    """With --from: screen on --env (implied by giving that), or by trial laps on the running stack's track."""
