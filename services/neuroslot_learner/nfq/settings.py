"""The settings of `--method nfq`. The defaults are the paper's."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from neuroslot.cluster import ClusterSettings
from neuroslot.nps import SIGMA, WINDOW
from neuroslot.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]
Sampling = Literal["all", "random", "nps", "nps-neg"]
StateVariable = Literal["position", "speed", "on_track", "last_action", "slip", "position_sin", "position_cos"]


class TaskSettings(Settings):
    """What all of the paper's experiments have in common."""

    state: tuple[StateVariable, ...] = Field(("position", "speed", "on_track", "last_action"), min_length=1)
    """NFQ: the state. Also to be had: slip, position_sin, position_cos."""
    history: int = Field(1, ge=1, le=15)
    """NFQ: of how many ticks the state holds speed, slip and last action."""
    actions: tuple[Share, ...] = Field((0.0, 0.25, 0.5, 0.75, 1.0), min_length=2, max_length=32)
    """NFQ: the throttles to choose among, rising."""
    costs: tuple[Share, ...] | None = None
    """NFQ: the cost of each action. Left out, the paper's 0.06,0.03,0.01,0.003,0 are interpolated."""
    crash_cost: Share = 1.0
    """NFQ: the cost of a crash."""
    discount: float = Field(0.95, ge=0, lt=1)
    """NFQ: the discount of each step."""
    hidden: tuple[Annotated[int, Field(ge=1, le=256)], ...] = Field((10, 10), min_length=1, max_length=4)
    """NFQ: the sizes of the hidden layers."""
    epochs: int = Field(300, ge=1, le=100_000)
    """NFQ: the Rprop epochs of an iteration."""
    trial_laps: int = Field(2, ge=1, le=100)
    """NFQ: the clean flying laps that end an episode or a screening. More find a policy that crashes less."""
    nps_bins: int = Field(100, ge=2, le=10_000)
    """NFQ: the bins of the NPS histogram along the lap."""
    nps_sigma: float = Field(SIGMA, gt=0)
    """NFQ: the width of the Gaussian that a crash adds, in bins."""
    nps_window: int = Field(WINDOW, ge=0, le=10_000)
    """NFQ: how many bins before a crash that Gaussian reaches."""

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if list(self.actions) != sorted(set(self.actions)):
            raise ValueError("--actions must rise from one to the next, as in 0,0.25,0.5")
        if self.costs is not None and len(self.costs) != len(self.actions):
            raise ValueError(f"--costs has {len(self.costs)} values for {len(self.actions)} actions; give one for each")
        return self


class NfqSettings(TaskSettings):
    sampling: Sampling = "all"
    """NFQ: which transitions each iteration trains on."""
    samples: int = Field(5000, ge=10, le=10_000_000)
    """NFQ: how many patterns are drawn, unless the sampling is `all`."""
    crash_share: Share | None = None
    """NFQ: the share of crash patterns that `nps-neg` draws. Left out, it takes each crash once."""
    nps_by: Literal["crashes", "cost", "variance"] = "crashes"
    """NFQ: what makes a place neuralgic: crashes, or the size or variance of the expected cost."""
    nps_speed_bins: int = Field(1, ge=1, le=100)
    """NFQ: the bins of the NPS histogram across speed."""
    online_nps: bool = False
    """NFQ: the best policy so far drives to a neuralgic stretch, and a new network is tried only there."""

    @model_validator(mode="after")
    def _share_has_a_use(self) -> Self:
        if self.crash_share is not None and self.sampling != "nps-neg":
            raise ValueError("--crash-share applies to --sampling nps-neg; add that, or leave it out")
        return self


class ReproduceSettings(ClusterSettings, TaskSettings):
    seed: int = Field(0, ge=0, lt=2**32)
    """The same seed gives the same tables, whatever the number of jobs."""
    runs: int = Field(10, ge=2, le=1000)
    """Runs for each row of Table 2. The other experiments get a half or a third as many."""
    policies: int = Field(30, ge=1, le=1000)
    """Policies screened from each run."""
    iterations: int = Field(150, ge=1, le=10_000)
    """Iterations of an offline run, and episodes of an alternating one."""
    transitions: int = Field(30_000, ge=600, le=1_000_000)
    """The size of the offline data set. The sample sizes follow from it."""
    jobs: int | None = Field(None, ge=1)
    """Parallel processes. Left out, one for each core."""
