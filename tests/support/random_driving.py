"""Transitions from the simulator, driven at random."""

import functools

import numpy as np

from neuroslot.driving import Driver, Seat
from neuroslot.environment import DEFAULT_ENV, EnvTrack, make_env
from support.fakes import FakePit


class _Whims:
    def throttle(self, history, explore):
        return float(explore.choice([0, 0.25, 0.5, 0.75, 1], p=[0.25, 0.33, 0.24, 0.11, 0.07]))


@functools.cache
def _driven(steps):
    pit = FakePit(Seat(1, _Whims(), np.random.default_rng(0)))
    track, driver = EnvTrack(make_env(DEFAULT_ENV), 0), Driver(pit)
    while len(pit.rows) < steps:
        track.step(driver)
    return pit.transitions[:steps]


def random_driving(steps):
    return _driven(steps).copy()
