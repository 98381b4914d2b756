import itertools

import pytest

from neuroslot.promotion import Trial
from neuroslot.records import Event, EventKind, Lap
from neuroslot.roster import ChangeKind, Mode, Roster, RosterConflict

serials = itertools.count(1)


def with_champions(*versions):
    roster = Roster()
    for version in versions:
        roster.promote(version, "by hand")
    return roster


def test_candidates_drive_only_in_train_mode_and_a_pin_overrides_all():
    roster = with_champions(1)
    roster.enter(2, Trial(), "new")
    assert [roster.driver(mode) for mode in (Mode.TRAIN, Mode.RACE, Mode.KIOSK)] == [2, 1, 1]
    roster.pin(7, "by hand")
    assert {roster.driver(mode) for mode in Mode} == {7}
    with pytest.raises(RosterConflict, match="7 is pinned"):
        roster.promote(2, "by hand")
    roster.unpin("by hand")
    assert roster.driver(Mode.TRAIN) == 2


def test_a_rollback_returns_to_each_earlier_champion_in_turn():
    roster = with_champions(1, 2, 3)
    roster.roll_back("by hand")
    roster.roll_back("by hand")
    assert roster.champion == 1
    with pytest.raises(RosterConflict, match="no earlier champion"):
        roster.roll_back("by hand")


def test_a_candidate_that_crashes_is_out_and_an_outcome_counts_once():
    roster = with_champions(1)
    roster.enter(2, Trial(), "new")
    lap = Lap(next(serials), 1, 5.0)
    roster.judge(lap)
    roster.judge(lap)
    assert roster.champions[-1].lap_times_s == [5.0]
    (change,) = roster.judge(Event(next(serials), 2, EventKind.CRASH, 0.4))
    assert (change.kind, change.version, roster.driver(Mode.TRAIN)) == (ChangeKind.REJECTED, 2, 1)
    assert "0.40" in change.reason


@pytest.mark.parametrize(("candidate_s", "winner"), [(6.0, 1), (4.0, 2)])
def test_a_champion_that_was_promoted_by_hand_sets_a_time_before_a_candidate_is_judged(candidate_s, winner):
    roster, drivers = with_champions(1), []
    roster.enter(2, Trial(laps=2), "new")
    while roster.candidates:
        drivers.append(version := roster.driver(Mode.TRAIN))
        roster.judge(Lap(next(serials), version, {1: 5.0, 2: candidate_s}[version]))
    assert (drivers, roster.champion) == ([2, 2, 1, 2], winner)
