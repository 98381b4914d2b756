"""The control thread. It alone drives the box, and waits for nothing but the next state."""

from __future__ import annotations

import math
import threading
import time

from neuroslot.driving import Driver
from neuroslot.records import HUMAN, TICK_S, CarState, Event, EventKind, Status
from neuroslot.store import Scope
from neuroslot_controller import metrics
from neuroslot_controller.feed import Sighting, StateFeed
from neuroslot_controller.journal import Journal
from neuroslot_controller.memory import Memory
from neuroslot_controller.orders import OrderWatcher
from neuroslot_controller.power import Power
from neuroslot_controller.seating import Seating
from neuroslot_controller.visitor import Visitor

STALE_S = 0.12
IDLE_S = 0.02
SETTLE_S = 0.4
COUNTDOWN_S = 5.0
SERIALS_PER_SESSION = 10**6


class Control:
    def __init__(
        self, feed: StateFeed, watcher: OrderWatcher, power: Power, journal: Journal, memory: Memory, ceiling: float
    ) -> None:
        self._feed, self._watcher, self._journal, self._memory = feed, watcher, journal, memory
        self.power = power
        self.visitor = Visitor(power)
        self._seating = Seating(journal, self.visitor)
        self.driver = Driver(self._seating, memory.now.session * SERIALS_PER_SESSION, ceiling, SETTLE_S)
        self._turn = threading.Lock()
        self._seen = 0
        self._ticked_s: float | None = None
        self._interrupted_run = memory.now.assignment.run
        self._resume_s = math.inf
        self._stopped_run = 0
        self.countdown_s = 0.0
        self.state: CarState | None = None
        """The newest, while it is fresh."""

    @property
    def stopped_run(self) -> int:
        """No run up to this one may drive."""
        return max(self._stopped_run, self._memory.now.stopped_run)

    def run(self, wake: threading.Event, stopping: threading.Event) -> None:
        try:
            while not stopping.is_set():
                wake.clear()
                with self._turn:
                    self.step(time.monotonic())
                until_stale_s = self._feed.newest.taken_s + STALE_S - time.monotonic() if self._feed.newest else 0.0
                wake.wait(min(IDLE_S, until_stale_s) if until_stale_s > 0 else IDLE_S)
        finally:
            with self._turn:
                self.power.close()

    def stop(self) -> None:
        """Cut power and end the run. Called from other threads; blocks until it is done and on disk."""
        with self._turn:
            self._stopped_run = max(self.stopped_run, self._watcher.orders.assignment.run)
            self.driver.halt("the run to be started")
            self.power.apply(0.0, time.monotonic())
        self._memory.update(stopped_run=self.stopped_run)

    def step(self, now_s: float) -> None:
        self._take_orders()
        sighting = self._feed.newest
        if sighting and now_s - sighting.taken_s > STALE_S:
            sighting = None
        self.state = sighting.state if sighting else None
        is_new = sighting is not None and sighting.number != self._seen
        if sighting and is_new:
            metrics.SKIPPED_STATES.inc(sighting.number - self._seen - 1)
            self._seen = sighting.number
            self._enter(Scope(sighting.state.track_id, self._seating.scope.show))

        ticks = self.driver.ticks
        if not self._held_back(now_s) and sighting and is_new:
            self.driver.drive(sighting.state)
        elif sighting and is_new:
            self.driver.watch(sighting.state)
        let_go = self.driver.seat.version == HUMAN and not self.visitor.wish()
        self.power.apply(0.0 if let_go else self.driver.throttle, now_s)

        ticked = self.driver.ticks != ticks
        if sighting and ticked:
            self._count_tick(sighting)
        elif self.driver.waiting_for and sighting:
            self._ticked_s = None
        self.power.poll(now_s, ticked)

    def _take_orders(self) -> None:
        orders, before = self._watcher.orders, self._seating.orders
        if orders is before:
            return
        new, old = orders.assignment, before.assignment
        self._enter(Scope(self._seating.scope.track_id, new.show))
        self._seating.follow(orders)
        self.driver.next_serial = max(self.driver.next_serial, new.roster.judged + 1)
        for version in orders.refused.keys() - before.refused.keys():
            # It cannot move the car, so it fails as one that stands does, and the next candidate gets its turn.
            stall = Event(self.driver.take_serial(), version, EventKind.STALL, detail=orders.refused[version])
            self._seating.record_outcome(stall)
        if (new.run, new.visitor) != (old.run, old.visitor):
            self.driver.retry()

    def _enter(self, scope: Scope) -> None:
        """Nothing carries over into a show or out of one."""
        if scope.show != self._seating.scope.show:
            self.driver.halt(self.driver.waiting_for)
        self._seating.scope, self._journal.track_id = scope, scope.track_id

    def _held_back(self, now_s: float) -> bool:
        """Halt the car if anything but its own state forbids driving."""
        assignment, self.countdown_s = self._seating.orders.assignment, 0.0
        if not assignment.running or assignment.run <= self.stopped_run:
            self._ticked_s = None
            self.driver.halt("the run to be started")
        elif trouble := self.power.trouble:
            self.driver.halt(f"the box: {trouble}", fault=trouble)
        elif self.state is None:
            self.driver.halt(self._feed.silence, fault=f"no fresh state: waiting for {self._feed.silence}")
        elif refusal := self._seating.refusal:
            self.driver.halt(refusal)
        elif assignment.visitor and self.state.status is Status.CALIBRATING:
            self.driver.halt("the visitor's turn to end, since the camera must first find the car")
        elif assignment.run == self._interrupted_run and not self._counted_down(now_s):
            self.driver.halt(f"the countdown: the car moves in {math.ceil(self.countdown_s)} s")
        else:
            return False
        return True

    def _counted_down(self, now_s: float) -> bool:
        """The countdown begins once all else is ready, and again if it ran out unseen."""
        if not now_s - 1 < self._resume_s < math.inf:
            self._resume_s = now_s + COUNTDOWN_S
        self.countdown_s = max(0.0, self._resume_s - now_s)
        if not self.countdown_s:
            self._interrupted_run = 0
        return not self.countdown_s

    def _count_tick(self, sighting: Sighting) -> None:
        now_s = time.monotonic()
        metrics.TICKS.inc()
        metrics.LATENCY.observe(now_s - sighting.decoded_s)
        if self._ticked_s is not None:
            metrics.MISSED_TICKS.inc(max(0, math.floor((now_s - self._ticked_s) / TICK_S + 0.1) - 1))
        self._ticked_s = now_s
