"""One run of each learner that `bench learning` compares, with the same driving time and every crash counted."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from neuroslot.environment import Env, EnvTrack, make_env
from neuroslot.evaluation import EVALUATION_SEED, Evaluation, evaluate
from neuroslot.learning import Method, News, Policies
from neuroslot.policies.constant import constant_policy
from neuroslot.training import Training
from neuroslot_learner.methods import MethodSettings, build_method
from neuroslot_simulator.env import SlotCarEnv
from neuroslot_simulator.limit import fastest_lap_s
from neuroslot_simulator.random_rigs import random_rig

MOST_FAILURES = 50
"""An evaluation ends here, and its crashes are scaled up to the laps that were asked for."""
SCREENING_LAPS = 50


class Terms(NamedTuple):
    minutes: tuple[float, ...]
    laps: int
    daring: float


class Score(NamedTuple):
    crashes_learning: int
    mean_lap_s: float
    """Infinite if the policy finished no lap."""
    crashes_after: float
    rounds_s: Sequence[float] = ()
    """The CPU time of each round since the score before."""

    @classmethod
    def of(cls, crashes_learning: int, timed: Evaluation, laps: int, rounds_s: Sequence[float] = ()) -> Score:
        failures = (timed.crashes + timed.stalls) * laps / max(len(timed.lap_times_s), 1)
        return cls(crashes_learning, timed.mean_lap_s or math.inf, failures, tuple(rounds_s))


@dataclass
class Result:
    scores: list[Score] = field(default_factory=list)
    """One for each of the terms' minutes."""
    laps: list[tuple[float, float]] = field(default_factory=list)
    """The seconds of driving at which each lap ended, and its time."""
    crashes_s: list[float] = field(default_factory=list)
    setting: str = ""


def run_on_env(env_id: str, name: str, seed: int, terms: Terms) -> Result:
    return replace(_run(name, partial(make_env, env_id), seed, terms), setting=f"seed {seed}")


def run_on_random_rig(name: str, seed: int, terms: Terms) -> Result:
    """Its laps are given as multiples of the rig's physical limit."""
    rig = random_rig(seed)
    result, limit_s = _run(name, partial(SlotCarEnv, rig=rig), seed, terms), fastest_lap_s(rig)
    traits = ["magnet" if rig.car.magnet else "slides", "brakes" if rig.car.brakes else "coasts"]
    traits += ["tunnel"] * bool(rig.lane.covered.any()) + ["drifts"] * bool(rig.motor_drift)
    setting = f"rig {seed} ({limit_s:.2f} s, {rig.delay_s * 1e3:.0f} ms, {', '.join(traits)})"
    scores = [score._replace(mean_lap_s=score.mean_lap_s / limit_s) for score in result.scores]
    return replace(result, scores=scores, setting=setting)


def _run(name: str, make: Callable[[], Env], seed: int, terms: Terms) -> Result:
    if name == "sac":
        from neuroslot_cli.bench.sac import run_sac

        return run_sac(make, seed, terms)
    return _run_constant(make, seed, terms) if name == "constant" else _run_method(name, make, seed, terms)


@dataclass
class _Timed:
    method: Method
    rounds_s: list[float]

    def learn(self, news: News, policies: Policies) -> dict[str, float] | None:
        began_s = time.process_time()
        if (losses := self.method.learn(news, policies)) is not None:
            self.rounds_s.append(time.process_time() - began_s)
        return losses


def _run_method(name: str, make: Callable[[], Env], seed: int, terms: Terms) -> Result:
    settings = MethodSettings.model_validate({"method": name, "seed": seed, "daring": terms.daring})
    result, rounds_s = Result(), list[float]()
    with closing(make()) as env, closing(make()) as fresh:
        training = Training(env, lambda lane: _Timed(build_method(settings, lane), rounds_s), seed)
        for minutes in terms.minutes:
            run = training.drive_until(minutes)
            timed = evaluate(fresh, run.best, terms.laps, EVALUATION_SEED + seed, MOST_FAILURES)
            result.scores.append(Score.of(len(run.crashes), timed, terms.laps, rounds_s))
            rounds_s.clear()
    result.laps = [(at_s, lap.time_s) for at_s, lap in training.run.laps]
    result.crashes_s = [at_s for at_s, _ in training.run.crashes]
    return result


def _run_constant(make: Callable[[], Env], seed: int, terms: Terms) -> Result:
    """The highest whole percent that does not crash. It is found by bisection, which is not held against it."""
    with closing(make()) as env:
        track_id = EnvTrack(env, seed).lane.track_id
        safe, unsafe = 0, 101
        while unsafe - safe > 1:
            percent = (safe + unsafe) // 2
            crashed = evaluate(env, constant_policy(percent / 100, track_id), SCREENING_LAPS, seed, 1).crashes
            safe, unsafe = (safe, percent) if crashed else (percent, unsafe)
        timed = evaluate(env, constant_policy(safe / 100, track_id), terms.laps, EVALUATION_SEED + seed, MOST_FAILURES)
    return Result([Score.of(0, timed, terms.laps)] * len(terms.minutes))
