"""What is on the track: the champion, a show, or a visitor. It does no I/O and reads no clock."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from neuroslot.errors import NeuroslotError
from neuroslot.records import HUMAN, EventKind, Lap, Outcome
from neuroslot.roster import Mode
from neuroslot.venue import Scene
from neuroslot_kiosk.car import Drive
from neuroslot_kiosk.settings import KioskSettings
from neuroslot_kiosk.turn import Ending, Phase, Turn

PRACTICE_S = 300.0
"""Real learning on a track that has no champion. Visitors may interrupt it, and it goes on after them."""
LESSON_LAPS = 300


@dataclass(eq=False)
class Lesson:
    """Learning that the public watches: a show, or practice."""

    left_s: float
    spent_s: float = 0.0
    lap_times_s: deque[float] = field(default_factory=lambda: deque(maxlen=LESSON_LAPS))
    crashes: int = 0

    def record(self, outcome: Outcome) -> None:
        if outcome.driver == HUMAN:
            return
        if not isinstance(outcome, Lap):
            self.crashes += outcome.kind is EventKind.CRASH
        elif outcome.time_s <= self.spent_s:  # a longer lap was begun by the champion
            self.lap_times_s.append(outcome.time_s)


class Programme:
    """Call `advance` about ten times a second, and make the venue follow `visitor`, `practising` and `show`."""

    def __init__(self, settings: KioskSettings, now_s: float) -> None:
        self.settings = settings
        self.scene, self.drive = Scene(), Drive()
        self.turn: Turn | None = None
        self.show: Lesson | None = None
        self._cued_show: Lesson | None = None
        """What `show` becomes when the car next passes the start line."""
        self.practice: Lesson | None = None
        self.last_lap: Lap | None = None
        """The machine's, whichever policy drove it."""
        self._champion_lap: Lap | None = None
        self._now_s = self._idle_since_s = self._cued_at_s = now_s

    @property
    def open(self) -> bool:
        return self.scene.running and self.scene.mode is Mode.KIOSK

    @property
    def visitor(self) -> bool:
        return self.turn is not None and self.turn.holds_car

    @property
    def practising(self) -> bool:
        return self.open and self.practice is not None and self.turn is None and not self.scene.pinned

    @property
    def obstacle(self) -> str:
        """Why nobody can take a turn now, if so."""
        if self.scene.mode is not Mode.KIOSK:
            return "Challenges are closed until the operator chooses kiosk mode."
        if not self.scene.running:
            return "Challenges are closed until the operator starts the run."
        if self.scene.champion_lap is None:
            return "Challenges open as soon as the machine has set a time."
        if self.turn is not None:
            return "Someone else is driving."
        return f"Waiting for {self.drive.waiting_for or 'the camera'}." if self.drive.state is None else ""

    @property
    def can_show(self) -> bool:
        return not (self.obstacle or self.practice or self.scene.pinned) and self.settings.kiosk_show_s > 0

    @property
    def to_beat(self) -> Lap | None:
        """The champion's best time, split as its latest lap was: the start line may have moved since the best."""
        best, latest = self.scene.champion_lap, self._champion_lap
        if best is None or latest is None or latest.driver != best.driver:
            return best
        return replace(best, splits_s=tuple(split_s * best.time_s / latest.time_s for split_s in latest.splits_s))

    def begin_turn(self, name: str, lane: int) -> Turn:
        if self.obstacle or (to_beat := self.to_beat) is None:
            raise NeuroslotError(self.obstacle)
        if lane == 2 and not self.drive.second_car:
            raise NeuroslotError("There is no second car on the other lane.")
        self.turn = Turn(name, lane, self.scene.track_id, to_beat, self.settings, self._now_s)
        return self.turn

    def begin_show(self) -> None:
        if not self.can_show:
            raise NeuroslotError(self.obstacle or "There is no show just now.")
        self._cued_show = self._cued_show or Lesson(self.settings.kiosk_show_s)

    def end_show(self) -> None:
        self._cued_show, self._idle_since_s = None, self._now_s

    def advance(self, now_s: float, scene: Scene, drive: Drive, outcomes: Sequence[Outcome]) -> Turn | None:
        """Returns a turn once, when it is over."""
        elapsed_s, rebuilt = now_s - self._now_s, scene.track_id != self.scene.track_id
        self._now_s, self.scene, self.drive = now_s, scene, drive
        if rebuilt:
            self.practice = self.last_lap = self._champion_lap = None
        closed = rebuilt or not self.open
        if closed or scene.pinned:
            self.end_show()
            self.show = None
        if closed and self.turn:
            self.turn.end(Ending.CLOSED, now_s)
        for lap in outcomes:
            if isinstance(lap, Lap) and lap.driver != HUMAN:
                self.last_lap = lap
                if self.show is None and lap.driver == scene.champion:
                    self._champion_lap = lap
        over = self.turn and self._advance_turn(self.turn, outcomes)
        if self.open and not self.turn and not scene.pinned:
            self._advance_lessons(elapsed_s, outcomes)
        if self.show is self._cued_show or self.visitor or drive.may_change_hands(now_s - self._cued_at_s):
            self.show, self._cued_at_s = self._cued_show, now_s
        return over

    def _advance_turn(self, turn: Turn, outcomes: Sequence[Outcome]) -> Turn | None:
        turn.advance(self._now_s, self.drive, outcomes)
        self.end_show()
        if turn.phase is not Phase.OVER:
            return None
        self.turn = None
        return turn

    def _advance_lessons(self, elapsed_s: float, outcomes: Sequence[Outcome]) -> None:
        if self.scene.champion is None:
            self.end_show()
            self.practice = self.practice or Lesson(PRACTICE_S)
        lesson = self.practice or self.show
        if lesson is None:
            idle_s = self._now_s - self._idle_since_s
            if self.can_show and idle_s >= self.settings.kiosk_idle_s and not self.drive.waiting_for:
                self.begin_show()
            return
        lesson.spent_s += elapsed_s
        # Practice counts only the time that can improve a champion.
        if lesson is self.show or (self.scene.champion is not None and not self.drive.waiting_for):
            lesson.left_s -= elapsed_s
        for outcome in outcomes:
            lesson.record(outcome)
        if lesson.left_s <= 0:
            self.practice = None
            self.end_show()
