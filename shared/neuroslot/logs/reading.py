"""Turns a log's rows into transitions at 15 Hz."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neuroslot.driving import LONGEST_STEP_S
from neuroslot.laps import FASTEST_LAPS_PER_S, JITTER_LAPS
from neuroslot.logs.sheet import LogError, Sheet
from neuroslot.records import HUMAN, TICK_S, TRACK_ID_PATTERN, TRANSITION, Floats, Transitions

ROWS_FOR_A_RATE = 16
"""A run with fewer rows is taken to have the rate of the whole log."""


class Log(NamedTuple):
    transitions: Transitions
    track_id: str
    """Empty if the log does not say."""


def read_steps(path: Path) -> Log:
    """Raises LogError, naming row and column, on a log that is broken or ambiguous.

    No transition spans a change of episode, a gap in time, a jump in position or a put-back.
    """
    sheet = Sheet(path)
    flags = sheet.numbers("on_track")
    sheet.refuse((flags != 0) & (flags != 1), "on_track", "is neither 1 nor 0")
    on_track = flags == 1
    time_s = sheet.numbers("time_s")
    position = sheet.numbers("position", on_track)
    sheet.refuse(on_track & (abs(position - 0.5) > 0.51), "position", "is not from 0 to 1; give positions in laps")
    speed = sheet.numbers("speed", on_track)
    sheet.refuse(on_track & (abs(speed) > 5 * FASTEST_LAPS_PER_S), "speed", "is beyond any car; give speed in laps/s")
    slip_rad = sheet.numbers("slip", on_track) if sheet.has("slip") else np.zeros(len(sheet))
    sheet.refuse(on_track & (abs(slip_rad) > 2 * np.pi), "slip", "is more than a full turn; give slip in radians")

    follows = _follows(sheet, time_s, position, on_track)
    if not follows.any():
        raise LogError(f"{path} holds no step: that takes two rows of one episode, the first of them on the track")
    _check_speed_unit(sheet, speed, position, time_s, follows & on_track)
    throttle = _throttle(sheet, np.roll(follows, -1))
    before, after, run = _steps(time_s, follows, on_track)

    transitions = np.zeros(len(before), TRANSITION)
    transitions["episode"] = run
    transitions["step"] = np.arange(len(run)) - np.searchsorted(run, run)
    transitions["driver"] = _drivers(sheet)[before]
    transitions["duration_s"] = time_s[after] - time_s[before]
    transitions["throttle"] = throttle[before]
    transitions["crashed"] = ~on_track[after]
    for name, values in {"position": position % 1.0, "speed": speed, "slip_rad": slip_rad}.items():
        transitions[name] = values[before]
        # A car that has left the picture has no state.
        transitions[f"next_{name}"] = np.where(np.isnan(values[after]), values[before], values[after])
    return Log(transitions, _track_id(sheet))


def _follows(sheet: Sheet, time_s: Floats, position: Floats, on_track: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Marks each row that the car drove to from the row before."""
    episode = sheet.text("episode")
    sheet.refuse(episode.is_null().to_numpy(), "episode", "names no episode; fill it in")
    same_episode = episode.eq_missing(episode.shift()).to_numpy()
    elapsed_s = np.diff(time_s, prepend=time_s[:1])
    sheet.refuse(
        same_episode & (elapsed_s <= 0),
        "time_s",
        "is not later than the row before; keep each episode in order of time, with three decimals and no row twice",
    )
    driven = same_episode & np.roll(on_track, 1)
    if driven.any() and (usual_s := np.median(elapsed_s[driven])) > 1.3 * TICK_S:
        problem = f"is {usual_s:.3g} s after the row before, as is usual here; log 15 rows a second or more, in seconds"
        sheet.refuse(driven & (elapsed_s >= usual_s), "time_s", problem)
    jumped = on_track & (abs(_moved(position)) > FASTEST_LAPS_PER_S * elapsed_s + JITTER_LAPS)
    return np.asarray(driven & (elapsed_s <= LONGEST_STEP_S) & ~jumped)


def _moved(position: Floats) -> Floats:
    return (np.diff(position, prepend=position[:1]) + 0.5) % 1.0 - 0.5


