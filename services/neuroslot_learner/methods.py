"""The learning methods, by name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from neuroslot_learner.dyna.settings import DynaSettings
from neuroslot_learner.nfq.settings import NfqSettings

if TYPE_CHECKING:
    from neuroslot.lane import LaneMap
    from neuroslot.learning import Method


class MethodSettings(DynaSettings, NfqSettings):
    method: Literal["dyna-nfq", "nfq"] = "dyna-nfq"
    """How to learn. `nfq` is the paper's method, which crashes over a hundred times."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds everything that is random."""


def build_method(settings: MethodSettings, lane: LaneMap) -> Method:
    import numpy as np

    rng = np.random.default_rng(settings.seed)
    if settings.method == "nfq":
        from neuroslot_learner.nfq.method import AlternatingNfq

        return AlternatingNfq(lane, settings, rng)
    from neuroslot_learner.dyna.method import DynaNfq

    return DynaNfq(lane, settings, rng)
