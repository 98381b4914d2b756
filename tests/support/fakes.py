"""Working stand-ins for the library's boundaries."""

import numpy as np

from neuroslot.box import BoxError, BoxReading
from neuroslot.driving import Seat
from neuroslot.lane import LaneMap
from neuroslot.policies.constant import constant_policy
from neuroslot.policies.kinds import build_policy
from neuroslot.records import TRANSITION, Event, Lap

TRACK = "track1"


def circle(track_id=TRACK, points=100):
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    return LaneMap(track_id, np.column_stack([np.cos(angles), np.sin(angles)]))


def constant(throttle):
    return build_policy(constant_policy(throttle, TRACK))


def seat(version, throttle):
    return Seat(version, constant(throttle))


def row(step, episode=1, speed=0.2):
    return (episode, step, 1, 1 / 15, 0.5, speed, 0.0, 0.3, 0.51, speed, 0.0, False, False)


class FakePit:
    def __init__(self, wanted):
        self.wanted, self.rows, self.outcomes = wanted, [], []

    def seat(self):
        return self.wanted

    def record_transition(self, row):
        self.rows.append(row)

    def record_outcome(self, outcome):
        self.outcomes.append(outcome)

    @property
    def transitions(self):
        return np.array(self.rows, TRANSITION)

    @property
    def laps(self):
        return [outcome for outcome in self.outcomes if isinstance(outcome, Lap)]

    def events(self, kind):
        return [outcome for outcome in self.outcomes if isinstance(outcome, Event) and outcome.kind is kind]


class FakeBox:
    def __init__(self):
        self.plugged, self.throttle, self.hand_throttle, self.errors = True, 0.0, None, ()

    def arm(self):
        self.drive(0.0)

    def drive(self, throttle):
        if not self.plugged:
            raise BoxError("the box is unplugged")
        self.throttle = throttle

    def read(self):
        self.drive(self.throttle)
        return BoxReading(self.hand_throttle, 14.8, self.errors)

    def close(self):
        self.throttle = 0.0


class Shelf:
    """Takes a learner's candidates, and hands it the policies of an earlier run."""

    def __init__(self, earlier=None):
        self.policies, self.submitted = dict(earlier or {}), []

    def submit(self, policy):
        self.submitted.append(policy)
        self.policies[len(self.policies) + 1] = policy
        return len(self.policies)

    def fetch(self, version):
        return self.policies[version]
