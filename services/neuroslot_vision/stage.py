"""The still parts of a mapped track: the light on it, the camera's view of it, and whether it is as it was mapped."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import minimum_filter1d

from neuroslot.lane import as_xy
from neuroslot_vision.background import Background, light_between
from neuroslot_vision.geometry import Homography, Image, Points, Pose, project
from neuroslot_vision.jobs import Job
from neuroslot_vision.picture import Picture, Spots
from neuroslot_vision.registration import Landmarks, register
from neuroslot_vision.scene import Scene
from neuroslot_vision.trackmap import TrackMap

STEADY_S = 0.2
RETRY_S = 0.5
FEWEST_LANDMARKS = 30
PATIENCE_S = 8.0
"""What stays for this long is scenery. Until then it may be a hand."""
BAND_PIXELS, BAND_EVERY_S = 14_000, 0.06
"""How much of the background is refreshed at a time, and how often."""
INSPECT_EVERY_S = 0.25
REBUILT_S = 4.0
REBUILT_LENGTHS = 4
SECTION = 8
"""Points of the lane to a section, which is a car length."""
OUTLINE = np.array([0.28 + 0.35j, 0.28 - 0.35j, -1 - 0.35j, -1 + 0.35j])


class Stage:
    def __init__(self, track: TrackMap, at_once: bool) -> None:
        """With `at_once`, a moved camera is dealt with in one frame, however long that takes."""
        self.background = Background(track.reference)
        self.view = track.view
        """From the floor to the picture, as the camera now stands."""
        self.shaken = False
        """The camera has moved, and its new view is not yet certain."""
        self.astray_s = 0.0
        """For how long a still, detailed picture has not been recognised."""
        self._at_once, self._time_s = at_once, 0.0
        self._landmarks: Landmarks | None = Landmarks(track.reference)
        self._job: Job[Homography] | None = None
        self._strange: tuple[Landmarks, float] | None = None
        self._registered = Picture(track.reference)
        self._moved_s = self._failed_s = self._inspected_s = self._learnt_s = -math.inf
        self._row, self._swept_s, self._sweep_s, self._rushed_rows = 0, 0.0, 0.0, 0
        self.out_of_date = False
        """The reference was taken before the camera last moved, or before the lane changed its looks."""
        course = track.ours.course
        count = len(course.points) // SECTION * SECTION
        self._ribbon: Points = course.points[:count, None] + 1j * course.tangents[:count, None] * np.linspace(
            -0.45, 0.45, 11
        )
        self._sections = np.minimum(np.arange(len(course.points)) // SECTION, count // SECTION - 1)
        self.refer_to(track)

    def refer_to(self, track: TrackMap) -> None:
        self._track, self.out_of_date = track, False
        mapped = Spots(project(track.view, self._ribbon)).within(track.reference).astype(np.float32)
        self._mapped_light = mapped[::SECTION].copy()
        self._mapped_profiles = self._profiles = _profiles(mapped)
        self._note_changes(np.zeros(len(self._profiles)))
        self._aim_spots()

    def _aim_spots(self) -> None:
        ribbon = project(self.view, self._ribbon)
        self._lane_spots, self._light_spots = Spots(ribbon), Spots(ribbon[::SECTION])

    @property
    def has_settled(self) -> bool:
        """The background has had time to take in every change to the lane."""
        return bool(((self._changed_s == 0) | (self._changed_s > PATIENCE_S + 2 * self._sweep_s)).all())

    def scene(self, picture: Picture, time_s: float) -> Scene:
        self._time_s = time_s
        self._watch_camera(picture)
        if self._landmarks is not None:
            self.background.light = light_between(
                self._light_spots.colours(picture), self._mapped_light, self.background.light
            )
        if not self.shaken and abs(time_s - self._inspected_s) >= INSPECT_EVERY_S:
            self._inspect(self._lane_spots.colours(picture), at_start=self._inspected_s == -math.inf)
            self._inspected_s = time_s
        return Scene(picture, self.background, self.view)

    def learn(self, picture: Picture, cars: Sequence[Pose]) -> None:
        """Refresh one band of the background, leaving out the cars."""
        if abs(self._time_s - self._learnt_s) < BAND_EVERY_S and self._rushed_rows <= 0:
            return
        self._learnt_s = self._time_s
        if self._row >= picture.height:
            self._row, self._sweep_s, self._swept_s = 0, min(abs(self._time_s - self._swept_s), 3.0), self._time_s
        height = max(BAND_PIXELS * (3 if self._rushed_rows > 0 else 1) // picture.width, 1)
        rows = range(self._row, min(self._row + height, picture.height))
        outlines = [as_xy(project(self.view, car.point + OUTLINE * np.exp(1j * car.heading))) for car in cars]
        patience_s = 0.0 if self._rushed_rows > 0 else PATIENCE_S
        self.background.learn_rows(picture, rows, self._sweep_s, patience_s, outlines)
        self._row, self._rushed_rows = rows.stop, self._rushed_rows - len(rows)

    def _watch_camera(self, picture: Picture) -> None:
        if (picture.height, picture.width) != self.background.image.shape[:2]:
            scale = picture.width / self.background.image.shape[1]
            self._turn_to(np.diag([scale, scale, 1]) @ self.view, picture)
            self._landmarks = self._job = self._strange = None
        if self._landmarks is not None and self._landmarks.have_changed(picture):
            self._landmarks = None
        if self._landmarks is None:
            self._moved_s = self._time_s
            self._find_view(picture)
        self.astray_s = self._time_s - self._strange[1] if self._strange else 0.0
        self.shaken = abs(self._time_s - self._moved_s) < (1e-9 if self._at_once else STEADY_S)

    def _find_view(self, picture: Picture) -> None:
        if self._job is None:
            if abs(self._time_s - self._failed_s) < RETRY_S:
                return
            self._registered = Picture(picture.whole.copy())
            guess = self.view @ np.linalg.inv(self._track.view)
            self._job = Job(register(self._track.reference, self._registered.frame, guess))
        if not self._job.advance(self._at_once):
            return
        found, self._job = self._job.result, None
        if found is None:
            self._failed_s = self._time_s
            # A covered lens or someone in front of it gives a picture that is blank or keeps changing.
            if not self._strange or self._strange[0].have_changed(picture):
                landmarks = Landmarks(picture.whole)
                self._strange = (landmarks, self._time_s) if len(landmarks) >= FEWEST_LANDMARKS else None
        else:
            self._strange = None
            self._turn_to(found @ self._track.view, self._registered)
            self._landmarks = Landmarks(self._registered.frame)
            self._rushed_rows, self.out_of_date = picture.height, True

    def _turn_to(self, view: Homography, picture: Picture) -> None:
        self.background.move(view @ np.linalg.inv(self.view), picture)
        self.view = view
        self._aim_spots()

    def _inspect(self, ribbon: Image, at_start: bool) -> None:
        """A person does not keep still for long, so a change counts only for as long as it stays the same."""
        profiles = _profiles(ribbon) / np.tile(self.background.light, ribbon.shape[1])
        changed, still = _unlike(profiles, self._mapped_profiles) > 0.3, _unlike(profiles, self._profiles) < 0.12
        self._note_changes(changed * (REBUILT_S if at_start else (self._changed_s + INSPECT_EVERY_S) * still))
        self._profiles = profiles

    def _note_changes(self, changed_s: NDArray[np.floating[Any]]) -> None:
        self._changed_s = changed_s
        self.changed: NDArray[np.bool_] = changed_s[self._sections] > 2 * INSPECT_EVERY_S
        """For each point of the lane, whether something that is not on the map has come to stay there."""
        lasting = changed_s >= REBUILT_S
        self.looks_rebuilt = bool(lasting.any() and minimum_filter1d(lasting, REBUILT_LENGTHS, mode="wrap").any())
        self.out_of_date |= bool(np.count_nonzero(lasting) > 1)


def _profiles(ribbon: Image) -> Image:
    """For each section of the lane, its colours from one side to the other."""
    return np.asarray(ribbon.reshape(len(ribbon) // SECTION, SECTION, -1).mean(axis=1, dtype=np.float32))


def _unlike(seen: Image, known: Image) -> Image:
    """The relative difference of each row, after allowing for a shadow."""
    shade = np.clip((seen * known).sum(axis=1) / ((known * known).sum(axis=1) + 1), 0.55, 1.5)[:, None]
    return np.asarray(np.linalg.norm(seen - shade * known, axis=1) / (np.linalg.norm(shade * known, axis=1) + 30))
