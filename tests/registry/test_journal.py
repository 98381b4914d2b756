"""Following the journal: nothing is lost or doubled, and what Redis loses is counted."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from neuroslot.records import Lap
from neuroslot.roster import Mode
from neuroslot.store import StoreError
from neuroslot_registry import queries
from neuroslot_registry.profile import profile
from neuroslot_registry.registry import MOST_CANDIDATES, Conflict, Registry
from neuroslot_registry.shelf import NotFound
from support.registry_rig import TRACK, own_rig, policy
from support.waiting import wait_until


def totals(rig):
    while rig.follower.journals.step():
        pass
    status = rig.status()
    return status.laps, status.crashes, status.transitions, status.transitions_lost


def listed(rig, table, **where):
    return json.loads(queries.page(rig.registry.database, table, **{"show": 0} | where))


def test_real_laps_promote_a_faster_candidate_and_crashes_roll_it_back(rig, recorder):
    for throttle in (0.2, 0.3, 0.4):
        rig.registry.upload(policy(throttle))
    recorder.write(recorder.lap(1, 6.0), recorder.lap(1, 6.0), recorder.lap(2, 5.0), recorder.lap(2, 5.0))
    recorder.write(recorder.crash(3))
    totals(rig)
    assert [row["state"] for row in listed(rig, "policies")] == ["rejected", "champion", "retired"]
    assert (rig.registry.scene().champion, rig.registry.scene().champion_lap.time_s) == (2, 5.0)
    recorder.write(recorder.crash(2), recorder.crash(2))
    assert totals(rig) == (4, 3, 24, 0)
    assert [row["state"] for row in listed(rig, "policies")] == ["rejected", "rolled_back", "champion"]


def test_a_restarted_registry_reads_on_from_where_it_was(rig, recorder):
    recorder.write(recorder.lap(0, 9.0), recorder.crash(0), track_id="")
    assert totals(rig) == (1, 1, 8, 0)
    recorder.write(recorder.lap(0, 8.0), Lap(99, 0, math.nan))
    assert totals(own_rig(rig.settings)) == (2, 1, 16, 0)


def test_a_gap_in_the_journal_is_counted_and_shown(rig, recorder):
    recorder.write()
    recorder.entry(steps=5)
    recorder.write()
    assert totals(rig) == (0, 0, 16, 5)
    assert "5 transitions were lost" in rig.status().services["redis"].warnings[0]


def test_redis_restarting_loses_nothing_and_restarting_empty_is_counted(rig, recorder, redis_server):
    def restart_redis():
        redis_server.kill()
        with pytest.raises(StoreError):
            rig.follower.journals.step()
        assert not rig.status().services["redis"].healthy
        redis_server.start()

    recorder.write(recorder.lap(0, 9.0))
    totals(rig)
    restart_redis()
    assert totals(rig) == (1, 0, 8, 0)
    redis_server.store().client.flushall()
    restart_redis()
    recorder.store = redis_server.store()
    recorder.write(recorder.lap(0, 9.0), steps=3)
    assert totals(rig) == (2, 0, 3, 8)
    assert totals(own_rig(rig.settings)) == (2, 0, 3, 8)


def test_a_full_disk_keeps_the_cursor_back_and_the_run_can_still_be_stopped(rig, recorder):
    registry = rig.registry
    registry.start("by a test")
    with registry.database.transaction() as db:
        db.execute("PRAGMA max_page_count = 1")
    recorder.write(*(recorder.lap(0, 9.0) for _ in range(300)))
    rig.follower.journals.step()
    status = rig.status()
    assert "is full" in status.services["registry"].warnings[0]
    assert (status.laps, status.transitions, status.services["registry"].healthy) == (0, 0, False)
    registry.stop("by a test")
    assert not Registry(rig.settings.data / "registry/default").view.assignment.running

    with registry.database.transaction() as db:
        db.execute("PRAGMA max_page_count = 100000")
    wait_until(lambda: totals(rig) == (300, 0, 8, 0), "the laps that had to wait")
    assert len(listed(rig, "laps")) == 300


def test_a_rebuilt_track_starts_afresh_and_the_old_one_keeps_its_champion(rig, recorder):
    rig.registry.upload(policy())
    rig.registry.promote(1, "by a test")
    recorder.write(track_id="rebuilt")
    totals(rig)
    assert rig.registry.view.assignment.roster.driver(Mode.TRAIN) is None
    with pytest.raises(Conflict, match="made for the track oval"):
        rig.registry.pin(1, "by a test")
    rig.registry.see_track(TRACK)
    assert rig.status().champion_version == 1


def test_a_show_learns_apart_from_real_life_and_leaves_nothing_behind(rig, recorder):
    registry = rig.registry
    registry.upload(policy(0.2))
    registry.promote(1, "by a test")
    recorder.write(recorder.lap(1, 6.0))
    rig.registry.begin_show()
    assert registry.view.assignment.show == 0, "only kiosk mode has shows"
    registry.set_mode(Mode.KIOSK, "by a test")
    rig.registry.begin_show()
    assert (registry.view.assignment.mode, registry.view.assignment.roster.champion) == (Mode.TRAIN, None)

    version, _ = registry.upload(policy(0.2), show=1)
    recorder.write(recorder.lap(version, 4.0), recorder.lap(version, 4.0), recorder.crash(0), show=1)
    assert totals(rig) == (1, 0, 8, 0)
    assert (registry.view.assignment.roster.champion, rig.status().champion_version) == (version, 1)
    assert (len(listed(rig, "policies")), len(rig.registry.outcomes(0)), rig.status().records.best_s) == (1, 4, 6.0)
    rig.retention.tidy()
    assert [chunk.scope.show for chunk in recorder.store.read_all()] == [0, 1]

    rig.registry.end_show()
    recorder.write(recorder.lap(version, 4.0), show=1)
    recorder.write(recorder.lap(1, 6.0))
    assert totals(rig) == (2, 0, 16, 0)
    rig.retention.tidy()
    assert [(len(chunk.transitions), chunk.missed) for chunk in recorder.store.read_all()] == [(16, 0)]
    assert listed(rig, "laps", show=1) == listed(rig, "history", show=1) == []
    assert [path.name for path in (rig.settings.data / "registry/default/policies").iterdir()] == ["1.safetensors"]
    assert registry.upload(policy(0.4)) == (version + 1, True)


def test_a_visitor_and_a_show_end_with_a_restart_a_stop_or_a_pin(tmp_path):
    registry = Registry(tmp_path)
    registry.see_track(TRACK)
    registry.upload(policy())
    registry.set_mode(Mode.KIOSK, "by a test")
    registry.start("by a test")
    registry.begin_show()
    registry.hand_over(True)
    assert registry.view.assignment.visitor

    registry = Registry(tmp_path)
    assert (registry.view.assignment.visitor, registry.view.assignment.show) == (False, 0)
    registry.begin_show()
    assert registry.view.assignment.show == 2
    registry.pin(1, "by a test")
    registry.begin_show()
    registry.hand_over(True)
    registry.stop("by a test")
    assert (registry.view.assignment.visitor, registry.view.assignment.show) == (False, 0)


def test_the_profile_gives_throttle_by_position_where_the_policy_has_driven(rig, recorder):
    recorder.write(steps=50, driver=4)
    totals(rig)
    found = profile(rig.registry, rig.follower.steps, None, 0)
    assert found.version == 4
    assert found.throttle == pytest.approx([(index + 0.5) / 100 for index in range(50)] + [None] * 50)


def test_the_queue_of_candidates_is_bounded_and_the_trial_under_way_goes_on(tmp_path):
    registry = Registry(tmp_path)
    registry.see_track(TRACK)
    for index in range(MOST_CANDIDATES + 2):
        registry.upload(policy(index / 100))
    assert [form.version for form in registry.view.roster.candidates] == [1, *range(4, MOST_CANDIDATES + 3)]


_VERSIONS = st.integers(0, 5)
_ACTIONS = st.tuples(st.sampled_from(["upload", "promote", "pin", "unpin", "roll_back", "restart"]), _VERSIONS)


@hypothesis_settings(max_examples=10)
@given(st.lists(_ACTIONS, min_size=10, max_size=30))
def test_the_policies_states_agree_with_the_roster_whatever_the_operator_does(tmp_path_factory, actions):
    folder = tmp_path_factory.mktemp("registry")
    registry = Registry(folder)
    registry.see_track(TRACK)
    for action, number in actions:
        before = registry.view.roster
        try:
            if action == "restart":
                registry = Registry(folder)
                assert registry.view.roster == before
            elif action == "upload":
                registry.upload(policy(number / 10))
            else:
                getattr(registry, action)(*[number] * (action in ("promote", "pin")), "by a test")
        except (Conflict, NotFound):
            assert registry.view.roster == before
        roster, states = registry.view.roster, registry.database.rows("SELECT version, state FROM policies")
        assert [v for v, state in states if state == "champion"] == [roster.champion] * bool(roster.champion)
        assert [v for v, state in states if state == "candidate"] == [form.version for form in roster.candidates]
