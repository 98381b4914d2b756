"""What cannot work says so in one line."""

import socket

import psutil
import pytest

from neuroslot.ports import free_port
from support.stack import LiveStack, neuroslot


def refusal(tmp_path, *flags, port=None, **options):
    result = neuroslot("up", "--data", tmp_path, "--port", port or free_port(), *flags, **options)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert not [p for p in psutil.process_iter(["cwd"]) if str(tmp_path) in (p.info["cwd"] or "")]
    return line


def test_a_busy_port(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = refusal(tmp_path, port=port)
    assert f"port {port}" in line
    assert "--port" in line


def test_a_busy_port_on_ipv6(tmp_path):
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as taken:
        line = refusal(tmp_path, "--host", "::1", port=taken.getsockname()[1])
    assert "Address already in use" in line


def test_a_missing_redis_without_its_password(tmp_path):
    line = refusal(tmp_path, "--redis-url", f"redis://:hunter2@127.0.0.1:{free_port()}")
    assert "does not answer; start it" in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--max-throttle", "80"], "--max-throttle '80' will not do: input should be less than or equal to 1"),
        (["--method", "sac"], "'dyna-nfq' or 'nfq'"),
        (["--box", "carrera"], "'carrera' is not a box"),
    ],
)
def test_a_bad_setting(tmp_path, flags, words):
    assert words in refusal(tmp_path, *flags)


def test_a_bad_variable_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROSLOT_MAX_THROTTLE", "nan")
    assert "NEUROSLOT_MAX_THROTTLE 'nan'" in refusal(tmp_path)


def test_a_missing_camera_or_box(tmp_path):
    camera, box = tmp_path / "video9", tmp_path / "ttyACM9"
    line = refusal(tmp_path, "--camera", camera, "--box", f"pololu-serial:{box}")
    assert str(camera) in line or str(box) in line


def test_stop_says_so_when_no_controller_answers(tmp_path):
    result = neuroslot("stop", "--data", tmp_path, "--controller-address", f"127.0.0.1:{free_port()}")
    assert result.returncode == 1
    assert "no controller answers" in result.stderr


def test_doctor_finds_a_stack_well_that_has_not_seen_its_car_yet(tmp_path):
    with LiveStack(tmp_path) as stack:
        car = stack.wait(lambda: stack.get("/status")["car"], "a state")
        stack.wait(lambda: stack.get("/status")["services"]["learner"]["healthy"], "the learner")
        stack.wait(lambda: stack.get("/status")["services"]["vision"]["healthy"], "vision")
        said = neuroslot("doctor", "--data", tmp_path).stdout
    assert car["x_px"] is None
    assert ["ok", "registry", "running"] in [line.split()[:3] for line in said.splitlines()]