def _check_speed_unit(sheet: Sheet, speed: Floats, position: Floats, time_s: Floats, driven: NDArray[np.bool_]) -> None:
    """A policy that learned from metres a second would drive, and badly, so speeds must match the positions."""
    covered = _moved(position)[driven].sum()
    claimed = (speed * np.diff(time_s, prepend=time_s[:1]))[driven].sum()
    if max(abs(covered), abs(claimed)) > 0.5 and not covered / 2 < claimed < covered * 2:
        problem = f"does not fit: the speeds add up to {claimed:.1f} laps and the positions to {covered:.1f}"
        sheet.refuse(driven & (speed != 0 if claimed else True), "speed", f"{problem}; give speed in laps/s")


def _throttle(sheet: Sheet, needed: NDArray[np.bool_]) -> Floats:
    """A column is in percent if its title says so, or most of the throttles in use are over 1."""
    throttle = sheet.numbers("throttle", needed)
    marked = sheet.text("throttle").str.ends_with("%").fill_null(False).to_numpy()
    bare = throttle[~marked & (throttle > 0)]
    if re.search("%|pct|percent", sheet.titles["throttle"].lower()) or 2 * (bare > 1).sum() > len(bare):
        throttle = np.where(marked, throttle, throttle / 100)
        sheet.refuse(throttle > 1, "throttle", "is over 100 %; give throttles from 0 to 1, or in percent")
    sheet.refuse(throttle > 1, "throttle", "is over 1, but most are not; give all from 0 to 1, or all in percent")
    sheet.refuse(throttle < 0, "throttle", "is negative; braking is 0")
    return throttle


def _steps(
    time_s: Floats, follows: NDArray[np.bool_], on_track: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """The rows at which each step begins and ends, and the number of its run."""
    usual_period_s = _period_s(np.diff(time_s)[follows[1:]])
    kept = np.ones(len(time_s), bool)
    bounds = np.append(np.flatnonzero(~follows), len(time_s))
    for start, end in np.column_stack([bounds[:-1], bounds[1:]])[np.diff(bounds) > 1]:
        elapsed_s = np.diff(time_s[start:end])
        if elapsed_s.mean() > 0.9 * TICK_S:
            continue
        period_s = _period_s(elapsed_s) if end - start >= ROWS_FOR_A_RATE else usual_period_s
        # Counting frames, not seconds, keeps rounded or jittery times from shifting the choice by a row.
        frames = np.cumsum(np.maximum(1, np.rint(elapsed_s / period_s)))
        frames_per_tick = TICK_S / period_s
        if abs(frames_per_tick / max(1, round(frames_per_tick)) - 1) < 0.1:
            frames_per_tick = round(frames_per_tick)
        kept[start + 1 : end] = np.diff(frames // frames_per_tick, prepend=0) > 0
    rows = np.flatnonzero(kept | ~on_track)
    is_step = follows[rows[1:]]
    before, after = rows[:-1][is_step], rows[1:][is_step]
    return before, after, np.cumsum(before != np.append(-1, after[:-1]))


def _period_s(elapsed_s: Floats) -> float:
    """The time between two rows where no frame was dropped."""
    return float(elapsed_s[elapsed_s < 1.75 * np.median(elapsed_s)].mean())


def _drivers(sheet: Sheet) -> Floats:
    """A driver that is not a policy's version is a person."""
    drivers = sheet.numbers("driver", False) if sheet.has("driver") else np.full(len(sheet), np.nan)
    return np.where(abs(drivers) < 2**31, drivers, HUMAN)


def _track_id(sheet: Sheet) -> str:
    if not sheet.has("track_id"):
        return ""
    tracks = sheet.text("track_id")
    first = str(tracks.drop_nulls()[0])
    named = tracks.str.contains(TRACK_ID_PATTERN).fill_null(True).to_numpy()
    sheet.refuse(
        ~named, "track_id", "is no track's id, which has only letters and digits; correct or delete the column"
    )
    sheet.refuse((tracks != first).fill_null(False).to_numpy(), "track_id", f"is not {first}; give each track its log")
    return first
