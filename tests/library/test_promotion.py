import itertools

import numpy as np
import pytest

from neuroslot.promotion import REMEMBERED_LAPS, Form, Trial, judge_candidate
from neuroslot.records import CREEP, HUMAN, Event, EventKind, Lap
from neuroslot.roster import ChangeKind, Mode, Roster

serials = itertools.count(1)


def drive(roster, version, *lap_times_s):
    return [change for time_s in lap_times_s for change in roster.judge(Lap(next(serials), version, time_s))]


def crash(roster, version):
    return roster.judge(Event(next(serials), version, EventKind.CRASH, 0.4))


def reigning(*lap_times_s):
    roster = Roster()
    roster.promote(1, "by hand")
    drive(roster, 1, *lap_times_s)
    return roster


def promoted_share(gain_s, noise_s):
    rng = np.random.default_rng(0)
    wins = 0
    for _ in range(400):
        champion, candidate = Form(version=1, recent=rng.normal(4.3, noise_s, 12).tolist()), Form(version=2)
        while (verdict := judge_candidate(candidate, champion)) is None:
            candidate.add(float(rng.normal(4.3 - gain_s, noise_s)))
        wins += verdict.promote
    return wins / 400


@pytest.mark.parametrize("noise_s", [0.02, 0.15])
def test_luck_seldom_wins_and_a_real_gain_nearly_always_does(noise_s):
    assert promoted_share(0.0, noise_s) < 0.13
    assert promoted_share(-noise_s, noise_s) < 0.02
    assert promoted_share(3 * noise_s, noise_s) > 0.95


def test_a_narrow_lead_earns_more_laps_but_not_for_ever():
    roster = reigning(4.3, 4.4, 4.3, 4.4)
    roster.enter(2, Trial(laps=2), "new")
    assert drive(roster, 2, 4.34, 4.34, 4.34) == []
    (change,) = drive(roster, 2, 4.34)
    assert (change.kind, roster.champion) == (ChangeKind.REJECTED, 1)


def test_a_champion_is_held_to_its_recent_laps_when_the_motor_has_faded():
    roster = reigning(*[4.0] * 30, *[4.5] * 12)
    roster.enter(2, Trial(), "new")
    drive(roster, 2, 4.4, 4.4)
    assert roster.champion == 2


def test_a_probe_is_never_promoted_and_gives_way_to_the_next_candidate():
    roster = reigning(4.3)
    roster.enter(2, Trial(laps=1, probe=True), "probe")
    drive(roster, 2, 3.0)
    roster.enter(3, Trial(laps=9, probe=True, gives_way=True), "probe")
    changes = roster.enter(4, Trial(), "new")
    assert [(change.kind, change.version) for change in changes] == [(ChangeKind.ENTERED, 4), (ChangeKind.REJECTED, 3)]
    assert (roster.champion, roster.driver(Mode.TRAIN)) == (1, 4)


@pytest.mark.parametrize(("relieves", "lap_s", "champion"), [(1, 4.4, 2), (1, 5.0, 1), (7, 4.4, 1), (None, 4.4, 1)])
def test_only_the_relief_of_this_champion_may_be_a_little_slower(relieves, lap_s, champion):
    roster = reigning(4.3, 4.3)
    roster.enter(2, Trial(relieves=relieves), "safer")
    drive(roster, 2, lap_s, lap_s)
    assert roster.champion == champion


@pytest.mark.parametrize("entered_first", [True, False])
def test_a_candidate_planned_before_a_crash_never_drives(entered_first):
    roster = reigning(4.3)
    trial = Trial(planned_at=roster.judged)
    steps = [lambda: roster.enter(2, trial, "new"), lambda: crash(roster, 1)]
    changes = [change for step in steps[:: 1 if entered_first else -1] for change in step()]
    assert "withdrawn" in changes[-1].reason
    assert roster.driver(Mode.TRAIN) == 1
    roster.enter(3, Trial(planned_at=roster.judged), "planned since")
    assert roster.driver(Mode.TRAIN) == 3


@pytest.mark.parametrize("driver", [HUMAN, CREEP])
def test_a_crash_that_no_policy_made_withdraws_nothing(driver):
    roster = reigning(4.3)
    roster.enter(2, Trial(planned_at=roster.judged), "new")
    assert crash(roster, driver) == []
    assert roster.driver(Mode.TRAIN) == 2


def test_a_champion_survives_a_rare_crash_but_not_a_habit_and_the_reason_is_given():
    roster = reigning(4.3)
    roster.promote(2, "by hand")
    crash(roster, 2)
    drive(roster, 2, *[4.2] * REMEMBERED_LAPS)
    assert crash(roster, 2) == []
    drive(roster, 2, 4.2, 4.2)
    (change,) = crash(roster, 2)
    assert (change.kind, roster.champion) == (ChangeKind.ROLLED_BACK, 1)
    assert "crashed at 0.40" in change.reason
    assert "failed 2 times" in change.reason
