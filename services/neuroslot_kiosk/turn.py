"""One visitor's turn, from the grid to the flag. It does no I/O and reads no clock."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import StrEnum

from neuroslot.records import DOWN, HUMAN, CarState, Lap, Outcome, Rival, Status, laps_between
from neuroslot_kiosk.car import LINE_WAIT_S, Drive
from neuroslot_kiosk.entries import Control
from neuroslot_kiosk.settings import KioskSettings

LIGHTS = 5
LIGHT_S = 0.7
RELEASED = 0.05
"""A throttle below this has been let go."""
MOVED_LAPS = 0.02
SLOWEST_PACE = 5
"""A turn has time for laps this many times as long as the champion's."""
SPARE_S = 30.0
LAP_REPORT_S = 1.0
"""How long a finished lap may take to be reported."""
STOPPING_S = 3.0


class Phase(StrEnum):
    GRID = "grid"
    LIGHTS = "lights"
    DRIVING = "driving"
    STOPPING = "stopping"
    """The machine gets the car back at rest, or it would be blamed for a crash that the visitor set up."""
    OVER = "over"


class Ending(StrEnum):
    FINISHED = "finished"
    OUT_OF_TIME = "out_of_time"
    ABANDONED = "abandoned"
    QUIT = "quit"
    DISCONNECTED = "disconnected"
    CLOSED = "closed"


class Turn:
    """On lane 1 the visitor drives the machine's car. On lane 2 they drive their own, head to head."""

    def __init__(
        self, name: str, lane: int, track_id: str, to_beat: Lap, settings: KioskSettings, now_s: float
    ) -> None:
        self.name, self.lane, self.track_id, self.to_beat = name, lane, track_id, to_beat
        self.laps_wanted, self._patience_s = settings.kiosk_laps, settings.kiosk_patience_s
        self.phase, self._phase_at_s = Phase.GRID, now_s
        self.ending: Ending | None = None
        self.control = Control.OTHER_LANE if lane == 2 else None
        self.laps: list[Lap] = []
        self.machine_laps: list[Lap] = []
        self.crashes = 0
        self.crashed = False
        self.must_release = False
        """After a crash, so that the car does not shoot out of the hand that puts it back."""
        self._taken = self._hand_was_released = False
        self._green_at_s = math.inf
        self._moved_at_s, self._moved_from = now_s, math.nan

    @property
    def holds_car(self) -> bool:
        """No policy may drive."""
        if self.lane == 2:
            return self._taken and self.phase in (Phase.GRID, Phase.LIGHTS)
        return self._taken and self.phase is not Phase.OVER

    @property
    def best(self) -> Lap | None:
        return min(self.laps, key=lambda lap: lap.time_s, default=None)

    def lights(self, now_s: float) -> int:
        return min(LIGHTS, int((now_s - self._phase_at_s) / LIGHT_S) + 1) if self.phase is Phase.LIGHTS else 0

    def time_left_s(self, now_s: float) -> float:
        return self._green_at_s + SPARE_S + (self.laps_wanted + 1) * SLOWEST_PACE * self.to_beat.time_s - now_s

    def patience_left_s(self, now_s: float) -> float:
        return self._moved_at_s + self._patience_s - now_s

    def end(self, ending: Ending, now_s: float) -> None:
        if self.ending is None:
            self.ending = ending
            self._enter(Phase.STOPPING, now_s)

    def throttle(self, wanted: float, control: Control, hand_throttle: float | None) -> float | None:
        """What the car gets for what the page wants; None to follow the hand throttle.

        The hand throttle counts once it has been seen at rest, and only until the page's own controls are used:
        one that was left open must not take over when the visitor lets go of a key.
        """
        if self.lane == 2:
            return 0.0
        hand = hand_throttle or 0.0
        self._hand_was_released |= hand_throttle is not None and hand < RELEASED
        if self.phase is not Phase.DRIVING or self.crashed:
            return 0.0
        if wanted >= RELEASED:
            self.control = control
        elif self.control is None and self._hand_was_released and hand >= RELEASED:
            self.control = Control.HAND_THROTTLE
        by_hand = self.control is Control.HAND_THROTTLE
        self.must_release &= (hand if by_hand else wanted) >= RELEASED
        return 0.0 if self.must_release else None if by_hand else wanted

    def advance(self, now_s: float, drive: Drive, outcomes: Sequence[Outcome]) -> None:
        self._watch(now_s, drive.state and (drive.state.rival if self.lane == 2 else drive.state))
        for lap in outcomes:
            if isinstance(lap, Lap) and lap.time_s <= now_s - self._green_at_s:
                self._count(lap)
        in_phase_s = now_s - self._phase_at_s
        if self.phase is Phase.GRID:
            self._taken |= drive.may_change_hands(in_phase_s)
            if self._taken and drive.at_rest and drive.driver == HUMAN and drive.state and not self.crashed:
                self._enter(Phase.LIGHTS, now_s)
            elif in_phase_s >= LINE_WAIT_S + self._patience_s:
                self.end(Ending.ABANDONED, now_s)
        elif self.phase is Phase.LIGHTS and in_phase_s >= (LIGHTS + 1) * LIGHT_S:
            self._green_at_s = self._moved_at_s = now_s
            self._enter(Phase.DRIVING, now_s)
        elif self.phase is Phase.DRIVING:
            if len(self.laps) == self.laps_wanted:
                self.end(Ending.FINISHED, now_s)
            elif self.patience_left_s(now_s) <= 0:
                self.end(Ending.ABANDONED, now_s)
            elif self.time_left_s(now_s) <= 0:
                self.end(Ending.OUT_OF_TIME, now_s)
        elif self.phase is Phase.STOPPING:
            rolling = self.holds_car and not drive.at_rest
            if in_phase_s >= (STOPPING_S if rolling else LAP_REPORT_S):
                self._enter(Phase.OVER, now_s)

    def _enter(self, phase: Phase, now_s: float) -> None:
        self.phase, self._phase_at_s = phase, now_s

    def _watch(self, now_s: float, car: CarState | Rival | None) -> None:
        if car is None:
            return
        crashed = car.status in DOWN
        if crashed != self.crashed:
            self.crashed, self._moved_at_s = crashed, now_s
            if crashed and self.phase is Phase.DRIVING:
                self.crashes += 1
                self.must_release = self.lane == 1
        if car.status is Status.ON_TRACK and not abs(laps_between(self._moved_from, car.position)) < MOVED_LAPS:
            self._moved_at_s, self._moved_from = now_s, car.position

    def _count(self, lap: Lap) -> None:
        if lap.lane == self.lane and lap.driver == HUMAN:
            self.laps = [*self.laps, lap][: self.laps_wanted]
        elif lap.lane == 1 and self.lane == 2:
            self.machine_laps = [*self.machine_laps, lap][: self.laps_wanted]
