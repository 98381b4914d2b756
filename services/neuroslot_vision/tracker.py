"""Frames in, car states out. It does no I/O and reads no clock."""

from __future__ import annotations

import math
from dataclasses import replace

from neuroslot.lane import LaneMap
from neuroslot.records import FOLLOWED, CarState, Status
from neuroslot_vision.charting import chart
from neuroslot_vision.follower import RESTING
from neuroslot_vision.geometry import Image, project
from neuroslot_vision.jobs import Job
from neuroslot_vision.picture import Picture
from neuroslot_vision.race import Race
from neuroslot_vision.survey import Subject, Survey
from neuroslot_vision.trackmap import TrackMap

DARK = "the picture is dark"
FIRST_LOOK_S = 0.3
CLUE_S, NO_CLUE_S = 8.0, 60.0
"""A car that is nowhere to be seen may be in its slot after all, and only moving can show that. It is asked to creep
soon if it went missing by a tunnel or something unknown stands on the lane, and otherwise late."""
ASTRAY_S = 5.0
"""A still picture that is not recognised for this long shows another track."""
PLACED_S = 0.2
WAITING = {
    Status.OFF_TRACK: "the car to be put back on its lane",
    Status.LOST: "the car to be put on its lane, in view of the camera",
}


class Tracker:
    """Maps the lane from the car's first laps, then follows the car on it.

    It goes back to calibrating whenever only a moving car can tell it more: where the car is, or whether the track
    has been rebuilt. The track id stays unless the car then laps on a different lane.
    """

    def __init__(self, stored: bytes | None = None) -> None:
        """`stored` comes from `save`. Raises NeuroslotError if it cannot be read."""
        self.waiting_for = "a frame"
        """Completes "waiting for ..."; empty while the car is followed."""
        self.revision = 0
        """Rises whenever `save` has something new."""
        self._track = TrackMap.from_bytes(stored) if stored else None
        self._race = Race(self._track) if self._track else None
        self._survey: Survey | None = None
        self._job: Job[TrackMap] | None = None
        self._frames = 0
        self._surveying_since_s = self._placed_s = -math.inf
        self._surveying_from = 0.0

    @property
    def lane(self) -> LaneMap | None:
        """From straight above, in car lengths. It never changes while its track id stands."""
        return self._track.lane if self._track else None

    @property
    def lane_in_picture(self) -> LaneMap | None:
        """The same positions in the frame's pixels; a new object whenever they change."""
        return self._race.lane_in_picture if self._race else None

    @property
    def rival_in_picture(self) -> LaneMap | None:
        return self._race.rival_in_picture if self._race else None

    @property
    def start_line(self) -> float:
        return self._track.start_line if self._track else 0.0

    def move_start_line(self, position: float) -> None:
        if self._race:
            self._race.track = replace(self._race.track, start_line=position % 1.0)
            self._keep(self._race.track)

    def save(self) -> bytes:
        """Empty until the lane is mapped."""
        return self._track.to_bytes() if self._track else b""

    def update(self, frame_bgr: Image, time_s: float) -> CarState:
        """Neither keeps nor changes the frame. Times must rise, but need not be regular."""
        picture = Picture(frame_bgr)
        state = replace(self._blank(time_s), trouble=DARK) if picture.is_dark() else self._read(picture, time_s)
        self.waiting_for = self._explain(state)
        self._frames += 1
        return state

    def _read(self, picture: Picture, time_s: float) -> CarState:
        if not (race := self._race):
            return self._calibrate(picture, time_s, self._blank(time_s))
        state = race.update(picture, time_s, self._frames)
        self._keep(race.track)
        if state.trouble and race.stage.astray_s < ASTRAY_S:
            self._survey = self._job = None
            return state
        if self._needs_motion(race, time_s):
            return self._calibrate(picture, time_s, state)
        if self._survey and time_s - self._surveying_since_s > 2 and abs(race.follower.speed) < 0.5:
            self._placed_s = time_s  # It has appeared without moving, so a hand has put it there.
        self._survey = self._job = None
        if race.follower.noticed_s == -math.inf:
            return replace(state, status=Status.CALIBRATING)
        return replace(state, hand=True) if time_s - self._placed_s < PLACED_S else state

    def _needs_motion(self, race: Race, time_s: float) -> bool:
        car, stage, surveying = race.follower, race.stage, self._survey is not None
        if stage.astray_s >= ASTRAY_S:
            return True
        if stage.looks_rebuilt:
            # A car that is lapping proves its lane, whatever that looks like.
            self._surveying_from = min(self._surveying_from, car.unbroken)
            proven = car.unbroken > self._surveying_from + car.course.length
            return not proven and (surveying or abs(car.speed) < RESTING)
        if car.status in FOLLOWED:
            return False
        if surveying or car.noticed_s == -math.inf:
            return surveying or time_s - car.down_since_s > FIRST_LOOK_S
        by_tunnel = car.screened[car.course.between(car.distance - 4, car.distance + 4)].any()
        return time_s - car.noticed_s > (CLUE_S if by_tunnel or stage.changed.any() else NO_CLUE_S)

    def _calibrate(self, picture: Picture, time_s: float, state: CarState) -> CarState:
        survey = self._survey
        if survey is None or survey.opening.frame.shape[:2] != (picture.height, picture.width):
            survey = self._survey = Survey(picture, time_s, Subject.CREEPING)
            self._job, self._surveying_since_s = None, time_s
            self._surveying_from = self._race.follower.unbroken if self._race else 0.0
        loop = survey.update(picture, time_s, self._race.on_other_lane if self._race else None)
        if self._job is None and loop:
            race = self._race
            old = (race.track, race.stage.view) if race and not race.stage.shaken else (None, None)
            self._job = Job(chart(loop, survey, *old))
        elif self._job and self._job.advance():
            track, self._job = self._job.result, None
            if track:
                self._race, self._surveying_since_s = Race(track), time_s
                self._keep(track)
        state = replace(state, status=Status.CALIBRATING, trouble="", hand=state.hand or survey.hand)
        if state.lengths_per_s >= 0:
            return state
        seen = survey.leader if survey.lengths_per_s >= 0 else None
        pixel = project(picture.in_frame(), seen.last.centre) if seen else complex(math.nan, math.nan)
        return replace(state, lengths_per_s=survey.lengths_per_s, x_px=pixel.real, y_px=pixel.imag)

    def _blank(self, time_s: float) -> CarState:
        status, track_id = (Status.HIDDEN, self._track.track_id) if self._track else (Status.CALIBRATING, "")
        return CarState(time_s, status, track_id=track_id, start_line=self.start_line, frame=self._frames)

    def _keep(self, track: TrackMap) -> None:
        if track is not self._track:
            self._track = track
            self.revision += 1

    def _explain(self, state: CarState) -> str:
        if state.trouble:
            return f"a usable picture ({state.trouble})"
        if state.hand:
            return "the hand to leave the car"
        if state.status is not Status.CALIBRATING:
            return WAITING.get(state.status, "")
        if state.lengths_per_s > 1:
            return "the car to finish the slow laps that map its lane"
        return "the car to move, which shows where it is"
