"""One life of `neuroslot up`, on real processes, gRPC and Redis. The tests run in order on one stack."""

import signal

import httpx
import psutil
import pytest
import redis

from neuroslot.archive import rig_folder
from neuroslot.store import Store
from neuroslot_registry.registry import Registry
from support.stack import lapping_stack, neuroslot, next_lap, upload_constant


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with lapping_stack(tmp_path_factory.mktemp("stack")) as stack:
        yield stack


def test_it_prints_one_url_and_serves_the_console_there(stack):
    assert stack.banner.count("http://") == 1
    assert f"{stack.url}/ " in stack.banner
    assert "neuroslot" in httpx.get(stack.url).text


def test_the_car_learns_to_lap_faster_through_camera_and_box(stack):
    def policy_laps():
        return [lap for lap in reversed(stack.get("/laps")) if lap["policy_version"]]

    def has_learnt():
        laps = policy_laps()
        return len({lap["policy_version"] for lap in laps}) > 1 and laps[-1]["time_s"] < 0.9 * laps[0]["time_s"]

    stack.wait(has_learnt, "a later policy to lap a tenth faster than the first", timeout_s=120)
    reported = policy_laps()[-1]["time_s"]
    # The simulator's line is elsewhere on the lap, so its laps lie between ours while the pace changes.
    true = stack.truth()["laps"][-3:]
    assert min(true) - 0.3 < reported < max(true) + 0.1
    assert sum(len(chunk.transitions) for chunk in Store.connect(stack.settings).read_all()) > 50


def test_a_pinned_policy_drives_and_its_lap_time_is_the_true_one(stack):
    version = upload_constant(stack, 0.26)
    stack.post(f"/policies/{version}/pin")
    # Its first lap may begin at the pace of the policy before, and may be the last that the simulator has timed.
    stack.wait(lambda: len(stack.get("/laps", version=version)) >= 3, "three laps by the pinned policy")
    assert stack.get("/status")["driving_version"] == version
    assert stack.get("/laps", limit=1)[0]["time_s"] == pytest.approx(stack.truth()["laps"][-1], abs=0.04)


def test_a_crash_cuts_power_until_the_hand_has_gone_and_the_car_goes_on_by_itself(stack):
    crashes = stack.get("/status")["crashes"]
    stack.upset(crash="flung")
    stack.wait(lambda: stack.get("/status")["crashes"] == crashes + 1, "the crash to be counted")
    stack.wait(lambda: (truth := stack.truth())["on_track"] and truth["speed"] > 0.05, "the car to drive on")
    assert stack.truth()["power_under_hand_s"] == 0


@pytest.mark.parametrize("service", ["vision", "controller", "learner", "registry", "simulator"])
def test_every_service_has_metrics(stack, service):
    assert any(name.startswith(f"neuroslot_{service}_") for name in stack.metrics(service))


def test_all_listens_on_loopback_and_no_secret_is_logged(stack):
    sockets = [s for process in stack.processes().values() for s in process.net_connections() if s.status == "LISTEN"]
    assert {socket.laddr.ip.removeprefix("::ffff:") for socket in sockets} == {"127.0.0.1"}
    with pytest.raises(redis.AuthenticationError):
        redis.Redis.from_url(stack.settings.redis_url.get_secret_value()).ping()
    assert httpx.post(f"{stack.url}/api/v1/run/start").status_code == 401
    for secret in (stack.settings.api_token(), stack.settings.redis_password()):
        assert secret not in stack.log() + stack.banner


def test_stop_needs_neither_registry_nor_redis(stack):
    frozen = [stack.processes()[name] for name in ("registry", "redis")]
    for process in frozen:
        process.suspend()
    try:
        assert neuroslot("stop", "--data", stack.data).stdout == "Power is off.\n"
        assert stack.truth()["throttle"] == 0
    finally:
        for process in frozen:
            process.resume()
    stack.wait(lambda: not stack.get("/status")["running"], "the registry to learn of the stop")
    stack.post("/run/start")
    assert next_lap(stack)["policy_version"] == stack.get("/status")["pinned_version"]


def test_ctrl_c_cuts_power_first_and_leaves_no_process(stack):
    children = psutil.Process(stack.up.pid).children(recursive=True)
    stack.wait(lambda: stack.truth()["throttle"], "power")
    stack.up.send_signal(signal.SIGINT)
    truth = stack.wait(lambda: (now := stack.truth())["throttle"] == 0 and now, "power to go off")
    assert truth["power_changes"][-1]["cause"] == "command"
    assert stack.up.wait(timeout=30) == 0
    assert not any(process.is_running() for process in children)
    assert not Registry(rig_folder(stack.data, "default")).view.assignment.running
