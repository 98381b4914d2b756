"""Scripted films, made in memory, with the truth about each frame."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from neuroslot.records import Floats
from neuroslot_simulator.marshal import Wreck
from neuroslot_simulator.picture.look import Image, Look
from neuroslot_simulator.picture.renderer import Renderer
from neuroslot_simulator.race import Entrant, Race, scripted_throttle
from neuroslot_simulator.rig import Rig


@dataclass(frozen=True, slots=True)
class Script:
    """What happens when. The car stands for `still_s`, creeps for `creep_laps`, and then races."""

    still_s: float = 0.5
    creep_laps: float = 2.2
    creep_m_s: float = 0.9
    paces: tuple[float, ...] = (0.8, 0.93, 0.87, 0.97)
    """For each racing lap in turn, the share of the bends' limit. Above 0.9 a sliding car slides."""
    crashes: tuple[tuple[float, Wreck], ...] = ()
    """When the car is thrown out of its slot, and how it ends up. One that the marshal still has is spared."""
    marshal_s: float = 1.5
    parked_s: tuple[float, float] = (0.0, 0.0)
    """The power is off from the first time to the second."""
    bumps_s: tuple[float, ...] = ()
    rival_from_s: float | None = None


@dataclass(frozen=True, slots=True)
class CarTruth:
    x_px: float
    """The guide pin."""
    y_px: float
    position: float
    speed: float
    """In laps/s."""
    slip_rad: float
    """In the picture's axes, from the heading that the car has there when it creeps."""
    on_track: bool
    hidden: bool
    """The middle of the car is in a tunnel, under a bridge, or under a spectator's arm."""
    hand: bool
    """The marshal's hand is over it."""


@dataclass(frozen=True, slots=True)
class Shot:
    frame: Image
    time_s: float
    car: CarTruth
    rival: CarTruth | None


class Film:
    """Iterate over it, once, for its shots. The same arguments give the same film."""

    def __init__(
        self, rig: Rig, seconds: float, look: Look | None = None, script: Script | None = None, seed: int = 0
    ) -> None:
        self.look, self.script, self._seconds = look or Look(), script or Script(), seconds
        self.race = Race(replace(rig, delay_s=0.0), seed, self.script.rival_from_s, self.script.marshal_s)
        self.renderer = Renderer(rig.track, self.look, seed)

    @property
    def lap_times_s(self) -> list[float]:
        """The true flying laps so far, timed where the car first stood."""
        return self.race.ours.car.lap_times_s

    def lane_px(self, count: int = 400) -> Floats:
        """Our lane in the picture as the camera now hangs, evenly spaced in true position."""
        return self.renderer.pixels(self.race.ours.car.lane.xy(count) @ [1, 1j])

    def __iter__(self) -> Iterator[Shot]:
        script, race, frame_s = self.script, self.race, 1 / self.look.frames_per_s
        laps = 0.0
        for before_s, time_s in itertools.pairwise(i * frame_s for i in range(-1, round(self._seconds / frame_s))):
            race.advance_to(time_s, self._throttle(time_s, laps))
            laps += race.ours.in_slot * race.ours.car.speed_m_s * frame_s / race.ours.car.lane.length_m
            for at_s, wreck in script.crashes:
                if before_s < at_s <= time_s and race.ours.in_slot and not race.ours.hand:
                    race.ours.crash(wreck)
            if any(before_s < at_s <= time_s for at_s in script.bumps_s):
                self.renderer.bump()
            frame = self.renderer.render(race.scene())
            yield Shot(frame, time_s, self._truth(race.ours), self._truth(race.rival) if race.rival else None)

    def _throttle(self, time_s: float, laps: float) -> float:
        script, ours = self.script, self.race.ours
        if time_s < script.still_s or script.parked_s[0] <= time_s < script.parked_s[1] or ours.hand:
            return 0.0
        if laps < script.creep_laps:
            return scripted_throttle(ours.car, 0.8, script.creep_m_s)
        return scripted_throttle(ours.car, script.paces[int(laps - script.creep_laps) % len(script.paces)])

    def _truth(self, entrant: Entrant) -> CarTruth:
        car, lane, time_s = entrant.car, entrant.car.lane, self.race.time_s
        distance_m = car.distance_m + entrant.in_slot * car.speed_m_s * (time_s - car.time_s)
        if entrant.in_slot:
            covered = lane.covered[lane.index(distance_m - 0.055)]
        else:
            covered = lane.covered[np.abs(lane.points - entrant.pose.middle).argmin()]
        x_px, y_px = self.renderer.pixels(entrant.pose.at).tolist()
        return CarTruth(
            x_px,
            y_px,
            position=distance_m / lane.length_m % 1.0,
            speed=entrant.in_slot * car.speed_m_s / lane.length_m,
            slip_rad=car.slip_rad,
            on_track=entrant.in_slot,
            hidden=bool(covered or self.renderer.under_an_arm(entrant.pose.middle, time_s)),
            hand=entrant.under_hand,
        )
