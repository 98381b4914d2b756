"""Runs the experiments. Each run is one job with a seed of its own, so the order of the jobs plays no part."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from neuroslot.cluster import workers
from neuroslot.environment import EnvTrack, make_env
from neuroslot.evaluation import Evaluation, evaluate
from neuroslot.lane import LaneMap
from neuroslot.policies.constant import constant_policy
from neuroslot.records import TICK_S, Floats, Transitions
from neuroslot.training import Run, Training
from neuroslot_learner.nfq.method import AlternatingNfq
from neuroslot_learner.nfq.network import policy_file
from neuroslot_learner.nfq.offline import offline_iterations, screen_on_environment
from neuroslot_learner.nfq.settings import NfqSettings, ReproduceSettings, Sampling, TaskSettings

T = TypeVar("T")

PAPER_THROTTLE = 0.25
EVALUATION_LAPS = 20
CRASH_SHARES = (0.005, 0.01, 0.02, 0.04, 0.08, 0.16)
SPEED_BINS = 20
LONGEST_EPISODE_MINUTES = 3.0
PAPER_MODE = "all"
ALTERNATING_MODES: dict[str, dict[str, Any]] = {
    PAPER_MODE: {},
    "nps": {"sampling": "nps"},
    "online NPS": {"online_nps": True},
}


class Design(NamedTuple):
    """How an offline run draws its patterns: those fields of NfqSettings."""

    sampling: Sampling
    samples: int
    crash_share: float | None = None
    nps_by: Literal["crashes", "cost", "variance"] = "crashes"
    nps_speed_bins: int = 1


@dataclass(frozen=True)
class Plan:
    """Which designs each table has. With 30,000 transitions the sample sizes are the paper's."""

    transitions: int

    @property
    def few(self) -> int:
        return self.transitions // 6

    @property
    def everything(self) -> Design:
        return Design("all", self.transitions)

    @property
    def table1(self) -> list[Design]:
        sizes = self.few, self.transitions // 2, self.transitions * 3 // 4, self.transitions
        return [Design(sampling, size) for sampling in ("random", "nps") for size in sizes]

    @property
    def table2(self) -> list[Design]:
        return [self.everything, *(Design(sampling, self.few) for sampling in ("random", "nps", "nps-neg"))]

    @property
    def crash_shares(self) -> list[Design]:
        return [Design("nps-neg", self.few, crash_share=share) for share in CRASH_SHARES]

    @property
    def variants(self) -> dict[str, Design]:
        plain = Design("nps", self.few)
        return {
            "crashes over position (the paper's)": plain,
            "crashes over position and speed": plain._replace(nps_speed_bins=SPEED_BINS),
            "size of expected cost": plain._replace(nps_by="cost"),
            "variance of expected cost": plain._replace(nps_by="variance"),
        }

    def run_as(self, design: Design) -> Design:
        """Drawing every pattern is the same by any sampling, so it is run once."""
        return self.everything if design.samples == self.transitions else design

    def runs(self, most: int) -> dict[Design, int]:
        """Table 1 is dear, and gets the fewest."""
        runs = dict.fromkeys(map(self.run_as, self.table1), max(2, most // 3))
        runs |= dict.fromkeys([*self.crash_shares, *self.variants.values()], max(2, most // 2))
        return runs | dict.fromkeys(self.table2, most)


class Alternating(NamedTuple):
    run: Run
    pocket: Evaluation | None
    """The champion's laps on a fresh seed, if there is a champion."""


@dataclass(frozen=True)
class Results:
    env_id: str
    settings: ReproduceSettings
    lane: LaneMap
    constants: dict[float, Evaluation]
    alternating: dict[str, list[Alternating]]
    data: Transitions
    plan: Plan
    screened: dict[Design, Floats]
    """Lap times, as runs × policies, NaN for a failure."""

    def laps_s(self, design: Design) -> Floats:
        return self.screened[self.plan.run_as(design)]


def reproduce(env_id: str, settings: ReproduceSettings, on_progress: Callable[[float, str], None]) -> Results:
    """Blocks for minutes. Progress runs from 0 to 1."""
    with closing(make_env(env_id)) as env:
        lane = EnvTrack(env, settings.seed).lane
    seeds = max(2, settings.runs // 2)
    plan = Plan(settings.transitions)
    modes = [(mode, number) for mode in ALTERNATING_MODES for number in range(seeds)]
    runs = plan.runs(settings.runs)
    offline = [(design, number) for design in sorted(runs, key=lambda d: -d.samples) for number in range(runs[design])]
    work = [plan.few * 2] * len(modes) + [design.samples for design, _ in offline]
    progress = iter(np.cumsum(work) / sum(work))

    with workers(settings.ray_address, settings.jobs) as run:

        def run_all(note: str, job: Callable[..., T], arguments: Sequence[tuple[Any, ...]]) -> list[T]:
            results = []
            for result in run(job, arguments):
                results.append(result)
                on_progress(next(progress), note)
            return results

        steps = math.ceil(settings.transitions / seeds)
        driven = run_all("alternating mode", partial(_alternate, env_id, settings, steps), modes)
        alternating = {mode: driven[place * seeds :][:seeds] for place, mode in enumerate(ALTERNATING_MODES)}
        data = np.concatenate([each.run.transitions for each in alternating[PAPER_MODE]])[: settings.transitions]
        laps_s = iter(run_all("offline mode", partial(_learn_and_screen, env_id, settings, data), offline))

    screened: dict[Design, list[Floats]] = {design: [] for design in runs}
    for design, _ in offline:
        screened[design].append(next(laps_s))
    stacked = {design: np.array(rows) for design, rows in screened.items()}
    return Results(env_id, settings, lane, _constants(env_id, settings.seed, lane), alternating, data, plan, stacked)


def _nfq_settings(settings: ReproduceSettings, **choices: Any) -> NfqSettings:
    """Built without reading the environment's variables, which would change what is being compared."""
    return NfqSettings.model_construct(**settings.model_dump(include=set(TaskSettings.model_fields)), **choices)


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def _constants(env_id: str, seed: int, lane: LaneMap) -> dict[float, Evaluation]:
    """The paper's constant throttle, and the fastest that does not fail, found in steps of 1 %."""
    with closing(make_env(env_id)) as env:

        def drive(throttle: float) -> Evaluation:
            return evaluate(env, constant_policy(throttle, lane.track_id), EVALUATION_LAPS, seed, most_failures=1)

        driven = {percent / 100: drive(percent / 100) for percent in range(10, 101)}
    safe = [throttle for throttle, result in driven.items() if len(result.lap_times_s) == EVALUATION_LAPS]
    fastest = min(safe, key=lambda throttle: sum(driven[throttle].lap_times_s), default=PAPER_THROTTLE)
    return {throttle: driven[throttle] for throttle in (PAPER_THROTTLE, fastest)}


def _alternate(env_id: str, settings: ReproduceSettings, fewest_steps: int, mode: str, number: int) -> Alternating:
    rng = np.random.default_rng([settings.seed, 0, number])
    nfq = _nfq_settings(settings, samples=Plan(settings.transitions).few, **ALTERNATING_MODES[mode])
    with closing(make_env(env_id)) as env:
        training = Training(env, lambda lane: AlternatingNfq(lane, nfq, rng), _seed(rng))
        run, minutes = training.run, 0.0
        limit_minutes = settings.iterations * LONGEST_EPISODE_MINUTES + 2 * fewest_steps * TICK_S / 60
        while (len(run.policies) <= settings.iterations or len(run.rows) < fewest_steps) and minutes < limit_minutes:
            minutes += 1 / 60
            training.drive_until(minutes)
        pocket = evaluate(env, run.best, EVALUATION_LAPS, _seed(rng)) if run.roster.champion else None
    return Alternating(run, pocket)


def _learn_and_screen(
    env_id: str, settings: ReproduceSettings, data: Transitions, design: Design, number: int
) -> Floats:
    """The lap times of policies picked at random from one run's iterations, as the paper picks them."""
    rng = np.random.default_rng([settings.seed, 1, number])
    nfq = _nfq_settings(settings, **design._asdict())
    picks = [(pick, _seed(rng)) for pick in rng.permutation(settings.iterations)[: settings.policies]]
    networks = [fit.network for fit in offline_iterations(data, nfq, max(picks)[0] + 1, rng)]
    with closing(make_env(env_id)) as env:
        trials = [screen_on_environment(env, seed, policy_file(networks[pick], nfq, "any", "")) for pick, seed in picks]
    return np.array([trial.lap_s for trial in trials], np.float64)
