"""The tracker's accuracy on films of random rigs, in a hall with every nuisance."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from typing import Annotated

import cv2
import numpy as np
import typer

from neuroslot.cluster import workers
from neuroslot.errors import NeuroslotError
from neuroslot_cli.bench.viewing import Viewing, watch
from neuroslot_cli.bench.vision import decoded, encoded
from neuroslot_cli.tables import print_table
from neuroslot_simulator.film import Film, Script
from neuroslot_simulator.marshal import Wreck
from neuroslot_simulator.picture.look import HALL
from neuroslot_simulator.random_rigs import random_rig, random_track
from neuroslot_vision.tracker import Tracker

LANE_M = 5.0, 11.0
"""What fits under a 640-pixel camera."""
MAPPING_LAPS = 3.5
CRASH_EVERY_S = 7.0, 10.0
SLIDING_RAD = 0.15
PROMPT_S = 0.15
HEADER = "rig", "mapped, s", "position, 95 %", "speed, RMS", "slip, RMS", "sliding", "crashes", "slowest", "invented"


def command(
    rigs: Annotated[int, typer.Option(min=1, max=1000, help="How many films, each of another rig.")] = 20,
    first_rig: Annotated[int, typer.Option(min=0, help="The first rig's seed.")] = 7000,
    seconds: Annotated[float, typer.Option(min=10, max=3600, help="Of racing, after the slow laps.")] = 120,
    fps: Annotated[int, typer.Option(min=10, max=240, help="The camera's frames a second.")] = 30,
) -> None:
    """Compare what the tracker reports with the simulator's truth. It maps each lane by itself, in one pass."""
    seeds = range(first_rig, first_rig + rigs)
    with workers(None) as run:
        viewings = dict(zip(seeds, run(view, [(seed, seconds, fps) for seed in seeds]), strict=True))
    print_table([HEADER, *((seed, *_cells(viewing)) for seed, viewing in viewings.items() if viewing.seen)])
    if unmapped := [str(seed) for seed, viewing in viewings.items() if not viewing.seen]:
        raise NeuroslotError(f"the tracker never followed the car of rig {', '.join(unmapped)}")
    crashes = [crash for viewing in viewings.values() for crash in viewing.crashes]
    for name, in_view in (("in view", True), ("by a tunnel or under an arm", False)):
        if delays_s := np.sort([crash.reported_after_s for crash in crashes if crash.in_view is in_view]).tolist():
            prompt = sum(delay_s <= PROMPT_S for delay_s in delays_s)
            typer.echo(
                f"{len(delays_s)} crashes {name}: {prompt} reported within {_ms(PROMPT_S)},"
                f" the median after {_ms(delays_s[len(delays_s) // 2])}, the slowest {_ms(delays_s[-1])}."
            )


def random_film(seed: int, seconds: float, fps: int) -> Film:
    """The car creeps, races, and is thrown out of its slot in each way in turn."""
    rng = np.random.default_rng([seed, 1])
    rig = replace(random_rig(seed), track=random_track(rng, rng.uniform(*LANE_M)))
    racing_from_s = MAPPING_LAPS * rig.lane.length_m / Script().creep_m_s
    times_s = racing_from_s + np.cumsum(rng.uniform(*CRASH_EVERY_S, math.ceil(seconds / CRASH_EVERY_S[0])))
    crashes = tuple(zip(times_s[times_s < racing_from_s + seconds - 2].tolist(), itertools.cycle(Wreck)))
    look = replace(HALL, frames_per_s=fps, tilt_rad=rng.uniform(0, 0.5), roll_rad=rng.uniform(-0.2, 0.2))
    return Film(rig, racing_from_s + seconds, look, Script(creep_laps=MAPPING_LAPS - 0.5, crashes=crashes), seed)


def view(seed: int, seconds: float, fps: int) -> Viewing:
    cv2.setNumThreads(1)
    shots = (replace(shot, frame=decoded(encoded(shot.frame))) for shot in random_film(seed, seconds, fps))
    return watch(Tracker(), shots)


def _cells(viewing: Viewing) -> list[object]:
    delays_s = [crash.reported_after_s for crash in viewing.crashes if crash.in_view]
    return [
        f"{viewing.seen[0][0].time_s:.0f}",
        f"{np.percentile(viewing.position_errors(), 95):.2%}",
        viewing.rms_error("speed"),
        viewing.rms_error("slip_rad"),
        viewing.rms_error("slip_rad", lambda truth: abs(truth.slip_rad) > SLIDING_RAD),
        len(delays_s),
        _ms(max(delays_s)) if delays_s else None,
        len(viewing.invented_crashes_s()),
    ]


def _ms(time_s: float) -> str:
    return f"{time_s * 1e3:.0f} ms" if math.isfinite(time_s) else "never"
