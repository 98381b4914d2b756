"""The settings of a training run, besides its recipe."""

from __future__ import annotations

from typing import Any, Self

from pydantic import Field, model_validator

from neuroslot.cluster import ClusterSettings
from neuroslot.settings import RIG_NAME, Port, ServiceSettings

RIG = "carracing"

FIRST_SEED = 10_000
"""Of the tracks that a policy is scored on."""


class CarRacingSettings(ClusterSettings, ServiceSettings):
    minutes: float = Field(10.0, ge=0.05, le=10_080)
    """Wall clock for the whole command. With --resume, the time before the stop counts."""
    seed: int = Field(0, ge=0, lt=2**32)
    """For the weights, the tracks and the exploration."""
    actors: int = Field(1, ge=1, le=64)
    """Processes that drive. One keeps a learner on a CPU busy; a GPU takes more."""
    join: bool = False
    """Use the Redis and registry of a running stack, found by --data or by the URLs. Otherwise it starts its own."""
    rig: str = Field(RIG, pattern=RIG_NAME)
    """The name that the registry knows this run's policies by."""
    metrics_port: Port | None = None
    """Serve the learner's /metrics on this port."""

    @model_validator(mode="before")
    @classmethod
    def _do_not_default_to_the_stack_s_rig(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"rig": RIG} | given

    @model_validator(mode="after")
    def _a_cluster_needs_a_stack(self) -> Self:
        if self.ray_address and not self.join:
            raise ValueError("--ray-address needs --join, and a stack that the cluster's hosts can reach")
        return self
