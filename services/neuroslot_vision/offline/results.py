"""The tables and pictures that `neuroslot track` writes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from neuroslot.files import write_atomically
from neuroslot.lane import LaneMap, as_xy
from neuroslot.records import CarState, Floats, Status
from neuroslot_vision.geometry import Image, project
from neuroslot_vision.offline.replay import Frames, Replay

Colour = Sequence[float]

WHITE, BLUE, RED = (255, 255, 255), (255, 170, 60), (60, 60, 255)
STATUS_COLOURS = {Status.ON_TRACK: (90, 230, 90), Status.HIDDEN: (40, 200, 255)}
SUBPIXEL_BITS = 4
TRACK_PICTURE_PX = 1280


def write_results(replay: Replay, folder: Path) -> None:
    _write_table(
        folder / "states.csv", "frame,time_s,x_px,y_px,position,speed,slip_rad,status", map(_row, replay.states)
    )
    for name, times_s in (("laps.csv", replay.lap_times_s()), ("rival_laps.csv", replay.lap_times_s(rival=True))):
        if name == "laps.csv" or replay.track.rival:
            _write_table(folder / name, "lap,time_s", (f"{lap},{time_s:.4f}" for lap, time_s in enumerate(times_s, 1)))
        else:
            (folder / name).unlink(missing_ok=True)
    write_atomically(folder / "track.png", cv2.imencode(".png", _track_picture(replay))[1].tobytes())


def annotated(frames: Frames, replay: Replay) -> Iterator[Image]:
    for (frame, _), state, (lane, rival_lane) in zip(frames, replay.states, replay.lanes, strict=False):
        size = max(frame.shape) / 640
        if rival_lane:
            _line(frame, rival_lane.xy, BLUE, size / 2, closed=True)
        _line(frame, lane.xy, WHITE, size / 2, closed=True)
        _start_line(frame, lane, state.start_line, size)
        for car, colour in ((state.rival, BLUE), (state, STATUS_COLOURS.get(state.status, RED))):
            if car and not math.isnan(car.x_px):
                cv2.circle(
                    frame, (round(car.x_px), round(car.y_px)), round(7 * size), colour, round(1.5 * size), cv2.LINE_AA
                )
        motion = f"  {state.speed:.2f} laps/s  slip {state.slip_rad:+.2f} rad" * (state.status in STATUS_COLOURS)
        _caption(frame, f"{state.time_s:.2f} s  {state.status.replace('_', ' ')}{motion}{'  hand' * state.hand}", size)
        yield frame


def _row(state: CarState) -> str:
    pixel = "," if math.isnan(state.x_px) else f"{state.x_px:.2f},{state.y_px:.2f}"
    position = round(state.position - state.start_line, 5) % 1
    motion = f"{position:.5f},{state.speed:.4f},{state.slip_rad:.4f}" if state.status in STATUS_COLOURS else ",,"
    return f"{state.frame},{state.time_s:.4f},{pixel},{motion},{state.status}"


def _write_table(path: Path, header: str, rows: Iterable[str]) -> None:
    write_atomically(path, "".join(f"{line}\n" for line in (header, *rows)).encode())


def _track_picture(replay: Replay) -> Image:
    """The empty track, with the lane coloured by the car's mean speed, and a cross where it crashed."""
    track, course = replay.track, replay.track.ours.course
    zoom = TRACK_PICTURE_PX / max(track.reference.shape)
    picture = cv2.resize(track.reference, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    view = np.array([[zoom, 0, (zoom - 1) / 2], [0, zoom, (zoom - 1) / 2], [0, 0, 1]]) @ track.view
    lane = LaneMap(track.track_id, as_xy(project(view, course.points)))
    if track.rival:
        _line(picture, as_xy(project(view, track.rival.course.points)), WHITE, 1, closed=True)
    speeds = _speeds_along(replay.states, len(lane.xy))
    levels = np.interp(speeds, (speeds.min(), speeds.max() + 1e-9), (30, 255)).astype(np.uint8)
    for index, colour in enumerate(cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS).reshape(-1, 3).tolist()):
        if not (course.covered[index] and index // 2 % 2):
            _line(picture, lane.xy[[index - 1, index]], colour, 5)
    _start_line(picture, lane, track.start_line, 2)
    tail, head = np.rint(lane.point([track.start_line, track.start_line + 0.03])).astype(int).tolist()
    cv2.arrowedLine(picture, tail, head, WHITE, 2, cv2.LINE_AA, tipLength=0.3)
    for state in replay.crashes:
        cv2.drawMarker(
            picture, np.rint(lane.point(state.position)).astype(int).tolist(), RED, cv2.MARKER_TILTED_CROSS, 18, 3
        )
    legend = f"{speeds.min():.2f} (blue) to {speeds.max():.2f} (yellow) laps/s; dashed where the car is hidden"
    _caption(picture, legend, 1.5)
    return picture


def _speeds_along(states: list[CarState], count: int) -> Floats:
    moving = [state for state in states if state.status in STATUS_COLOURS and state.speed > 0.02] or states[:1]
    positions, speeds = [state.position for state in moving], [state.speed for state in moving]
    along: Floats = np.interp(np.arange(count) / count, positions, speeds, period=1)
    return np.asarray(gaussian_filter1d(along, 4, mode="wrap"))


def _line(picture: Image, xy: Image, colour: Colour, width_px: float, closed: bool = False) -> None:
    points = np.rint(xy * 2**SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(picture, [points], closed, colour, max(round(width_px), 1), cv2.LINE_AA, SUBPIXEL_BITS)


def _start_line(picture: Image, lane: LaneMap, position: float, size: float) -> None:
    here, ahead = lane.point([position, position + 0.002])
    across = (ahead - here)[::-1] * (1, -1) * 10 * size / np.linalg.norm(ahead - here)
    _line(picture, np.array([here - across, here + across]), RED, 2 * size)


def _caption(picture: Image, text: str, size: float) -> None:
    picture[-round(20 * size) :] //= 3
    corner = round(6 * size), len(picture) - round(6 * size)
    cv2.putText(
        picture, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.45 * size, WHITE, max(round(size * 0.7), 1), cv2.LINE_AA
    )
