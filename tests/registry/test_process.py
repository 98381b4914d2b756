"""The `registry` and `policies` commands."""

import json
import resource
import socket
import subprocess
import sys

import psutil
import pytest
from typer.testing import CliRunner

from neuroslot.errors import NeuroslotError
from neuroslot.policies.file import PolicyFile, PolicyInfo
from neuroslot_cli.main import app
from neuroslot_registry.server import serving
from support.registry_rig import TOKEN, TRACK, RegistryProcess, own_rig, policy, settings_for
from support.waiting import wait_until


def test_a_kill_and_a_disk_that_refuses_lose_nothing_and_never_restart_a_stopped_car(tmp_path, redis_server, recorder):
    with RegistryProcess(settings_for(tmp_path, redis_server.url), "--start") as registry:
        api = registry.api
        recorder.write(recorder.lap(0, 9.0))
        wait_until(lambda: registry.status()["laps"], "the lap")
        for throttle in (0.2, 0.3):
            api.post("/policies", content=policy(throttle))
        api.post("/policies/1/promote")
        api.post("/policies/2/pin")
        assert api.put("/mode", json={"mode": "race"}).json()["running"]

        psutil.Process(registry.process.pid).rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        recorder.write(recorder.lap(0, 8.0))
        for reply in (api.post("/policies", content=policy(0.4)), api.delete("/pin")):
            assert reply.status_code == 507 and "free space" in reply.json()["detail"]
        status = api.post("/run/stop").json()
        assert (status["running"], status["laps"], status["services"]["registry"]["healthy"]) == (False, 1, False)
        assert TOKEN not in registry.kill()

        registry.start()
        status = wait_until(lambda: (now := registry.status())["laps"] == 2 and now, "the lap that had to wait")
        kept = [status[name] for name in ("running", "mode", "champion_version", "pinned_version", "transitions")]
        assert kept == [False, "race", 1, 2, 16]
        assert api.post("/policies", content=policy(0.4)).json()["version"] == 3
        registry.process.terminate()
        assert registry.process.wait(20) == 0


def test_a_missing_redis_is_one_line_in_the_log(tmp_path, caplog):
    class ThreeTries:
        left = 3

        def is_set(self):
            return not self.left

        def wait(self, _):
            self.left -= 1

    own_rig(settings_for(tmp_path)).follower.journals.run(ThreeTries())
    (line,) = caplog.messages
    assert "does not answer; start it" in line


def test_a_busy_port_is_named(tmp_path):
    settings = settings_for(tmp_path)
    with socket.create_server(("127.0.0.1", settings.port)), pytest.raises(NeuroslotError, match=r"in use.*--port"):
        serving(settings, None, None).__enter__()


def test_the_policies_command_does_what_the_console_does(served, tmp_path):
    def policies(*words):
        flags = ["--registry-url", served.settings.registry_url, "--token", TOKEN]
        return CliRunner().invoke(app, ["policies", *map(str, words), *flags], catch_exceptions=False).output

    assert "no policies yet" in policies()
    info = PolicyInfo(kind="constant", track_id=TRACK, origin="\x1b[2J[bold]mine", parameters={"throttle": 0.2})
    PolicyFile(info).save(tmp_path / "first")
    (tmp_path / "second").write_bytes(policy(0.3))
    assert "Version 1 is a candidate" in policies("upload", tmp_path / "first")
    assert " [2J[bold]mine" in policies("show", 1)
    assert "Version 2 is a candidate" in policies("constant", 0.3)
    assert "That is version 2" in policies("upload", tmp_path / "second")
    policies("promote", 1)
    assert [line.split()[:2] for line in policies("list", "--limit", 1).splitlines()[1:3]] == [
        ["2", "candidate"],
        ["1", "champion"],
    ]
    assert "champion: 2" in policies("promote", 2)
    assert "pinned: 1" in policies("pin", 1)
    with pytest.raises(NeuroslotError, match="unpin it first"):
        policies("rollback")
    assert "pinned: none" in policies("unpin")
    assert "champion: 1" in policies("rollback")
    assert "Stopped, in race mode" in policies("mode", "race")
    assert "Running" in policies("start")
    assert "waiting for Redis" in policies("status")
    assert "rolled_back" in policies("history")
    assert [row["version"] for row in json.loads(policies("--json"))] == [2, 1]
    policies("download", 2, tmp_path)
    assert (tmp_path / "policy-2.safetensors").read_bytes() == policy(0.3)
    with pytest.raises(NeuroslotError, match="holds something else"):
        policies("download", 2, tmp_path / "first")


def test_the_policies_command_imports_nothing_heavy():
    code = "import sys, neuroslot_cli.commands.policies; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "redis", "grpc", "fastapi", "httpx", "rich"} & set(loaded)


@pytest.mark.long
def test_schemathesis_finds_nothing(tmp_path, redis_server, recorder, peers):
    peers.mapped = True
    settings = settings_for(tmp_path, redis_server.url, vision_address=peers.address, controller_address=peers.address)
    with RegistryProcess(settings) as registry:
        recorder.write(recorder.lap(1, 6.0), recorder.crash(1))
        wait_until(lambda: registry.status()["laps"], "the lap")
        for throttle in (0.2, 0.3):
            registry.api.post("/policies", content=policy(throttle))
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{settings.registry_url}/openapi.json"]
        command += ["--header", f"Authorization: Bearer {TOKEN}", "--max-examples=20", "--seed=1"]
        # The registry would dial whatever ports an enrolment names.
        command += ["--exclude-path=/api/v1/rig"]
        # Bytes fit the schema of an upload without being a policy.
        command += ["--checks=all", "--exclude-checks=positive_data_acceptance", "--phases=examples,coverage,fuzzing"]
        found = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert found.returncode == 0, found.stdout + found.stderr
