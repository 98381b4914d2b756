"""Scores on the unmodified CarRacing-v3: its own reward, and nothing but its pictures for the policy."""

from __future__ import annotations

import io
import math
import statistics
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import gymnasium
import joblib
import numpy as np
from PIL import Image

from neuroslot.policies.carracing_network import CarRacingActor
from neuroslot.policies.file import PolicyFile
from neuroslot_carracing.dqn import prepare_process

STOCK_ENV = "CarRacing-v3"
FILM_EVERY, FILM_SIZE = 4, (360, 288)


class Episode(NamedTuple):
    seed: int
    score: float
    frames: int
    lapped: bool
    gif: bytes = b""


def drive(file: PolicyFile, seed: int, filmed: bool = False, watched: bool = False) -> Episode:
    """One episode. `watched` shows it in a window, in real time."""
    prepare_process(most_threads=1)
    policy, score, frames, over, film = CarRacingActor(file), 0.0, 0, False, []
    with closing(gymnasium.make(STOCK_ENV, render_mode="human" if watched else "rgb_array")) as env:
        observation, _ = env.reset(seed=seed)
        while not over:
            observation, reward, terminated, truncated, info = env.step(policy.act(observation))
            score, frames, over = score + float(reward), frames + 1, terminated or truncated
            if filmed and not watched and frames % FILM_EVERY == 1:
                film.append(Image.fromarray(np.asarray(env.render())).resize(FILM_SIZE))
    return Episode(seed, score, frames, bool(info.get("lap_finished")), _gif(film) if film else b"")


def _gif(film: list[Image.Image]) -> bytes:
    """In real time, with one small palette, which keeps it to about a megabyte."""
    palette = film[len(film) // 2].quantize(32, Image.Quantize.MAXCOVERAGE)
    first, *rest = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in film)
    first.save(content := io.BytesIO(), "gif", save_all=True, append_images=rest, duration=20 * FILM_EVERY, loop=0)
    return content.getvalue()


def drive_all(
    file: PolicyFile, seeds: Sequence[int], jobs: int | None = None, film_first: bool = False
) -> Iterator[Episode]:
    """An episode for each seed, in order, on so many processes, or else one for each core."""
    work = (joblib.delayed(drive)(file, seed, film_first and seed == seeds[0]) for seed in seeds)
    yield from joblib.Parallel(min(jobs or joblib.cpu_count(), len(seeds)), return_as="generator", max_nbytes=None)(
        work
    )


def figures(episodes: Sequence[Episode]) -> dict[str, float]:
    scores = [episode.score for episode in episodes]
    spread = statistics.stdev(scores) if len(scores) > 1 else 0.0
    return {
        "tracks": len(scores),
        "laps": sum(episode.lapped for episode in episodes),
        "mean": statistics.fmean(scores),
        "sd": spread,
        "standard_error": spread / math.sqrt(len(scores)),
        "worst": min(scores),
    }
