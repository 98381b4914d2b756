"""What the services tell each other. Positions are in laps, speeds in laps/s, and throttles run from 0 to 1."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

TICK_S = 1 / 15
"""The time between two decisions."""

CREEP = 0
"""The `driver` of a record made by the controller's own creep. Policy versions count from 1."""
HUMAN = -1
"""The `driver` of a record made by a person."""

TRACK_ID_PATTERN = r"^[A-Za-z0-9]{1,64}$"

Floats: TypeAlias = NDArray[np.float64]


class Status(StrEnum):
    CALIBRATING = "calibrating"
    """Vision needs the car to creep: to map the lane, or to find the car on a known one."""
    ON_TRACK = "on_track"
    HIDDEN = "hidden"
    """In a tunnel or under an arm; the position is predicted."""
    OFF_TRACK = "off_track"
    LOST = "lost"
    """Hidden until overdue. If it was being driven, it has crashed."""


FOLLOWED = Status.ON_TRACK, Status.HIDDEN
"""The car is in its slot, and its position is known."""
DOWN = Status.OFF_TRACK, Status.LOST
"""The car has crashed, if it was being driven."""


@dataclass(frozen=True, slots=True)
class Rival:
    """The car on the other lane. Its positions count from the point beside our lane's origin."""

    status: Status
    position: float
    start_line: float = 0.0
    x_px: float = math.nan
    y_px: float = math.nan


@dataclass(frozen=True, slots=True)
class CarState:
    """What one frame shows."""

    time_s: float
    """When the frame was taken, on vision's monotonic clock."""
    status: Status
    position: float = 0.0
    """From the lane map's origin, which stays put when the start line is moved."""
    speed: float = 0.0
    slip_rad: float = 0.0
    """The car's heading minus the lane's, in the lane map's x, y axes."""
    track_id: str = ""
    """Empty until the lane is mapped."""
    start_line: float = 0.0
    """The position at which laps are timed."""
    lengths_per_s: float = math.nan
    """Speed in car lengths, which needs no map; NaN while no car is seen."""
    hand: bool = False
    """A hand is over the car."""
    trouble: str = ""
    """Why the picture cannot be trusted, if it cannot. That stops the car, but is no crash."""
    frame: int = 0
    x_px: float = math.nan
    """The guide pin in the frame; NaN if unknown."""
    y_px: float = math.nan
    rival: Rival | None = None


TRANSITION = np.dtype(
    [
        ("episode", np.int64),  # an unbroken run: a crash, a stop or a gap ends it, a policy swap does not
        ("step", np.int32),  # counts from 0 in each episode
        ("driver", np.int32),  # a policy version, CREEP or HUMAN
        ("duration_s", np.float32),
        ("position", np.float32),
        ("speed", np.float32),
        ("slip_rad", np.float32),
        ("throttle", np.float32),  # chosen in that state
        ("next_position", np.float32),
        ("next_speed", np.float32),
        ("next_slip_rad", np.float32),
        ("hidden", np.bool_),  # either state was predicted, not seen
        ("crashed", np.bool_),  # the only terminal
    ]
)

Transitions: TypeAlias = NDArray[np.void]
"""Rows of `TRANSITION`, oldest first."""


@dataclass(frozen=True, slots=True)
class Lap:
    """A flying lap, line to line, by one driver."""

    serial: int
    """Rises with every lap and event, across restarts too."""
    driver: int
    time_s: float
    lane: int = 1
    splits_s: tuple[float, ...] = ()
    """The time spent in each of the equal sectors that follow the start line."""


class EventKind(StrEnum):
    CRASH = "crash"
    STALL = "stall"
    """The driver left the car standing for 2 s."""
    PUT_BACK = "put_back"
    FAULT = "fault"
    """Power was cut for a reason that is not the driver's doing."""
    SWAP = "swap"
    """`driver` took over."""


@dataclass(frozen=True, slots=True)
class Event:
    serial: int
    driver: int
    kind: EventKind
    position: float = 0.0
    detail: str = ""


Outcome: TypeAlias = Lap | Event


def laps_between(start: float, end: float) -> float:
    """The signed distance from one position to another, the short way round."""
    return (end - start + 0.5) % 1.0 - 0.5
