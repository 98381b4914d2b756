"""The paper's offline mode: iterate on a fixed set of transitions, then screen the policies that came of it."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from neuroslot.environment import Env
from neuroslot.errors import NeuroslotError
from neuroslot.evaluation import evaluate
from neuroslot.policies.file import PolicyFile
from neuroslot.records import Transitions
from neuroslot.registry_client import RegistryClient
from neuroslot.roster import Mode
from neuroslot.store import Scope
from neuroslot_learner.nfq.iteration import Iteration, iterations
from neuroslot_learner.nfq.network import QNetwork
from neuroslot_learner.nfq.patterns import make_patterns
from neuroslot_learner.nfq.settings import NfqSettings

POLL_S = 0.25
LONGEST_TRIAL_S = 600.0
"""Leaves time for someone to come and put the car back."""


class Screening(NamedTuple):
    lap_s: float | None
    """The mean of the trial's laps, or None if the policy crashed or stood still before it had driven them all."""
    detail: str


Screen = Callable[[PolicyFile], Screening]


def offline_iterations(
    transitions: Transitions, settings: NfqSettings, count: int, rng: np.random.Generator, threads: int = 1
) -> Iterator[Iteration]:
    patterns = make_patterns(transitions, settings)
    if not len(patterns):
        raise NeuroslotError("there is no step to learn from; drive some laps first")
    return itertools.islice(iterations(QNetwork.random(settings, rng), patterns, settings, rng, threads), count)


def screen_on_environment(env: Env, seed: int, policy: PolicyFile) -> Screening:
    """The policy's trial laps, from a standing start."""
    laps = policy.info.trial.laps
    result = evaluate(env, policy, laps, seed, most_failures=1)
    if len(result.lap_times_s) < laps:
        return Screening(None, "crashed" if result.crashes else "stood still")
    return Screening(result.mean_lap_s, f"{laps} clean laps")


def track_open_for_trials(registry: RegistryClient) -> str:
    """The present track's id. Raises NeuroslotError unless a candidate would get its trial laps there."""
    assignment = registry.assignment()
    obstacles = {
        "no track is mapped; start the run and let the car find its lane": not assignment.track_id,
        "the run is stopped; start it": not assignment.running,
        "the mode is not train; switch to it": assignment.mode is not Mode.TRAIN or assignment.show,
        "a policy is pinned; unpin it": assignment.roster.pinned is not None,
    }
    for obstacle, present in obstacles.items():
        if present:
            raise NeuroslotError(f"cannot screen on the track: {obstacle}")
    return assignment.track_id


def screen_on_track(registry: RegistryClient, policy: PolicyFile) -> Screening:
    """Enter the policy as a candidate and block until its verdict. If it beats the champion, it is promoted."""
    version = registry.upload(policy, Scope(policy.info.track_id))
    deadline_s = time.monotonic() + LONGEST_TRIAL_S
    record: dict[str, Any]
    while (record := registry.request("GET", f"/policies/{version}").json())["state"] == "candidate":
        track_open_for_trials(registry)
        if time.monotonic() > deadline_s:
            raise NeuroslotError(f"version {version} has had no verdict for {LONGEST_TRIAL_S:.0f} s; check the car")
        time.sleep(POLL_S)
    clean = record["laps"] >= policy.info.trial.laps and not record["crashes"] + record["stalls"]
    return Screening(record["mean_lap_s"] if clean else None, f"version {version}: {record['reason']}")


def candidate_iterations(count: int, candidates: int) -> list[int]:
    """Spread over the last two thirds of a run, before which costs have hardly travelled back from the crashes."""
    return sorted({round(number) for number in np.linspace(count, 1 + count // 3, candidates).tolist()})


def fastest(screenings: Mapping[int, Screening]) -> int | None:
    laps_s = {number: screening.lap_s for number, screening in screenings.items() if screening.lap_s}
    return min(laps_s, key=laps_s.__getitem__, default=None)
