"""The tracker's time per frame beside OpenCV's MOG2 with blob finding, on the same rendered frames."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import cv2
import joblib
import numpy as np
import typer

from neuroslot.errors import NeuroslotError
from neuroslot.records import DOWN, Status
from neuroslot_cli.bench.stopwatch import timed
from neuroslot_cli.progress import progress_bar
from neuroslot_simulator.film import Film, Script, Shot
from neuroslot_simulator.marshal import Wreck
from neuroslot_simulator.picture.look import HALL
from neuroslot_simulator.rig import built_in_rig
from neuroslot_vision.geometry import SQUARE, Image
from neuroslot_vision.tracker import Tracker

SIZES = (640, 480), (1920, 1080)
MOG2_FROM_S, TIMED_FROM_S, CRASH_S, END_S = 11.0, 13.0, 21.0, 23.0
BATCH = 20
"""Each contender gets this many frames in a row, so that neither runs in the cache that the other has left."""
FOUND_SHARE = 0.05
"""Of the picture's width, about a car's length: an answer this close to the guide pin has found the car."""
COLUMNS = "{:<34}{:>9}{:>9}{:>9}{:>11}"


@dataclass
class Row:
    times_s: list[float] = field(default_factory=list)
    found: list[bool] = field(default_factory=list)

    def judge(self, answer: complex, shot: Shot) -> None:
        if not shot.car.hidden:
            self.found.append(abs(answer - complex(shot.car.x_px, shot.car.y_px)) < FOUND_SHARE * shot.frame.shape[1])

    def cells(self) -> list[str]:
        figures = np.mean(self.times_s), np.median(self.times_s), np.percentile(self.times_s, 99)
        return [*(f"{figure * 1e3:.2f}" for figure in figures), f"{np.mean(self.found):.1%}" if self.found else ""]


class Mog2:
    """The usual recipe: subtract the background, drop shadows and specks, and take the largest blob."""

    def __init__(self) -> None:
        self._subtractor = cv2.createBackgroundSubtractorMOG2()

    def find(self, frame: Image) -> complex:
        mask = cv2.threshold(self._subtractor.apply(frame), 200, 255, cv2.THRESH_BINARY)[1]
        mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, SQUARE)
        if not (blobs := cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]):
            return complex(math.nan)
        x, y, width, height = cv2.boundingRect(max(blobs, key=cv2.contourArea))
        return complex(x + width / 2, y + height / 2)


def command() -> None:
    """Time the tracker beside OpenCV's MOG2 with blob finding, on a rendered hall at 60 frames/s."""
    cores = joblib.cpu_count()
    for width, height in SIZES:
        rows = _measure(width, height, cores)
        typer.echo(COLUMNS.format(f"{width}x{height}, ms a frame", "mean", "median", "99 %", "car found"))
        for name, row in rows.items():
            typer.echo(COLUMNS.format(name, *row.cells()))
        ours = np.mean(rows["locked on"].times_s)
        peer = min(np.mean(row.times_s) for name, row in rows.items() if name.startswith("MOG2"))
        typer.echo(f"Locked on, on one thread, the tracker is {peer / ours:.1f} times as fast as the faster MOG2.\n")


def _measure(width: int, height: int, cores: int) -> dict[str, Row]:
    look = replace(HALL, width_px=width, height_px=height)
    script = Script(still_s=1.0, creep_laps=2.0, crashes=((CRASH_S, Wreck.FLUNG),), marshal_s=END_S)
    rows = {name: Row() for name in ("locked on", "locked on, with JPEG decoding", "searching for the car", "mapping")}
    peers = {f"MOG2, {count} thread{'s' * (count > 1)}": (Mog2(), count) for count in sorted({1, cores})}
    rows |= {name: Row() for name in peers}
    tracker, decoding_tracker = Tracker(), Tracker()
    with progress_bar(f"{width}x{height}", END_S) as show:
        for shots in _batches(Film(built_in_rig("oval"), END_S, look, script)):
            jpegs = [encoded(shot.frame) for shot in shots]
            shots = [replace(shot, frame=decoded(jpeg)) for shot, jpeg in zip(shots, jpegs, strict=True)]
            cv2.setNumThreads(1)
            _run_tracker(tracker, shots, rows)
            for shot, jpeg in zip(shots, jpegs, strict=True):
                frame, decoding_s = timed(partial(decoded, jpeg))
                _, taken_s = timed(partial(decoding_tracker.update, frame, shot.time_s))
                if TIMED_FROM_S <= shot.time_s < CRASH_S:
                    rows["locked on, with JPEG decoding"].times_s.append(decoding_s + taken_s)
            for name, (peer, threads) in peers.items():
                cv2.setNumThreads(threads)
                _run_peer(peer, shots, rows[name])
            show(shots[-1].time_s, "")
    if not all(row.times_s for row in rows.values()):
        raise NeuroslotError(f"the tracker did not follow the {width}x{height} film, so there is nothing to time")
    return rows


def _run_tracker(tracker: Tracker, shots: list[Shot], rows: dict[str, Row]) -> None:
    for shot in shots:
        state, taken_s = timed(partial(tracker.update, shot.frame, shot.time_s))
        if state.status is Status.CALIBRATING:
            rows["mapping"].times_s.append(taken_s)
        elif TIMED_FROM_S <= shot.time_s < CRASH_S:
            rows["locked on"].times_s.append(taken_s)
            rows["locked on"].judge(complex(state.x_px, state.y_px), shot)
        elif state.status in DOWN:
            rows["searching for the car"].times_s.append(taken_s)


def _run_peer(peer: Mog2, shots: list[Shot], row: Row) -> None:
    for shot in shots:
        if MOG2_FROM_S <= shot.time_s < CRASH_S:
            answer, taken_s = timed(partial(peer.find, shot.frame))
            if shot.time_s >= TIMED_FROM_S:
                row.times_s.append(taken_s)
                row.judge(answer, shot)


def _batches(film: Film) -> Iterator[list[Shot]]:
    shots = iter(film)
    while batch := list(itertools.islice(shots, BATCH)):
        yield batch


def encoded(frame: Image) -> Image:
    return np.asarray(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 80])[1])


def decoded(jpeg: Image) -> Image:
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
