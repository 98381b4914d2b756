"""`neuroslot train --from`: learn from a log or from what is stored, then screen the policies."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import typer

from neuroslot.environment import EnvTrack, make_env
from neuroslot.errors import NeuroslotError
from neuroslot.lane import LaneMap
from neuroslot.logs import Log, read_steps
from neuroslot.logs.stored import read_stored
from neuroslot.registry_client import RegistryClient
from neuroslot_cli.offline_settings import OfflineSettings
from neuroslot_cli.progress import progress_bar
from neuroslot_learner.methods import MethodSettings
from neuroslot_learner.nfq import offline
from neuroslot_learner.nfq.network import policy_file
from neuroslot_learner.nfq.offline_report import offline_report, summary

STORED = "redis"
UNKNOWN_TRACK = "unknown"


class _Ground(NamedTuple):
    """Where policies are screened, if anywhere."""

    screen: offline.Screen | None
    track_id: str
    lane: LaneMap | None = None


def train_offline(source: str, settings: MethodSettings, run: OfflineSettings, env_id: str | None, out: Path) -> None:
    """With `env_id`, policies are screened on that environment."""
    if settings.online_nps or (settings.method != "nfq" and "method" in settings.model_fields_set):
        raise NeuroslotError("--from takes --method nfq without --online-nps, since the others need a car to drive")
    log = _read(source, run)
    with _screening_ground(run, env_id, settings.seed, log.track_id) as ground:
        out.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(settings.seed)
        fits = []
        with progress_bar("training", run.iterations) as show:
            for fit in offline.offline_iterations(log.transitions, settings, run.iterations, rng, joblib.cpu_count()):
                fits.append(fit)
                show(len(fits), f"error {fit.error:.2g}")

        learnt = f"on {len(log.transitions)} transitions, sampling {settings.sampling}"
        candidates = {
            number: policy_file(
                fits[number - 1].network, settings, ground.track_id, f"offline NFQ iteration {number} {learnt}"
            )
            for number in offline.candidate_iterations(run.iterations, run.candidates)
        }
        for number, policy in candidates.items():
            policy.save(out / "candidates" / f"iteration-{number:03}.safetensors")

        screenings: dict[int, offline.Screening] = {}
        try:
            if ground.screen:
                with progress_bar("screening", len(candidates)) as show:
                    for number, policy in candidates.items():
                        screenings[number] = ground.screen(policy)
                        show(len(screenings), screenings[number].detail)
        finally:  # Ctrl-C, or a run that is stopped, keeps what has been learnt and screened.
            best = offline.fastest(screenings) or len(fits)
            candidates[best].save(out / "policy.safetensors")
            offline_report(log.transitions, ground.lane, settings, fits, screenings).save(out / "report.html")
    typer.echo(f"{summary(log.transitions, len(fits), screenings)}\nWrote policy.safetensors and report.html to {out}")


def _read(source: str, settings: OfflineSettings) -> Log:
    if source == STORED:
        stored = read_stored(settings)
        return Log(stored.transitions, stored.track_id)
    if "://" in source:
        raise NeuroslotError(f"--from takes a file or the word {STORED}; name a server with --redis-url")
    log = read_steps(Path(source))
    if log.track_id and settings.track_id not in (None, log.track_id):
        raise NeuroslotError(f"{source} is from track {log.track_id}, not {settings.track_id}; leave out --track-id")
    return Log(log.transitions, log.track_id or settings.track_id or "")


@contextmanager
def _screening_ground(settings: OfflineSettings, env_id: str | None, seed: int, track_id: str) -> Iterator[_Ground]:
    """A log that names no track is taken to be from the one that it is screened on."""
    if settings.screen == "track":
        registry = RegistryClient(settings)
        present = offline.track_open_for_trials(registry)
        if track_id not in ("", present):
            raise NeuroslotError(f"the data is from track {track_id}, so it may not drive on track {present}")
        yield _Ground(partial(offline.screen_on_track, registry), present)
    elif env_id:
        with closing(make_env(env_id)) as env:
            lane = EnvTrack(env, seed).lane
            yield _Ground(partial(offline.screen_on_environment, env, seed), track_id or lane.track_id, lane)
    else:
        yield _Ground(None, track_id or UNKNOWN_TRACK)
