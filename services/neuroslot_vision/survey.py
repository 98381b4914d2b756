"""Finds a car by its motion alone, and watches it until it has driven a lap."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from enum import Enum, auto

import cv2
import numpy as np

from neuroslot.creep import BLIND_S
from neuroslot_vision.background import Background, Difference
from neuroslot_vision.blobs import Blob, find_blobs
from neuroslot_vision.geometry import SQUARE, Image
from neuroslot_vision.picture import Picture
from neuroslot_vision.registration import Landmarks
from neuroslot_vision.trail import BLINK_S, PROVEN, Loop, Trail

SHORTEST_FRAME_S = 0.025
"""Frames that follow closer than this add work and nothing else."""
PATIENCE_S = 0.7
"""What stays for this long is scenery. A creeping car covers a spot for a third of that."""
SWAY_S = 0.4
MOMENT_S = 0.06
UPHEAVAL = 0.25
"""When this share of the picture changes at once, the background is taken afresh."""
OUTSET_S = 0.5
STRANGER_S = 20.0
"""Our car has no power before a survey begins, so one that covers its length at the outset is somebody else's. That
is mapped only if no other has started for this long."""
TRIAL_S = 5.0
"""Nor is a car ours that races on while the controller, told of its speed, is slowing ours, which then has this long
to start."""
STOPPED = 1.5
"""In lengths/s. A car that goes out of sight slower than this has stopped and become scenery."""
FORGET_S = 6.0


class Subject(Enum):
    CREEPING = auto()
    """The car that the controller drives."""
    FILMED = auto()
    """The first car that is seen to start."""
    ANY = auto()


class Survey:
    def __init__(self, picture: Picture, time_s: float, subject: Subject) -> None:
        self.background = Background(picture.whole)
        self.opening = Picture(picture.whole.copy())
        self.lengths_per_s = math.nan
        self.hand = False
        """Something large lies over the place where the car came to rest."""
        self.saw_a_car = False
        self.leader: Trail | None = None
        self._recent = deque([(time_s, self.opening.frame)], maxlen=2)
        self._shimmer: Image = np.zeros((picture.height, picture.width), np.uint8)
        self._landmarks = Landmarks(picture.whole)
        self._trails: list[Trail] = []
        self._subject = subject
        self._strangers: dict[Trail, float] = {}
        """Cars that seem not to be the subject, and when each will do for want of a better."""
        self._began_s = self._time_s = self._checked_s = self._steady_s = time_s

    def update(self, picture: Picture, time_s: float, known: Callable[[complex], bool] | None = None) -> Loop | None:
        """The car's lap, once it is good enough for a map. Whatever lies at a `known` point is ignored."""
        elapsed_s = time_s - self._time_s
        if 0 <= elapsed_s < SHORTEST_FRAME_S:
            return None
        self._time_s = time_s
        self._watch_camera(picture)
        differences = self._without_shimmer(self.background.compare(picture))
        differs = differences.mask
        if cv2.countNonZero(differs) > UPHEAVAL * differs.size:
            self.background.learn(picture.whole, differs, 0.0, 0.0)
            return None
        blobs, people = find_blobs(picture.whole, self._remember(picture, time_s), self.background, differences, time_s)
        self.background.learn(picture.whole, cv2.dilate(differs, SQUARE), min(abs(elapsed_s), 0.1), PATIENCE_S)
        self._link([blob for blob in blobs if not (known and known(blob.centre))])
        self._choose_leader()
        if not self.leader or not self.leader.proven:
            self.hand = False
            return None
        at, reach = self.leader.last.centre, self.leader.length
        near = people[
            max(int(at.imag - reach), 0) : int(at.imag + reach), max(int(at.real - reach), 0) : int(at.real + reach)
        ]
        stopped = self.leader.lengths_per_s < STOPPED or time_s - self.leader.last.time_s > BLIND_S
        self.hand = stopped and cv2.countNonZero(near) > 0.3 * reach**2
        if min(self.leader.last.time_s, self._steady_s) < time_s or abs(time_s - self._checked_s) < 0.3:
            return None
        self._checked_s = time_s
        loop = self.leader.loop()
        # A gap is either a tunnel or a passing arm, and only a second lap tells which.
        return loop if loop and loop.repeated > (0.88 if loop.has_gaps else 0.25) else None

    def _watch_camera(self, picture: Picture) -> None:
        """A lap that is seen partly from before a bump and partly from after it would make a lane with a step."""
        if not self._landmarks.have_moved(picture):
            self._steady_s = self._time_s
        elif self._time_s - self._steady_s > SWAY_S:
            self._landmarks, self.background = Landmarks(picture.whole), Background(picture.whole)
            self._shimmer[:] = 0
            for trail in self._trails:
                trail.forget_path()

    def _without_shimmer(self, differences: Difference) -> Difference:
        """Edges under a camera that sways, and screens, differ most of the time, so it takes more to count there.

        Two levels up and one down settle on what a pixel's difference exceeds a third of the time, and are too slow
        for a passing car to matter.
        """
        above: Image = cv2.compare(differences.distance, self._shimmer // 2, cv2.CMP_GT)
        self._shimmer = cv2.subtract(cv2.add(self._shimmer, above & 3), np.ones_like(above))
        return differences._replace(
            mask=differences.mask & cv2.compare(differences.distance, self._shimmer, cv2.CMP_GT)
        )

    def _remember(self, picture: Picture, time_s: float) -> Image:
        """The picture of a moment ago."""
        if abs(time_s - self._recent[-1][0]) >= MOMENT_S:
            self._recent.append((time_s, picture.whole.copy()))
        return self._recent[0][1]

    def best_loop(self) -> Loop | None:
        """Any whole lap that has been seen, for when no more frames will come."""
        trails = sorted(self._trails, key=lambda trail: (trail is not self.leader, -trail.lengthwise))
        return next((loop for trail in trails if trail.proven and (loop := trail.loop())), None)

    def _link(self, blobs: list[Blob]) -> None:
        def claim(trail: Trail) -> tuple[bool, bool, float]:
            return not trail.proven, self._time_s - trail.last.time_s > BLINK_S, -trail.lengthwise

        for trail in sorted(self._trails, key=claim):
            if best := min(filter(trail.may_be, blobs), key=trail.miss, default=None):
                trail.extend(best)
                blobs = [blob for blob in blobs if blob is not best]
        self._trails = [trail for trail in self._trails if self._worth_keeping(trail)]
        self._trails += [Trail(blob) for blob in blobs]

    @property
    def _longest(self) -> Trail:
        return max(self._trails, key=lambda trail: trail.lengthwise)

    def _worth_keeping(self, trail: Trail) -> bool:
        unseen_s = self._time_s - trail.last.time_s
        if trail.proven:
            return trail is self.leader or trail is self._longest or unseen_s < FORGET_S
        return unseen_s <= (BLIND_S if trail.promising else BLINK_S)

    def _choose_leader(self) -> None:
        def rank(trail: Trail) -> tuple[bool, bool, bool, float]:
            unseen_s = self._time_s - trail.last.time_s
            gone = unseen_s > (FORGET_S / 2 if trail.lengthwise > 2 * PROVEN else BLINK_S)
            return gone, trail in self._strangers, not trail.proven, trail.born_s

        moving = [trail for trail in self._trails if trail.proven or trail.setting_off]
        self._strangers = {trail: until_s for trail in self._trails if (until_s := self._suspect(trail)) is not None}
        self.saw_a_car |= any(trail.lengthwise > 2 * PROVEN for trail in moving)
        eligible = [trail for trail in moving if trail not in self._strangers]
        if not any(trail.lengthwise > 2 * PROVEN for trail in eligible):
            eligible += [trail for trail in moving if self._strangers.get(trail, math.inf) <= self._time_s]
        old = self.leader
        if (
            old
            and old not in self._strangers
            and old.lengthwise > 4 * PROVEN
            and self._time_s - old.last.time_s < STRANGER_S
        ):
            # If it has stopped or crashed, a car that was seen alongside it must not take its place.
            eligible = [trail for trail in eligible if not old.born_s < trail.born_s < old.last.time_s - 1]
        best = min(eligible, key=rank, default=None)
        if not best or best.proven or not (self.leader in moving and self.leader and self.leader.proven):
            self.leader = best
        if not best or best in self._strangers:
            self.lengths_per_s = math.nan if math.isnan(self.lengths_per_s) else 0.0
        elif self._time_s - best.last.time_s <= BLINK_S:
            self.lengths_per_s = best.lengths_per_s
        else:
            self.lengths_per_s = 0.0 if best.lengths_per_s < STOPPED else math.nan

    def _suspect(self, trail: Trail) -> float | None:
        if trail in self._strangers:
            return self._strangers[trail] if not trail.dawdles else None
        if self._subject is not Subject.ANY and self._time_s - self._began_s < OUTSET_S and trail.gone > 0.8:
            return self._began_s + STRANGER_S
        other_lane_taken = any(self._time_s - other.last.time_s < BLIND_S for other in self._strangers)
        if self._subject is Subject.CREEPING and not other_lane_taken and trail.races_on:
            return self._time_s + TRIAL_S
        return None
