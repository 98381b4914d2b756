"""Runs the programme against the venue, the controller and the leaderboard. All of it lives in one event loop."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from datetime import date, datetime

from neuroslot.records import Outcome
from neuroslot.venue import Scene, Venue
from neuroslot_kiosk import metrics
from neuroslot_kiosk.car import Car, Drive
from neuroslot_kiosk.entries import Entries, Entry, Leaderboard
from neuroslot_kiosk.programme import Lesson, Programme
from neuroslot_kiosk.settings import KioskSettings
from neuroslot_kiosk.turn import Turn
from neuroslot_kiosk.view import Result, View

STEP_S = 0.1
RESULT_S = 20.0
MOST_UNSAVED = 1000

log = logging.getLogger(__name__)


class Host:
    def __init__(self, venue: Venue, entries: Entries, settings: KioskSettings, clock: Callable[[], float]) -> None:
        self._venue, self.entries, self.clock = venue, entries, clock
        self.car = Car(settings.controller_address, settings.link_keys())
        self.programme = Programme(settings, clock())
        self.leaderboard = Leaderboard()
        self.result: Result | None = None
        self._result_at_s = 0.0
        self._serial = 0
        self._visitor = self._practising = False
        self._show: Lesson | None = None
        self._unsaved: deque[Result] = deque(maxlen=MOST_UNSAVED)
        self._leaderboard_of: tuple[str, date, int] | None = None
        self._publish()

    async def run(self) -> None:
        """Until cancelled. Whatever fails, such as a write to a full disk, is tried again at the next step."""
        trouble = ""
        while True:
            began_s = time.monotonic()
            try:
                await self._step()
                trouble = ""
            except Exception as error:
                if trouble != repr(error):
                    trouble = repr(error)
                    log.exception("the kiosk is trying again after a failure")
            self._publish()
            await asyncio.sleep(max(STEP_S / 2, began_s + STEP_S - time.monotonic()))

    async def _step(self) -> None:
        programme = self.programme
        drive = await self.car.look() if programme.open or programme.turn else Drive()
        scene, outcomes = await asyncio.to_thread(self._look)
        self._serial = outcomes[-1].serial if outcomes else self._serial
        if over := programme.advance(self.clock(), scene, drive, outcomes):
            self._conclude(over)
        if programme.turn or self.clock() - self._result_at_s > RESULT_S:
            self.result = None
        await self._direct_venue()
        await self._update_leaderboard()

    def _look(self) -> tuple[Scene, list[Outcome]]:
        return self._venue.scene(), self._venue.outcomes(self._serial)

    async def _direct_venue(self) -> None:
        visitor, practising, show = self.programme.visitor, self.programme.practising, self.programme.show
        if visitor != self._visitor:
            await asyncio.to_thread(self._venue.hand_over, visitor)
            self._visitor = visitor
        if practising != self._practising:
            await asyncio.to_thread(self._venue.practise, practising)
            self._practising = practising
        if self._show not in (None, show):
            await asyncio.to_thread(self._venue.end_show)
            self._show = None
        if show and self._show is None:
            await asyncio.to_thread(self._venue.begin_show)
            self._show = show
            metrics.SHOWS.inc()

    def _conclude(self, turn: Turn) -> None:
        """Someone who never got as far as a lap or a crash leaves no entry."""
        metrics.TURNS.labels(turn.ending).inc()
        if turn.ending and turn.control and (turn.laps or turn.crashes):
            entry = Entry(
                name=turn.name,
                lap_time_s=turn.best and turn.best.time_s,
                champion_s=turn.to_beat.time_s,
                champion_version=turn.to_beat.driver,
                control=turn.control,
                laps=len(turn.laps),
                crashes=turn.crashes,
                track_id=turn.track_id,
                driven_at=datetime.now().astimezone().replace(microsecond=0),
            )
            self.result, self._result_at_s = Result.of(turn, entry, turn.ending), self.clock()
            self._unsaved.append(self.result)

    async def _update_leaderboard(self) -> None:
        while self._unsaved:
            result = self._unsaved[0]
            result.entry.id, result.place_today = await asyncio.to_thread(self.entries.add, result.entry)
            self._unsaved.popleft()
        track_id, today, revision = self.programme.scene.track_id, date.today(), self.entries.revision
        if self._leaderboard_of != (track_id, today, revision):
            self.leaderboard = await asyncio.to_thread(self.entries.leaderboard, track_id, today)
            self._leaderboard_of = track_id, today, revision
            metrics.report(self.leaderboard.all_time)

    def _publish(self) -> None:
        self.view_json = View.of(self.programme, self.result, self.leaderboard, self.clock()).model_dump_json()
