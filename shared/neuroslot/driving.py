"""The driving loop: states in; a throttle, transitions, laps and events out. It does no I/O and reads no clock."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from neuroslot.brake_test import FAILURE, BrakeTest
from neuroslot.creep import MOVING_LENGTHS_PER_S, Creep
from neuroslot.history import History
from neuroslot.laps import LapTimer
from neuroslot.policies.kinds import Policy
from neuroslot.records import CREEP, DOWN, HUMAN, TICK_S, CarState, Event, EventKind, Lap, Outcome, Status

STANDING_LAPS_PER_S = 0.015
STALL_S = 2.0
STUCK_S = 1.5
AMPLE_THROTTLE = 0.4
"""Any car moves at this, so one that does not is stuck, or the picture is."""
LEAST_AMPLE_THROTTLE = 0.2
"""A throttle that has taken this car round a whole lap is ample too, unless it is so low that friction may hold it."""
HIDDEN_THROTTLE = 0.6
LONGEST_STEP_S = 2.5 * TICK_S
AFTERMATH_S = 0.5
"""A crash that shows this soon after an interruption is still the driver's."""


@dataclass(frozen=True)
class Seat:
    """Who drives."""

    version: int = CREEP
    policy: Policy | None = None
    explore: np.random.Generator | None = None
    urgent: bool = False
    """Take over at the next tick, not at the start line."""


class Pit(Protocol):
    """The driving loop's surroundings. No method may block."""

    def seat(self) -> Seat:
        """Who should drive, given every outcome recorded so far."""

    def record_transition(self, row: tuple[Any, ...]) -> None:
        """One row of `records.TRANSITION`."""

    def record_outcome(self, outcome: Outcome) -> None: ...


