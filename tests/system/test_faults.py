"""Faults on a running stack. Times are the simulator's own record of when its box changed the power."""

import shutil
import signal
import time

import numpy as np
import psutil
import pytest

from neuroslot.history import History
from neuroslot.policies.constant import constant_policy
from neuroslot.policies.kinds import build_policy
from neuroslot.ports import free_port
from neuroslot.registry_client import RegistryRefusal
from neuroslot.store import Store
from support.stack import LiveStack, lapping_stack, neuroslot, next_lap, upload_constant

pytestmark = pytest.mark.long
SAFE_THROTTLE = 0.26


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with lapping_stack(tmp_path_factory.mktemp("stack")) as stack:
        stack.wait(lambda: stack.get("/status")["champion_version"], "a champion", timeout_s=120)
        stack.registry.request("PUT", "/mode", json={"mode": "race"})
        stack.post(f"/policies/{upload_constant(stack, SAFE_THROTTLE)}/promote")
        yield stack


def under_way(stack):
    stack.wait(
        lambda: (truth := stack.truth())["throttle"] == SAFE_THROTTLE and truth["speed"] > 0.1, "the car to move"
    )


def power_off_s(stack, since_s, watch_s=0.6):
    stack.wait(lambda: stack.truth()["time_s"] > since_s + watch_s, "time to pass")
    return stack.power_off_after(since_s, watch_s)


def steps(stack):
    return np.concatenate([chunk.transitions for chunk in Store.connect(stack.settings).read_all()])


@pytest.mark.parametrize(
    ("service", "number", "limit_s"),
    [
        ("controller", signal.SIGKILL, 0.25),
        ("controller", signal.SIGSTOP, 0.25),
        ("vision", signal.SIGKILL, 0.15),
        ("vision", signal.SIGSTOP, 0.15),
    ],
)
def test_power_goes_off_when_control_is_lost_and_the_car_comes_back(stack, service, number, limit_s):
    under_way(stack)
    victim, crashes, struck_s = stack.processes()[service], stack.get("/status")["crashes"], time.monotonic()
    victim.send_signal(number)
    try:
        assert power_off_s(stack, struck_s) <= limit_s
    finally:
        if number is signal.SIGSTOP:
            victim.resume()
    next_lap(stack)
    assert stack.get("/status")["crashes"] == crashes


@pytest.mark.parametrize("camera", ["frozen", "silent"])
def test_a_dead_picture_cuts_power_shows_why_and_teaches_nothing(stack, camera):
    under_way(stack)
    timeouts = stack.truth()["timeouts_under_power"]
    stack.upset(camera=camera)
    try:
        assert power_off_s(stack, stack.truth()["camera_since_s"], watch_s=1.5) <= 0.15
        assert camera in stack.get("/status")["services"]["controller"]["waiting_for"]
        last = steps(stack)[-1]
        assert last["next_speed"] > 0.1
        assert not last["crashed"]
    finally:
        stack.upset(camera="live")
    next_lap(stack)
    assert stack.truth()["timeouts_under_power"] == timeouts


def test_after_a_stall_the_newest_state_is_used_and_the_others_are_counted(stack):
    skipped = stack.metrics("controller")["neuroslot_controller_skipped_states_total"]
    controller, struck_s = stack.processes()["controller"], time.monotonic()
    controller.suspend()
    power_off_s(stack, struck_s)
    controller.resume()
    next_lap(stack)
    assert stack.metrics("controller")["neuroslot_controller_skipped_states_total"] > skipped + 10
    assert steps(stack)["duration_s"].max() < 0.17


def test_at_half_the_frame_rate_laps_stay_right_and_control_stays_at_15_hz(stack):
    stack.upset(camera="dim")
    try:
        stack.wait(lambda: stack.get("/status")["services"]["vision"]["warnings"], "the drop to be shown")
        next_lap(stack)
        assert next_lap(stack)["time_s"] == pytest.approx(stack.truth()["laps"][-1], abs=0.04)
        assert steps(stack)["duration_s"][-45:].mean() == pytest.approx(1 / 15, rel=0.03)
    finally:
        stack.upset(camera="live")


def test_fifty_promotions_miss_no_tick(stack):
    under_way(stack)
    next_lap(stack)
    missed = stack.metrics("controller")["neuroslot_controller_missed_ticks_total"]
    for index in range(50):
        version = upload_constant(stack, SAFE_THROTTLE + (index + 1) * 1e-6)
        stack.post(f"/policies/{version}/promote")
    stack.wait(lambda: stack.get("/status")["driving_version"] == version, "the last one to drive")
    assert stack.metrics("controller")["neuroslot_controller_missed_ticks_total"] == missed


