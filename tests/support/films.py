"""The tracker in front of the simulator's camera: on a scripted film, or in the loop with the driver."""

from dataclasses import replace
from functools import cache

import numpy as np

from neuroslot.driving import Driver, Seat
from neuroslot.records import EventKind, Status
from neuroslot_simulator.film import Film, Script
from neuroslot_simulator.picture.look import HALL, Look
from neuroslot_simulator.picture.renderer import Renderer
from neuroslot_simulator.race import Race
from neuroslot_simulator.rig import built_in_rig
from neuroslot_vision.tracker import Tracker

PLAIN = Look(width_px=480, height_px=300, frames_per_s=30, tilt_rad=0.3, noise=2.0, exposure_s=0.004)
BUSY = replace(HALL, width_px=480, height_px=300, frames_per_s=30, switches_s=())


def film(seconds, look=PLAIN, track="oval", **script):
    """Unless told otherwise, the car races from the start."""
    return Film(built_in_rig(track), seconds, look, Script(**{"creep_laps": 0, **script}))


@cache
def stored_map(track="oval"):
    tracker = Tracker()
    for shot in film(40, track=track, creep_laps=9):
        if tracker.update(shot.frame, shot.time_s).track_id:
            return tracker.save()
    raise AssertionError(f"the {track} was never mapped")


class Table:
    """Camera, tracker, driver and car, with no policy: the car only ever creeps."""

    def __init__(self, stored=None, track="oval", look=PLAIN, rival_from_s=None):
        self.tracker, self.driver, self.events = Tracker(stored), Driver(self), []
        self.build(track, look, rival_from_s)
        self.time_s, self.throttle, self.state = 0.0, 0.0, None

    def build(self, track, look=PLAIN, rival_from_s=None):
        rig = replace(built_in_rig(track), delay_s=0.03)
        self.race, self.renderer = Race(rig, 0, rival_from_s), Renderer(rig.track, look)
        self._built_s = getattr(self, "time_s", 0.0)

    def run_until(self, condition, within_s):
        deadline_s = self.time_s + within_s
        while self.time_s < deadline_s:
            self.time_s += 1 / 30
            self.race.advance_to(self.time_s - self._built_s, self.throttle)
            self.state = self.tracker.update(self.renderer.render(self.race.scene()), self.time_s)
            self.throttle = self.driver.drive(self.state)
            if condition(self.state):
                return
        raise AssertionError(f"not within {within_s} s; {self.state}; waiting for {self.driver.waiting_for}")

    def miss_px(self):
        x, y = self.renderer.pixels(self.race.ours.pose.at)
        return np.hypot(self.state.x_px - x, self.state.y_px - y)

    @property
    def crashes(self):
        return sum(getattr(event, "kind", None) is EventKind.CRASH for event in self.events)

    def seat(self):
        return Seat()

    def record_transition(self, row):
        pass

    def record_outcome(self, outcome):
        self.events.append(outcome)


def driving(state):
    return state.status is Status.ON_TRACK and state.lengths_per_s > 2
