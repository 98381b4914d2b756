"""Speed from positions: a Kalman filter on distance, speed and acceleration, in car lengths and seconds."""

from __future__ import annotations

from collections import deque

import numpy as np

JERK = 4000.0
"""Spectral density. A throttle can change the acceleration by some 15 lengths/s² from one decision to the next."""
POSITION_NOISE = 0.012
LONGEST_STEP_S = 0.15
"""The past says nothing about what the driver does after this long."""
ASTRAY, LATEST_STAMP_S = 0.2, 0.04
"""A filter that is further out than this, and than a late frame could explain, has lost the car and starts afresh."""
STOP_S = 0.06
STANDING = 1.0
ABRUPT = 4.5
"""No brake takes a car from this speed, averaged over `STOP_S`, to a stand at the end of that time."""


class Motion:
    def __init__(self, time_s: float, distance: float) -> None:
        self.time_s = time_s
        self._state = np.array([distance, 0.0, 0.0])
        self._covariance = np.diag([POSITION_NOISE**2, 100.0, 100.0])
        self._jitter_s2 = 0.002**2
        self._recent = deque([(time_s, distance)], maxlen=24)

    @property
    def distance(self) -> float:
        """As last measured."""
        return self._recent[-1][1]

    @property
    def speed(self) -> float:
        return float(self._state[1])

    def expected(self, time_s: float) -> float:
        return self.distance + max(self.speed, 0.0) * (time_s - self.time_s)

    def observe(self, time_s: float, distance: float) -> None:
        dt = max(time_s - self.time_s, 1e-4)
        mean_speed, surprise = (distance - self.distance) / dt, distance - self._state[0] - self.speed * dt
        if dt > LONGEST_STEP_S or abs(surprise) > ASTRAY + LATEST_STAMP_S * abs(mean_speed):
            self._covariance = np.diag([POSITION_NOISE**2, 4 + (mean_speed - self.speed) ** 2, 100.0])
            self._state = np.array([distance, mean_speed, 0.0])
        else:
            self._filter(dt, distance)
        self.time_s = time_s
        self._recent.append((time_s, distance))

    def _filter(self, dt: float, distance: float) -> None:
        step = np.array([[1, dt, dt**2 / 2], [0, 1, dt], [0, 0, 1]])
        noise = np.array([[dt**4 / 20, dt**3 / 8, dt**2 / 6], [dt**3 / 8, dt**2 / 3, dt / 2], [dt**2 / 6, dt / 2, 1]])
        state = step @ self._state
        covariance = step @ self._covariance @ step.T + JERK * dt * noise
        surprise, speed2 = distance - state[0], float(state[1]) ** 2
        # Frames that are stamped on arrival are a little early or late, which looks like a position error.
        variance = covariance[0, 0] + POSITION_NOISE**2 + speed2 * self._jitter_s2
        if speed2 > 4:
            self._jitter_s2 += 0.03 * (0.5 * min(surprise**2, 9 * variance) / speed2 - self._jitter_s2)
        gain = covariance[0] / max(variance, surprise**2 / 9)
        self._state = state + gain * surprise
        self._covariance = covariance - gain[:, None] * covariance[0]

    def speed_kept(self) -> float:
        """The share that is left of the racing speed that it had a moment ago. 1 if it had none, or was not seen."""
        times_s, distances = np.array(self._recent).T
        marks_s = times_s[-1] - np.array([3 * STOP_S, 2 * STOP_S, STOP_S, 0])
        if times_s[0] > marks_s[0] or np.diff(times_s[times_s > marks_s[0] - STOP_S]).max(initial=0) > STOP_S:
            return 1.0
        before, _, now = np.diff(np.interp(marks_s, times_s, distances)) / STOP_S
        return float(now / before) if before > ABRUPT else 1.0

    def stopped_dead(self) -> bool:
        """Whether the car stands, and was going too fast a moment ago for brakes to have done that."""
        now_s, here = self._recent[-1]
        since = len(self._recent) - 1
        while since > 0 and abs(here - self._recent[since - 1][1]) < STANDING * STOP_S * 0.6:
            since -= 1
        stood_s = self._recent[since][0]
        if len(self._recent) - since < 3 or now_s - stood_s < STOP_S or since < 2:
            return False
        # It stopped somewhere between two frames, so the speed is taken up to the last one in which it moved.
        moving_s, moving_at = self._recent[since - 1]
        earlier = [(time_s, at) for time_s, at in self._recent if time_s <= moving_s - STOP_S / 2]
        if not earlier or stood_s - moving_s > STOP_S or moving_s - earlier[-1][0] > 2 * STOP_S:
            return False
        lead_s = stood_s - (moving_s + earlier[-1][0]) / 2
        return (moving_at - earlier[-1][1]) / (moving_s - earlier[-1][0]) > ABRUPT * max(1.0, lead_s / 0.045)
