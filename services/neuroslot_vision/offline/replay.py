"""Two passes over a film: the first maps the lane, and the second follows the car from the first frame on."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from neuroslot.errors import NeuroslotError
from neuroslot.lane import LaneMap
from neuroslot.laps import LapTimer
from neuroslot.records import DOWN, CarState, Rival, Status
from neuroslot_vision.charting import chart
from neuroslot_vision.follower import QUICKEST_RESCUE_S, RESTING
from neuroslot_vision.geometry import Image, project
from neuroslot_vision.jobs import Job
from neuroslot_vision.picture import Picture
from neuroslot_vision.race import Race
from neuroslot_vision.survey import Subject, Survey
from neuroslot_vision.trackmap import TrackMap
from neuroslot_vision.trail import Loop

Frames = Iterable[tuple[Image, float]]

LEAD_IN_S = np.linspace(-0.3, -0.03, 9)
"""The first frame is shown at these times too, so that the car has been found by the time the film begins."""
SPEED_SMOOTHING_S = 0.025


@dataclass(frozen=True)
class Replay:
    track: TrackMap
    states: list[CarState]
    lanes: list[tuple[LaneMap, LaneMap | None]]
    """For each frame, our lane and the other one in its pixels."""

    def lap_times_s(self, rival: bool = False) -> list[float]:
        timer, times_s = LapTimer(), []
        for state in self.states:
            car: CarState | Rival | None = state.rival if rival else state
            if state.hand and not rival:
                timer.void()
            elif car and (crossing := timer.update(state.time_s, car)) and crossing.splits_s:
                times_s.append(crossing.lap_time_s)
        return times_s

    @property
    def crashes(self) -> list[CarState]:
        """The first state of each."""
        return [
            now for before, now in itertools.pairwise(self.states) if now.status in DOWN and before.status not in DOWN
        ]


def map_film(frames: Frames, name: str, start_line_px: complex | None = None) -> TrackMap:
    """Reads only as far as it must. Raises NeuroslotError if no car moves, or none drives a lap."""
    survey = picture = track = None
    for frame, time_s in frames:
        picture = Picture(frame)
        if picture.is_dark():
            continue
        survey = survey or Survey(picture, time_s, Subject.FILMED)
        if track := _chart(survey.update(picture, time_s), survey):
            break
    if picture is None or survey is None:
        raise NeuroslotError(f"{name} is dark throughout; film the track with the lights on")
    if not (track := track or _chart(survey.best_loop(), survey)):
        if survey.saw_a_car:
            raise NeuroslotError(f"a car moves in {name} but drives no closed lap; film two whole laps or more")
        raise NeuroslotError(f"no moving car is seen in {name}; film the whole track from above with a fixed camera")
    if start_line_px is None:
        return track
    course = track.ours.course
    nearest = np.abs(project(picture.in_frame() @ track.view, course.points) - start_line_px).argmin()
    return replace(track, start_line=int(nearest) / len(course.points))


def follow_film(frames: Frames, track: TrackMap) -> Replay:
    race, states, lanes = Race(track, at_once=True), [], []
    for number, (frame, time_s) in enumerate(frames):
        picture = Picture(frame)
        for early_s in LEAD_IN_S.tolist() if number == 0 else ():
            race.update(picture, time_s + early_s)
        state = CarState(time_s, Status.LOST) if picture.is_dark() else race.update(picture, time_s)
        states.append(replace(state, frame=number))
        lanes.append((race.lane_in_picture, race.rival_in_picture))
    return Replay(race.track, list(_smoothed(list(_reconsidered(states)), lanes)), lanes)


def _chart(loop: Loop | None, survey: Survey) -> TrackMap | None:
    if loop is None:
        return None
    job = Job(chart(loop, survey))
    job.advance(to_the_end=True)
    return job.result


def _reconsidered(states: list[CarState]) -> Iterator[CarState]:
    """A car that drives on before anyone could have put it back has not crashed: the recording may have stuttered."""
    runs = [list(run) for _, run in itertools.groupby(states, lambda state: state.status in DOWN)]
    for run, following in itertools.zip_longest(runs, runs[1:]):
        brief = run[0].status in DOWN and run[0].frame > 0 and run[-1].time_s - run[0].time_s < QUICKEST_RESCUE_S
        drove_on = brief and following and following[0].lengths_per_s > RESTING
        yield from (replace(state, status=Status.HIDDEN) for state in run) if drove_on else run


def _smoothed(states: list[CarState], lanes: list[tuple[LaneMap, LaneMap | None]]) -> Iterator[CarState]:
    """A hidden car is placed between the sightings on either side, and speeds lose their lag."""

    def followed(state: CarState) -> bool:
        return state.status is Status.ON_TRACK or (state.status is Status.HIDDEN and not state.hand)

    for _, group in itertools.groupby(states, followed):
        run = list(group)
        seen = [index for index, state in enumerate(run) if state.status is Status.ON_TRACK]
        if len(seen) < 3:
            yield from run
            continue
        times_s = np.array([state.time_s for state in run[: seen[-1] + 1]])
        laps = np.unwrap([state.position for state in run], period=1.0)
        laps = np.interp(times_s, times_s[seen], laps[seen])
        frames_per_s = (len(times_s) - 1) / (times_s[-1] - times_s[0])
        speeds = gaussian_filter1d(np.gradient(laps, times_s), SPEED_SMOOTHING_S * frames_per_s, mode="nearest")
        for state, position, speed in zip(run, (laps % 1).tolist(), speeds.tolist(), strict=False):
            pixel = lanes[state.frame][0].point(position) if state.status is Status.HIDDEN else (state.x_px, state.y_px)
            yield replace(state, position=position, speed=speed, x_px=float(pixel[0]), y_px=float(pixel[1]))
        yield from run[len(times_s) :]