class Driver:
    """Give it every state, at any rate from 15 Hz up; it decides at 15 Hz."""

    def __init__(self, pit: Pit, first_serial: int = 1, ceiling: float = 1.0, settle_s: float = 0.0) -> None:
        """After a crash or a hand, the car must be seen clear on its lane for `settle_s` before it gets power."""
        self._pit, self._ceiling, self._settle_s = pit, ceiling, settle_s
        self.next_serial = first_serial
        self._timer, self._rival_timer = LapTimer(), LapTimer()
        self.seat = Seat()
        self.throttle = 0.0
        self.waiting_for = ""
        self.ticks = 0
        self._track_id = ""
        self._crashed = self._stuck = False
        self._car_is_ours = True
        """In doubt whenever the camera has had to search for it, until it has passed the brake test."""
        self._wrong_car = False
        self._ample, self._lap_peak = min(AMPLE_THROTTLE, ceiling), 0.0
        self._clear_at_s = self._driven_at_s = -math.inf
        self._end_episode()

    def _end_episode(self, keep_creeping: bool = False) -> None:
        self.throttle = 0.0
        self._last: CarState | None = None
        self._history = History()
        self._held: list[tuple[Any, ...]] = []
        self._due_s = -math.inf
        self._standing_s = self._pushed_s = 0.0
        self._whole_lap = False
        self._timer.void()
        self._brake_test = BrakeTest()
        if not keep_creeping:
            self._creep = Creep()

    def drive(self, state: CarState) -> float:
        """The throttle to apply from now on."""
        self.watch(state)
        if state.track_id != self._track_id:
            self._track_id = state.track_id
            self._end_episode(keep_creeping=True)
        if reason := self._hindrance(state):
            self._end_episode()
            self.waiting_for = reason
        else:
            self.waiting_for = ""
            self._time_lap(state)
            if state.time_s >= self._due_s - TICK_S / 8:
                self._tick(state)
        return self.throttle

    def watch(self, state: CarState) -> None:
        """Time the other lane. While the car is halted, call this in place of `drive`."""
        crossing = state.rival and self._rival_timer.update(state.time_s, state.rival)
        if crossing and crossing.splits_s:
            self._pit.record_outcome(Lap(self.take_serial(), HUMAN, crossing.lap_time_s, 2, crossing.splits_s))

    def halt(self, waiting_for: str, fault: str = "") -> None:
        """Cut power. That ends the episode and voids the lap, but is no crash."""
        if fault and self._last is not None:
            self._report(EventKind.FAULT, self._last.position, fault)
        self._end_episode()
        self.waiting_for = waiting_for

    def retry(self) -> None:
        """Try again with a car that did not move, or did not obey."""
        self._stuck = self._wrong_car = False

    def _hindrance(self, state: CarState) -> str:
        """What the car must wait for, if anything."""
        if trouble := state.trouble or _implausible(state):
            self.halt(trouble, fault=trouble)
            return f"a usable picture ({trouble})"
        if self._wrong_car:
            return f"the run to be started again, since {FAILURE}"
        if state.status in DOWN:
            self._on_crash(state)
        if state.status in DOWN or state.hand:
            self._clear_at_s, self._stuck = state.time_s + self._settle_s, False
            return "the hand to leave the car" if state.hand else "the car to be put back on its lane"
        self._stuck &= not state.lengths_per_s > MOVING_LENGTHS_PER_S
        if self._stuck:
            return "someone to check the car, its lane and the track's power, and then to start the run again"
        if state.time_s < self._clear_at_s <= state.time_s + self._settle_s:
            return "the car to settle"
        if self._crashed:
            self._crashed = False
            self._report(EventKind.PUT_BACK, state.position)
        return ""

    def _on_crash(self, state: CarState) -> None:
        last = self._last
        if self._crashed or (last is None and not 0 < state.time_s - self._driven_at_s < AFTERMATH_S):
            return
        self._crashed = True
        if last and last.status is not Status.CALIBRATING and state.time_s - last.time_s <= LONGEST_STEP_S:
            self._record_step(last, state, crashed=True)
            self._release_steps()
        self._report(EventKind.CRASH, state.position, "it never came back into view" * (state.status is Status.LOST))

    def _time_lap(self, state: CarState) -> None:
        if crossing := self._timer.update(state.time_s, state):
            if crossing.splits_s and self._whole_lap:
                lap = Lap(self.take_serial(), self.seat.version, crossing.lap_time_s, 1, crossing.splits_s)
                self._pit.record_outcome(lap)
                self._ample = min(self._ample, max(self._lap_peak, LEAST_AMPLE_THROTTLE))
            self._take_seat(self._wanted(), state)
            self._whole_lap, self._lap_peak = True, self.throttle

    def _tick(self, state: CarState) -> None:
        self.ticks += 1
        last, mapped = self._last, state.status is not Status.CALIBRATING
        if last and (state.time_s - last.time_s > LONGEST_STEP_S or mapped == (last.status is Status.CALIBRATING)):
            self._end_episode(keep_creeping=True)
            last = None
        on_time = state.time_s < self._due_s + TICK_S / 2
        self._due_s = (self._due_s if on_time else state.time_s) + TICK_S
        if last is None:
            self._episode = self.take_serial()
        elif mapped:
            self._record_step(last, state, crashed=False)
        self._last, self._driven_at_s = state, state.time_s

        self._car_is_ours = mapped and (self._car_is_ours or self._brake_test.passed)
        wanted = self._wanted()
        standing = abs(state.speed) < STANDING_LAPS_PER_S
        if last is None or standing or wanted.urgent or self.seat.version in (CREEP, HUMAN):
            self._take_seat(wanted, state)
        self._history.observe(state.position, state.speed, state.slip_rad)
        self.throttle = self._choose(state)
        self._history.apply(self.throttle)
        self._lap_peak = max(self._lap_peak, self.throttle)
        if self._brake_test.failed:
            self._wrong_car = True
            self.halt(FAILURE, fault=FAILURE)
        elif self._creep.failure:
            self._give_up(self._creep.failure)
        elif self.seat.policy is not None:
            self._watch_for_standstill(state, standing)
        elif not standing:
            self._release_steps()

    def _wanted(self) -> Seat:
        return self._pit.seat() if self._car_is_ours else Seat()

    def _choose(self, state: CarState) -> float:
        if not self._car_is_ours and self._brake_test.lifts(state):
            return 0.0
        if self.seat.policy is None:
            throttle = self._creep.throttle(state.lengths_per_s, TICK_S)
        else:
            throttle = self.seat.policy.throttle(self._history, self.seat.explore)
        highest = min(self._ceiling, HIDDEN_THROTTLE if state.status is Status.HIDDEN else 1.0)
        return min(throttle, highest) if throttle > 0.0 else 0.0

    def _watch_for_standstill(self, state: CarState, standing: bool) -> None:
        """Steps at a standstill are held back until it is clear that the car was not stuck."""
        self._standing_s = self._standing_s + TICK_S if standing else 0.0
        self._pushed_s = self._pushed_s + TICK_S if standing and self.throttle >= self._ample else 0.0
        if self._pushed_s >= STUCK_S:
            self._give_up(f"the car does not move at {self.throttle:.0%} throttle")
        elif not standing:
            self._release_steps()
        elif self._standing_s >= STALL_S and self._pushed_s < 0.5:
            self._standing_s = 0.0
            self._release_steps()
            if self.seat.version != HUMAN:
                self._report(EventKind.STALL, state.position)

    def _give_up(self, cause: str) -> None:
        self._stuck = True
        self.halt(cause, fault=cause)

    def _take_seat(self, seat: Seat, state: CarState) -> None:
        previous, self.seat = self.seat, seat
        if seat.version != previous.version:
            self._whole_lap, self._standing_s, self._creep = False, 0.0, Creep()
            self._report(EventKind.SWAP, state.position)

    def _record_step(self, before: CarState, after: CarState, crashed: bool) -> None:
        hidden = Status.HIDDEN in (before.status, after.status) or after.status is Status.LOST
        who = self._episode, self._history.step, self.seat.version, after.time_s - before.time_s
        chosen = before.position, before.speed, before.slip_rad, self.throttle
        self._held.append((*who, *chosen, after.position, after.speed, after.slip_rad, hidden, crashed))

    def _release_steps(self) -> None:
        for row in self._held:
            self._pit.record_transition(row)
        self._held.clear()

    def take_serial(self) -> int:
        self.next_serial += 1
        return self.next_serial - 1

    def _report(self, kind: EventKind, position: float, detail: str = "") -> None:
        self._pit.record_outcome(Event(self.take_serial(), self.seat.version, kind, position, detail))


def _implausible(state: CarState) -> str:
    return "" if math.isfinite(state.position + state.speed + state.slip_rad) else "a state is not a number"
