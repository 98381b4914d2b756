"""What the kiosk's pages are told. Anyone may see all of it."""

from __future__ import annotations

import math

from pydantic import BaseModel

from neuroslot_kiosk.entries import Control, Entry, Leaderboard
from neuroslot_kiosk.gap import Gap, find_gap
from neuroslot_kiosk.programme import Lesson, Programme
from neuroslot_kiosk.turn import Ending, Phase, Turn


class TurnView(BaseModel):
    name: str
    lane: int
    phase: Phase
    lights: int
    control: Control | None
    lap_times_s: list[float]
    machine_lap_times_s: list[float]
    crashed: bool
    must_release: bool
    time_left_s: int | None
    """Until the turn runs out, or is taken to be abandoned."""

    @classmethod
    def of(cls, turn: Turn, now_s: float) -> TurnView:
        left_s = min(turn.time_left_s(now_s), turn.patience_left_s(now_s))
        return cls(
            name=turn.name,
            lane=turn.lane,
            phase=turn.phase,
            lights=turn.lights(now_s),
            control=turn.control,
            lap_times_s=[lap.time_s for lap in turn.laps],
            machine_lap_times_s=[lap.time_s for lap in turn.machine_laps],
            crashed=turn.crashed,
            must_release=turn.must_release,
            time_left_s=math.ceil(left_s) if turn.phase is Phase.DRIVING else None,
        )


class Result(BaseModel):
    entry: Entry
    ending: Ending
    lap_times_s: list[float]
    gap: Gap | None
    place_today: int | None = None

    @classmethod
    def of(cls, turn: Turn, entry: Entry, ending: Ending) -> Result:
        gap = turn.best and find_gap(turn.best.splits_s, turn.to_beat.splits_s)
        return cls(entry=entry, ending=ending, lap_times_s=[lap.time_s for lap in turn.laps], gap=gap)


class LessonView(BaseModel):
    practice: bool
    spent_s: int
    lap_times_s: list[float]
    crashes: int

    @classmethod
    def of(cls, lesson: Lesson, practice: bool) -> LessonView:
        times_s = [round(time_s, 3) for time_s in lesson.lap_times_s]
        return cls(practice=practice, spent_s=int(lesson.spent_s), lap_times_s=times_s, crashes=lesson.crashes)


class View(BaseModel):
    laps: int
    obstacle: str
    can_show: bool
    hand_throttle: bool
    second_car: bool
    champion_s: float | None
    champion_splits_s: list[float]
    last_lap_s: float | None
    lesson: LessonView | None
    turn: TurnView | None
    result: Result | None
    leaderboard: Leaderboard

    @classmethod
    def of(cls, programme: Programme, result: Result | None, leaderboard: Leaderboard, now_s: float) -> View:
        turn, drive = programme.turn, programme.drive
        to_beat = turn.to_beat if turn else programme.to_beat
        lesson = programme.practice if programme.practising else programme.show
        return cls(
            laps=programme.settings.kiosk_laps,
            obstacle=programme.obstacle,
            can_show=programme.can_show,
            hand_throttle=drive.hand_throttle is not None,
            second_car=drive.second_car,
            champion_s=to_beat and to_beat.time_s,
            champion_splits_s=[round(split_s, 4) for split_s in to_beat.splits_s] if to_beat else [],
            last_lap_s=programme.last_lap and programme.last_lap.time_s,
            lesson=lesson and LessonView.of(lesson, programme.practising),
            turn=turn and TurnView.of(turn, now_s),
            result=result,
            leaderboard=leaderboard,
        )
