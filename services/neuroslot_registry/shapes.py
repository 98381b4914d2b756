"""What the API takes and gives."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from neuroslot.assignment import Game
from neuroslot.records import EventKind
from neuroslot.records import Status as CarStatus
from neuroslot.roster import ChangeKind, Mode
from neuroslot.v1.controller_pb2 import GetDriveResponse
from neuroslot.v1.vision_pb2 import GetCameraResponse

LARGEST_ID = 2**53 - 1
"""JavaScript's largest whole number."""

DriverKind = Literal["policy", "human", "creep"]
RunChange = Literal["started", "stopped", "mode", "track", "restored"]


class Shape(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Problem(Shape):
    detail: str
    """One line that names the cause and the remedy."""


class SeenCar(Shape):
    """Made from a record of vision's, whose NaN is served as null."""

    model_config = ConfigDict(from_attributes=True)

    status: CarStatus
    position: float | None
    """In laps from the lane map's origin."""
    start_line: float
    x_px: float | None
    """The guide pin in the picture, if it is known."""
    y_px: float | None


class Car(SeenCar):
    time_s: float
    """On vision's monotonic clock."""
    frame: int
    speed: float | None
    """In laps/s."""
    lengths_per_s: float | None
    slip_rad: float | None
    track_id: str
    hand: bool
    """A hand is over the car."""
    trouble: str
    """Why the picture cannot be trusted, if it cannot."""
    rival: SeenCar | None
    """The car on the other lane."""


class Health(Shape):
    healthy: bool
    """It answers. A healthy service may still be waiting."""
    waiting_for: str = ""
    warnings: list[str] = []

    @classmethod
    def of(cls, reply: GetDriveResponse | GetCameraResponse) -> Health:
        return cls(healthy=True, waiting_for=reply.waiting_for, warnings=list(reply.warnings))


class Records(Shape):
    """Lap times on the current track."""

    best_s: float | None
    """The fastest lap of any policy."""
    champion_s: float | None
    """The mean of the champion's recent laps."""
    constant_s: float | None
    """The fastest lap at a constant throttle."""
    human_s: float | None


class RigSummary(Shape):
    name: str
    game: Game
    own: bool
    """It is the one that a request without `rig` means."""
    running: bool
    mode: Mode
    track_id: str
    champion_version: int | None
    laps: int


class Status(Shape):
    rig: str
    game: Game
    running: bool
    mode: Mode
    driving_version: int | None
    """As the controller reports it; null while stopped, creeping or driven by a person."""
    champion_version: int | None
    pinned_version: int | None
    candidate_versions: list[int]
    """The one on trial first."""
    laps: int
    """On lane 1, over all tracks."""
    crashes: int
    transitions: int
    """In Redis and in the archive."""
    transitions_archived: int
    transitions_lost: int
    """Recorded by the controller, but in neither."""
    track_id: str
    """Empty until a lane is mapped."""
    visitor: bool
    show: int
    """The number of the show under way, or 0."""
    countdown_s: float
    """Until an interrupted run moves the car again."""
    throttle: float
    hand_throttle: float | None
    frames_per_s: float
    car: Car | None
    records: Records
    services: dict[str, Health]


class Policy(Shape):
    version: int
    kind: str
    track_id: str
    origin: str
    created_at: datetime
    size_bytes: int
    state: Literal["candidate", "champion", "retired", "rejected", "rolled_back"]
    reason: str
    """Why it is in that state."""
    pinned: bool
    laps: int
    crashes: int
    stalls: int
    best_lap_s: float | None
    mean_lap_s: float | None


class StoredOutcome(Shape):
    id: int
    at: datetime
    """When the registry took it in."""
    track_id: str
    driver: DriverKind
    policy_version: int | None


class StoredLap(StoredOutcome):
    lane: int
    time_s: float
    splits_s: list[float]
    """The time in each of the equal sectors that follow the start line."""


class StoredEvent(StoredOutcome):
    kind: EventKind
    position: float
    detail: str


class HistoryEntry(Shape):
    id: int
    at: datetime
    track_id: str
    kind: ChangeKind | RunChange
    version: int | None
    reason: str


class Lane(Shape):
    track_id: str
    points: list[list[float]]
    """Pairs of x and y in the frame's pixels, evenly spaced in position from 0."""
    rival_points: list[list[float]]
    start_line: float
    width_px: int
    height_px: int


class Profile(Shape):
    """By position on the current track: item i covers i/100 to (i+1)/100 of the lap."""

    version: int | None
    throttle: list[float | None]
    """The version's mean over its latest laps; null where it has not driven lately."""
    speed: list[float | None]
    failure_density: list[float]
    """Neuralgic Pattern Selection's sampling density, from every crash on this track. It sums to 1."""
    crashes: int
    crash_positions: list[float]
    """The latest 200."""


class Sighting(Shape):
    """The text message of the live stream."""

    car: Car | None
    width_px: int = 0
    height_px: int = 0
    throttle: float
    driver: int
    waiting_for: str
    countdown_s: float


class ModeChoice(Shape):
    mode: Mode


class StartLine(Shape):
    position: float = Field(ge=0, lt=1, strict=True)


class LearnerReport(Shape):
    waiting_for: str = Field(max_length=1000)
    last_change: int = Field(ge=0, le=LARGEST_ID, strict=True)
    """The `last_change` of its previous briefing, or 0."""
