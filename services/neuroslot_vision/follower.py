"""Follows one car on its lane: through tunnels, off the track, and back on to it."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from neuroslot.records import Status
from neuroslot_vision import search
from neuroslot_vision.appearance import WHOLE, Sighting
from neuroslot_vision.course import Place
from neuroslot_vision.geometry import Pose
from neuroslot_vision.mapping import Lane
from neuroslot_vision.motion import Motion
from neuroslot_vision.scene import Scene
from neuroslot_vision.slot import SlotJudge

RESTING = 2.0
"""Below this many lengths/s, a car can be taken hold of. Over a faster one, an arm only hides it."""
HAND_LINGERS_S = 0.15
HAND_EXPECTED_S = 2.0
"""For this long after the car is found, less evidence will do for a hand."""
FRESH_S = 0.12
"""For this long after a sighting, the car is taken to lie as it did then."""
THROW = 0.75
"""How far from its path a car that leaves its slot is looked for: as far as the other lane."""
EMERGING = (0.0, 0.0), (-0.2, 0.0), (0.2, 0.0), (0.0, -0.35), (0.0, 0.35)
"""Offsets and slips at which a car may come back into view."""
CLEAR = 0.72
"""The share of a car that must show before it is judged to be out of its slot."""
GUESSED = 0.3
"""How far out the lane may be in a tunnel, or a car that has not yet moved may sit."""
QUICKEST_RESCUE_S = 0.8
CONFIRM_S = 0.12
VANISHED_S = 0.1
SLIDING_RAD = 0.35
SPUN_RAD, SPUN_SPEED = 0.58, 0.45
"""A car that slides so wide, and has just come down to this share of its speed, has spun. Wider, less loss will do."""
OVERDUE_S = 0.6
LONGEST_UNDER_ARM_S = 1.5
BENEFIT_OF_DOUBT_S = 15.0
"""After this long, a car that may be in its slot is tried: one that is not will simply not move."""
SEARCH_EVERY_S = 0.03


class Follower:
    """Distances are in car lengths along the lane, and keep rising from lap to lap while the car is followed."""

    def __init__(self, lane: Lane) -> None:
        self.lane, self.course = lane, lane.course
        self.status = Status.LOST
        self.pose: Pose | None = None
        """Of the guide pin, seen or predicted."""
        self.distance = self.speed = self.slip_rad = 0.0
        self.hand = False
        self.unbroken = 0.0
        """How far the car has been followed since it was last found."""
        self.noticed_s = -math.inf
        """When the car, or a hand where it was, was last seen."""
        self.down_since_s = math.inf
        """When it was last in its slot, or else first looked for."""
        self.screened: NDArray[np.bool_] = lane.course.covered
        """Where something is known to be in the way."""
        self.missed = np.zeros_like(lane.course.covered)
        """Where the car was hidden when it last went by."""
        self._doubts = GUESSED * maximum_filter1d(lane.course.covered, 7, mode="wrap").astype(float)
        """How far the slot may be from where the map has it."""
        self._following = False
        self._motion, self._judge = Motion(0.0, 0.0), SlotJudge()
        self._place = Place(0.0, 0.0, 0.0)
        self._last = self.course.pose(0.0)
        self._drift, self._left_at = 0j, 0.0
        self._candidate_s: float | None = None
        self._dead_at: complex | None = None
        self._hand_s = self._shaken_s = self._searched_s = self._obscured_s = self._missing_s = -math.inf
        self._exposure_s, self._sightings = 0.0, 0

    def update(self, scene: Scene, time_s: float, shaken: bool = False, other: Pose | None = None) -> None:
        """While the picture is `shaken`, nothing in it counts as a crash. The car at `other` is not this one."""
        self.down_since_s = min(self.down_since_s, time_s)
        if shaken:
            self._shaken_s = time_s
        if self._following:
            self._follow(scene, time_s, shaken, other)
        elif not shaken:
            self._recover(scene, time_s, other)
            self._missing_s = time_s
        held = self.noticed_s > -math.inf and not shaken and (abs(self.speed) < RESTING or not self._following)
        if held and scene.hand_near(self.pose or self._last, expected=time_s - self._missing_s < HAND_EXPECTED_S):
            self._hand_s = self.noticed_s = time_s
            self._dead_at = None
        self.hand = time_s - self._hand_s < HAND_LINGERS_S

    def _follow(self, scene: Scene, time_s: float, shaken: bool, other: Pose | None) -> None:
        expected = self._motion.expected(time_s)
        if found := self._look(scene, time_s - self._motion.time_s, expected, shaken):
            sighting, place = found[0], self.course.place(found[0].pose, found[1])
            plain = self._judge.plain(place)
            theirs = other and abs(other.point - sighting.pose.point) < (0.3 if abs(place.offset) < 0.35 else 0.6)
            if not theirs and (plain or (sighting.shown > CLEAR and not shaken)):
                self._on_sighting(scene, time_s, sighting, place, shaken)
                return
        self._on_absence(scene, time_s, expected)

    def _look(self, scene: Scene, unseen_s: float, expected: float, shaken: bool) -> tuple[Sighting, float] | None:
        """Where the car is expected, then along the lane, then beside it."""
        car, smear, fresh = self.lane.car, self._smear(self._exposure_s), unseen_s < FRESH_S
        _, offset, slip_rad = self._place
        if fresh and (sighting := scene.fit(car, self.course.pose(expected, offset, slip_rad), smear)).settled:
            return sighting, expected
        stretch = self._motion.distance - 0.4, expected + 0.7 + min(20 * unseen_s, abs(self.speed) + 3) * unseen_s
        stances = [(offset, slip_rad + turn) for turn in (0.0, -0.25, 0.25)] if fresh else EMERGING
        found = search.along_lane(scene, car, self.course, stretch, stances, smear)
        if found and found[0].shown > search.SEEN:
            return found
        thrown = Pose(self._last.point + self._drift * unseen_s, self._last.heading)
        beside = search.around(scene, car, thrown, THROW, smear) if fresh and not shaken else None
        return (beside, expected) if beside else None

    def _on_sighting(self, scene: Scene, time_s: float, sighting: Sighting, place: Place, shaken: bool) -> None:
        self.missed[self.course.between(self._motion.distance, place.distance)] = self.status is Status.HIDDEN
        self.unbroken += place.distance - self._motion.distance
        self._motion.observe(time_s, place.distance)
        self._note(time_s, sighting.pose, place)
        self.status, self.speed, self.down_since_s = Status.ON_TRACK, self._motion.speed, time_s
        if shaken:
            return
        doubt = max(float(self._doubts[self.course.index(place.distance)]), GUESSED * (self.unbroken < 1))
        beyond_rad = abs(place.slip_rad) - SPUN_RAD
        spun = beyond_rad > 0 and self._motion.speed_kept() < min(SPUN_SPEED + beyond_rad, 0.75)
        if self._judge.has_left(place, doubt + 0.4 * max(0.9 - sighting.shown, 0)) or spun:
            self._lose(Status.OFF_TRACK)
        elif self._motion.stopped_dead():
            self._lose(Status.OFF_TRACK)
            self._dead_at = sighting.pose.point
        else:
            self._gauge_exposure(scene, sighting)

    def _on_absence(self, scene: Scene, time_s: float, expected: float) -> None:
        motion, course = self._motion, self.course
        unseen_s = time_s - max(motion.time_s, self._shaken_s)
        self.status, self.distance, self.pose = Status.HIDDEN, expected, course.pose(expected)
        self.slip_rad = self._place.slip_rad * math.exp(-max(time_s - motion.time_s, 0) / 0.3)
        if self.hand:  # It may be taken anywhere now.
            self._lose(Status.HIDDEN)
        elif unseen_s > self._allowance_s(scene, time_s, expected):
            self._lose(Status.LOST)

    def _allowance_s(self, scene: Scene, time_s: float, expected: float) -> float:
        """How long the car may stay unseen: until it is overdue from behind whatever could be hiding it."""
        course, last = self.course, self._motion.distance
        spots = np.arange(last, expected + 1, 0.7)[-5:].tolist()
        if not all(scene.is_bare(self.lane.car, course.pose(spot)) for spot in spots):
            self._obscured_s = time_s
        allowance_s = LONGEST_UNDER_ARM_S if self._obscured_s > self._motion.time_s else VANISHED_S
        screened = self.screened[course.between(last - 1, last + course.length)]
        if (reached := np.flatnonzero(screened[: round((expected - last + 2) / course.step)])).size:
            way_out = (reached[-1] + np.argmin(screened[reached[-1] :])) * course.step
            return OVERDUE_S + 1.5 * float(way_out) / max(self.speed, 3.0)
        # A car that is lost from view in the middle of a slide, with no arm about, has flown off or turned over.
        sliding = abs(self._place.slip_rad) > SLIDING_RAD and time_s - self._motion.time_s < 2 * VANISHED_S
        return VANISHED_S / 2 if sliding and not scene.hand_near(self._last) else allowance_s

    def _lose(self, status: Status) -> None:
        self._following, self._candidate_s, self._dead_at = False, None, None
        self.status, self.unbroken, self.speed, self._left_at = status, 0.0, 0.0, self._place.distance
        if status is Status.LOST:
            self.pose, self.distance = None, self._place.distance

    def _recover(self, scene: Scene, time_s: float, other: Pose | None) -> None:
        car, course = self.lane.car, self.course
        if self.status is Status.OFF_TRACK:
            self._follow_wreck(scene, time_s)
        elif self.status is Status.HIDDEN and time_s - self._hand_s > OVERDUE_S:
            self._lose(Status.LOST)
        if abs(time_s - self._searched_s) < SEARCH_EVERY_S:
            return
        self._searched_s = time_s
        found = search.along_lane(scene, car, course, smear=self.lane.sharper_at_rest)
        place = course.place(found[0].pose, found[1]) if found and found[0].shown > search.SEEN else None
        lenient = time_s - self.down_since_s > BENEFIT_OF_DOUBT_S
        if not (found and place and self._judge.in_slot(place, lenient)):
            self._candidate_s = None
            return
        pose = found[0].pose
        dead = self._dead_at is not None and abs(pose.point - self._dead_at) < 0.3 and not lenient
        if dead or (other and abs(other.point - pose.point) < 0.3):
            return
        expected = self._motion.expected(time_s)
        place = place._replace(distance=expected + math.remainder(place.distance - expected, course.length))
        if self._candidate_s is None or abs(place.distance - expected) > 0.5 + 25 * abs(time_s - self._motion.time_s):
            self._candidate_s, self._motion = time_s, Motion(time_s, place.distance)
            return
        self._motion.observe(time_s, place.distance)
        sure = found[0].shown > WHOLE or self.noticed_s == -math.inf
        if time_s - self._candidate_s >= CONFIRM_S and (sure or not scene.hand_near(pose)):
            if self.status is Status.OFF_TRACK and time_s - self.down_since_s < QUICKEST_RESCUE_S:
                # That was no crash. The track may have been nudged, so the map is trusted less there from now on.
                stretch = course.between(self._left_at - 2, self._left_at + 2)
                self._doubts[stretch] = np.minimum(self._doubts[stretch] + GUESSED / 2, GUESSED)
            self._note(time_s, pose, place)
            self._following, self.status, self.speed = True, Status.ON_TRACK, self._motion.speed
            self.down_since_s = time_s

    def _follow_wreck(self, scene: Scene, time_s: float) -> None:
        unseen_s = time_s - self.noticed_s
        thrown = Pose(self._last.point + self._drift * min(unseen_s, FRESH_S), self._last.heading)
        self.pose = None
        if sighting := search.around(scene, self.lane.car, thrown, 0.25, self.lane.sharper_at_rest):
            place = self.course.place(sighting.pose, self._place.distance)
            self._note(time_s, sighting.pose, place)
        elif unseen_s > FRESH_S:
            self._drift = 0j

    def _note(self, time_s: float, pose: Pose, place: Place) -> None:
        elapsed_s = time_s - self.noticed_s
        self._drift = (pose.point - self._last.point) / max(elapsed_s, 0.008) if elapsed_s < FRESH_S else 0j
        self.pose, self.distance, self.slip_rad = pose, place.distance, place.slip_rad
        self._last, self._place, self.noticed_s = pose, place, time_s

    def _smear(self, exposure_s: float) -> float:
        if self.speed < self.lane.pace / 2:
            return self.lane.sharper_at_rest
        return exposure_s * math.sqrt(max(self.speed**2 - self.lane.pace**2, 0.0))

    def _gauge_exposure(self, scene: Scene, sighting: Sighting) -> None:
        """Now and then, see whether more or less motion blur would fit better."""
        every = 12 if sighting.shown > WHOLE else 2
        self._sightings += 1
        if self._sightings % every == 0 and self.speed > 1.3 * self.lane.pace:
            trial_s = max(self._exposure_s + (0.008 if self._sightings // every % 2 else -0.008), 0.0)
            if scene.fit(self.lane.car, sighting.pose, self._smear(trial_s)).misfit < sighting.misfit:
                self._exposure_s = min((self._exposure_s + trial_s) / 2, 0.04)