def test_a_half_copied_policy_is_refused_and_the_old_one_drives_on(stack):
    status = stack.get("/status")
    with pytest.raises(RegistryRefusal, match="copy it again"):
        stack.post("/policies", content=constant_policy(0.9, status["track_id"]).to_bytes()[:-9])
    assert next_lap(stack)["policy_version"] == status["champion_version"]


def test_laps_go_on_without_learner_registry_and_redis_and_each_is_stored_once(stack):
    under_way(stack)
    stored, true = stack.get("/status")["laps"], len(stack.truth()["laps"])
    up = psutil.Process(stack.up.pid)
    up.suspend()  # so that it restarts nothing yet
    try:
        for name in ("learner", "registry", "redis"):
            stack.processes()[name].kill()
        stack.wait(lambda: len(stack.truth()["laps"]) >= true + 3, "three laps without them")
    finally:
        up.resume()
    stack.wait(lambda: stack.get("/status")["laps"] >= stored + 2, "those laps to arrive")
    recorded = steps(stack)[["episode", "step"]]
    assert len(np.unique(recorded)) == len(recorded)
    assert stack.get("/status")["transitions_lost"] == 0


def test_a_stuck_car_gets_power_for_two_seconds_at_most(stack):
    def given_up():
        waiting_for = stack.get("/status")["services"]["controller"]["waiting_for"]
        return "check the car" in waiting_for and stack.truth()["throttle"] == 0

    def changes_since(time_s):
        return [change for change in stack.truth()["power_changes"] if change["time_s"] > time_s]

    version = upload_constant(stack, 0.6)
    stack.upset(stuck=1)
    stack.post(f"/policies/{version}/pin")
    try:
        stack.wait(given_up, "the cause")
        before_s = stack.truth()["power_changes"][-1]["time_s"]
        stack.post("/run/start")
        stack.wait(lambda: len(changes_since(before_s)) >= 2 and given_up(), "a second try, and the cause")
        on, off = changes_since(before_s)
        assert on["throttle"] > 0
        assert off["throttle"] == 0
        assert off["time_s"] - on["time_s"] <= 2
        assert version not in steps(stack)["driver"]
    finally:
        stack.registry.request("DELETE", "/pin")
        stack.upset(stuck=0)
        stack.post("/run/start")


def test_a_second_stack_cannot_take_the_data_folder(stack):
    assert "already up" in neuroslot("up", "--data", stack.data, "--port", free_port()).stderr


def test_a_redis_that_comes_back_empty_is_counted_and_the_car_drives_on(stack):
    up = psutil.Process(stack.up.pid)
    up.suspend()
    stack.processes()["redis"].kill()
    shutil.rmtree(next(stack.data.glob("*/appendonlydir")))
    up.resume()
    stack.wait(lambda: stack.get("/status")["transitions_lost"], "the loss to be shown")
    assert next_lap(stack)["time_s"] > 0


def test_after_a_power_cut_all_comes_back_and_the_car_moves_after_a_countdown(stack):
    def decisions(stack, version):
        policy, history = build_policy(stack.registry.fetch(version)), History()
        return [history.observe(x, 0.2, 0.0) or policy.throttle(history, None) for x in np.linspace(0, 0.99, 50)]

    learnt = next(policy["version"] for policy in stack.get("/policies", limit=1000) if policy["kind"] == "dyna-nfq")
    stack.post(f"/policies/{learnt}/pin")
    next_lap(stack)
    before, chosen, newest = (
        stack.get("/status"),
        decisions(stack, learnt),
        stack.get("/policies", limit=1)[0]["version"],
    )
    up = psutil.Process(stack.up.pid)
    for process in (up, *up.children(recursive=True)):
        process.kill()

    with LiveStack(stack.data, "--track", "oval") as again:
        again.wait(lambda: again.get("/status")["countdown_s"] > 1, "the countdown")
        assert not any(change["throttle"] for change in again.truth()["power_changes"])
        assert next_lap(again)["policy_version"] == learnt
        after = again.get("/status")
        kept = "running", "mode", "champion_version", "pinned_version", "track_id"
        assert [after[key] for key in kept] == [before[key] for key in kept]
        assert after["laps"] > before["laps"]
        assert decisions(again, learnt) == chosen
        assert upload_constant(again, 0.2) > newest

    with LiveStack(stack.data, "--track", "oval") as ended:
        ended.wait(lambda: not ended.get("/status")["running"], "the run to have ended with the stack")
        assert not any(change["throttle"] for change in ended.truth()["power_changes"])
        children = psutil.Process(ended.up.pid).children(recursive=True)
        ended.up.kill()
        gone = (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
        _, alive = psutil.wait_procs(children, timeout=15)
        assert [process for process in alive if process.status() not in gone] == []
