"""The control thread's rules, on a clock that the test moves."""

import threading
from types import SimpleNamespace

import pytest

from neuroslot.assignment import Assignment
from neuroslot.promotion import Trial
from neuroslot.records import HUMAN, CarState, Event, EventKind, Lap, Status
from neuroslot.roster import Mode, Roster
from neuroslot_controller import visitor
from neuroslot_controller.control import COUNTDOWN_S, Control
from neuroslot_controller.feed import Sighting
from neuroslot_controller.memory import Memory
from neuroslot_controller.orders import Orders
from neuroslot_controller.power import Power
from support.fakes import TRACK, FakeBox, constant
from support.waiting import wait_until

POLICIES = {version: constant(version / 10) for version in (1, 2, 3)}


class Bench:
    def __init__(self, data):
        self.box, self.memory, self.records = FakeBox(), Memory(data), []
        self.feed = SimpleNamespace(newest=None, silence="the camera")
        self.watcher = SimpleNamespace(orders=Orders())
        journal = SimpleNamespace(record=lambda scope, record: self.records.append((scope, record)))
        self.control = Control(self.feed, self.watcher, Power(self.box), journal, self.memory, 1.0)
        self.now_s, self.frames = 100.0, 0
        self.roster = Roster()
        self.roster.promote(1, "by hand")

    def order(self, refused=(), **changes):
        fields = {"running": True, "run": 1, "track_id": TRACK, "roster": self.roster.model_copy(deep=True)} | changes
        policies = {version: policy for version, policy in POLICIES.items() if version not in refused}
        self.watcher.orders = Orders(Assignment(**fields), policies, dict.fromkeys(refused, "damaged"))

    def run(self, seconds, status=Status.ON_TRACK, age_s=0.0):
        """The throttle at the box after that long. A status of None is a silent camera."""
        for _ in range(max(1, round(seconds * 60))):
            self.now_s += 1 / 60
            if status:
                self.frames += 1
                state = CarState(self.now_s, status, (self.now_s / 4 + 0.1) % 1, 0.25, track_id=TRACK)
                self.feed.newest = Sighting(self.frames, state, self.now_s - age_s, self.now_s)
            self.control.step(self.now_s)
        return self.box.throttle

    def outcomes(self, kind):
        return [record for _, record in self.records if isinstance(record, kind)]


@pytest.fixture
def bench(tmp_path, monkeypatch):
    bench = Bench(tmp_path)
    monkeypatch.setattr(visitor, "time", SimpleNamespace(monotonic=lambda: bench.now_s))
    bench.order()
    assert bench.run(0.5) == 0.1
    return bench


def test_nothing_moves_until_the_run_is_started(tmp_path):
    bench = Bench(tmp_path)
    assert bench.run(1) == 0
    assert bench.control.driver.waiting_for == "the run to be started"


def test_a_silent_camera_cuts_power_within_150_ms_and_is_no_crash(bench):
    assert bench.run(0.14, status=None) == 0
    assert bench.control.driver.waiting_for == "the camera"
    assert bench.run(0.1) == 0.1
    assert [event.kind for event in bench.outcomes(Event)] == [EventKind.SWAP, EventKind.FAULT]


def test_states_that_have_queued_drive_nothing(bench):
    assert bench.run(1, age_s=0.5) == 0


def test_a_stop_holds_until_a_new_run_and_survives_a_restart(bench, tmp_path):
    bench.control.stop()
    assert bench.box.throttle == bench.run(1) == 0
    restarted = Bench(tmp_path)
    restarted.order()
    assert restarted.run(2 * COUNTDOWN_S) == 0
    restarted.order(run=2)
    assert restarted.run(0.2) == 0.1


def test_an_interrupted_run_goes_on_only_after_a_countdown(bench, tmp_path):
    bench.memory.update(assignment=bench.watcher.orders.assignment)
    restarted = Bench(tmp_path)
    restarted.order()
    assert restarted.run(30, status=None) == restarted.run(COUNTDOWN_S - 1) == 0
    assert restarted.control.countdown_s == pytest.approx(1, abs=0.1)
    assert restarted.run(1.2) == 0.1


def test_a_candidate_that_crashed_stays_out_while_the_registry_knows_nothing_of_it(bench):
    bench.roster.enter(2, Trial(), "new")
    bench.order()
    assert bench.run(4) == 0.2
    bench.run(0.1, Status.OFF_TRACK)
    bench.order(revision=9)
    assert bench.run(1) == bench.run(8) == 0.1


def test_a_damaged_candidate_is_reported_and_the_champion_drives_on(bench):
    bench.roster.enter(2, Trial(), "new")
    bench.order(refused=[2])
    assert bench.run(8) == 0.1
    assert [(e.driver, e.detail) for e in bench.outcomes(Event) if e.kind is EventKind.STALL] == [(2, "damaged")]


def test_a_damaged_pin_has_no_stand_in(bench):
    bench.roster.pin(3, "by hand")
    bench.order(refused=[3])
    assert bench.run(0.1) == 0


def test_nothing_from_another_track_drives(bench):
    bench.order(track_id="rebuilt")
    bench.run(4)
    assert bench.control.driver.seat.policy is None


def test_a_show_keeps_its_records_apart(bench):
    bench.order(show=4)
    bench.records.clear()
    bench.run(9)
    assert {scope for scope, _ in bench.records} == {(TRACK, 4)}
    assert bench.outcomes(Lap)


def test_a_visitors_throttle_counts_only_in_a_turn_and_expires(bench):
    bench.control.visitor.steer(0.9)
    assert bench.run(0.1) == 0.1
    bench.order(visitor=True, mode=Mode.KIOSK)
    bench.control.visitor.steer(0.9)
    assert bench.run(0.1) == 0.9
    assert bench.run(0.07) == 0
    bench.box.hand_throttle = 0.4
    bench.run(0.2)
    bench.control.visitor.steer(None)
    assert bench.run(0.1) == 0.4
    assert bench.records[-1][1][2] == HUMAN


def test_a_box_that_is_unplugged_is_found_again_at_zero_throttle(bench):
    bench.box.plugged = False
    bench.run(0.2)
    assert "unplugged" in bench.control.driver.waiting_for
    stopping = threading.Event()
    threading.Thread(target=bench.control.power.run, args=[stopping], daemon=True).start()
    bench.box.plugged = True
    wait_until(lambda: "unplugged" not in bench.control.power.trouble, "the box to be armed")
    stopping.set()
    assert bench.box.throttle == 0
    assert bench.run(0.3) == 0.1


def test_an_error_in_the_box_halts_the_car_and_is_named(bench):
    bench.box.errors = ("the supply is too low",)
    assert bench.run(0.2) == 0
    assert "supply is too low" in bench.control.driver.waiting_for


@pytest.mark.parametrize("next_use", [Memory.heed_stop, Memory.update])
def test_a_stop_that_was_left_on_disk_while_the_controller_hung_ends_the_run(bench, tmp_path, next_use):
    bench.memory.update(assignment=bench.watcher.orders.assignment)
    Memory(tmp_path).stop_run()
    next_use(bench.memory)
    assert bench.run(0) == 0
    assert Memory(tmp_path).now.stopped_run == bench.control.stopped_run == 1
    bench.order(run=2)
    assert bench.run(0.2) == 0.1
