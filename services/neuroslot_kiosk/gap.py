"""Where on the lap a visitor lost time to the champion."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import BaseModel

STRETCH_SECTORS = 3


class Gap(BaseModel):
    losses_s: list[float]
    """In each sector from the start line on; negative where the visitor was faster."""
    start: float
    """The stretch that decided it, in laps from the start line: most lost by a loser, most gained by a winner."""
    end: float
    """Above 1 if the stretch spans the line."""
    stretch_loss_s: float


def find_gap(splits_s: Sequence[float], champion_splits_s: Sequence[float]) -> Gap:
    losses_s = [ours - theirs for ours, theirs in zip(splits_s, champion_splits_s, strict=True)]
    sectors = len(losses_s)
    stretches_s = [sum((losses_s * 2)[first : first + STRETCH_SECTORS]) for first in range(sectors)]
    deciding_s = min(stretches_s) if sum(losses_s) < 0 else max(stretches_s)
    first = stretches_s.index(deciding_s)
    return Gap(
        losses_s=losses_s, start=first / sectors, end=(first + STRETCH_SECTORS) / sectors, stretch_loss_s=deciding_s
    )
