"""A rig: a track, the car on it, and how late and how noisily the car is seen."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from neuroslot_simulator.track import Lane, Track, load_track


@dataclass(frozen=True, slots=True)
class Car:
    """A car and the box that feeds it. Accelerations are in m/s²."""

    speed_per_throttle: float = 6.76
    """The steady speed gained by a whole unit of throttle, in m/s."""
    response_s: float = 0.42
    """The time constant with which the speed follows the throttle."""
    start_throttle: float = 0.06
    """Below this the car stays at rest."""
    brakes: bool = True
    """Whether a lower throttle brakes the motor. If not, the car coasts."""
    grip: float = 6.7
    softness_rad: float = 0.11
    """The slip at which the tyres give 71 % of their grip."""
    magnet: float = 0.0
    """Grip added while the magnet is over the rails. A slight slide takes it away."""
    tipping: float = 13.0
    """The sideways acceleration that lifts the guide out of the slot."""
    slip_limit_rad: float = 0.55
    """The slide at which the tail drops off the track. A border allows more."""


SLIDING_CAR = Car()
MAGNET_CAR = Car(5.6, 0.26, 0.11, grip=8.0, softness_rad=0.022, magnet=12.0, tipping=21.0, slip_limit_rad=0.4)


@dataclass(frozen=True, slots=True)
class Rig:
    track: Track
    car: Car = SLIDING_CAR
    delay_s: float = 0.09
    """From a change of throttle until its effect is seen."""
    sensor_noise: float = 1.0
    """Scales the noise of observations, which at 1 is 3 mm, 0.03 m/s and 0.02 rad."""
    grip_wander: float = 0.03
    """The standard deviation of the grip's slow random changes, as a share. The motor's is a quarter of it."""
    motor_drift: float = 0.0
    """The share of its power that the motor gains as it runs, or loses if negative."""
    grip_drift: float = 0.0
    drift_s: float = 300.0
    """The time constant of both drifts."""

    @property
    def lane(self) -> Lane:
        return self.track.lanes[0]

    def ideal(self) -> Rig:
        """The same track and car with no delay, noise or drift."""
        return replace(self, delay_s=0.0, sensor_noise=0.0, grip_wander=0.0, motor_drift=0.0, grip_drift=0.0)


def built_in_rig(track: str | Path = "club", magnet: bool = False) -> Rig:
    """One of the two stock cars on a built-in track or a track file."""
    return Rig(load_track(track), MAGNET_CAR if magnet else SLIDING_CAR)
