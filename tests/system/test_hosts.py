"""A rig on one host; its Redis, registry and learner on another, 20 ms away, over TLS."""

import subprocess
from contextlib import ExitStack

import grpc
import numpy as np
import pytest
import trustme

from neuroslot.records import Lap
from neuroslot.registry_client import RegistryAway, RegistryClient
from neuroslot.rpc import open_channel
from neuroslot.settings import StackSettings
from neuroslot.store import Store, StoreError
from neuroslot.v1 import controller_pb2, controller_pb2_grpc
from neuroslot_cli.stack.invocation import invocation
from support.network import HERE, THERE, OtherHost, ran_in_own_network
from support.stack import lapping_stack, next_lap


def certificates(folder):
    authority = trustme.CA()
    issued = authority.issue_cert(HERE, THERE, "127.0.0.1")
    folder.mkdir()
    for blob, name in (
        (authority.cert_pem, "ca"),
        (issued.cert_chain_pems[0], "cert"),
        (issued.private_key_pem, "key"),
    ):
        blob.write_to_path(folder / f"{name}.pem")
    return folder


def run_there(exits, host, *arguments):
    command = [*host.enter, *invocation(*arguments)]
    process = exits.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
    exits.callback(process.terminate)
    return process


@pytest.mark.long
def test_the_car_drives_on_through_a_cut_link_and_nothing_is_lost(request, tmp_path, monkeypatch):
    if ran_in_own_network(request):
        return
    monkeypatch.setenv("NEUROSLOT_TOKEN", "shared by both hosts")
    monkeypatch.setenv("NEUROSLOT_TLS", str(certificates(tmp_path / "tls")))
    office, host = tmp_path / "office", OtherHost(delay_s=0.02)
    with ExitStack() as exits:
        exits.callback(host.close)
        up = run_there(exits, host, "up", "--data", office, "--host", THERE, "--redis-port", 6379, "--no-learner")
        assert f"https://{THERE}:8000/" in up.stdout.readline().decode()
        run_there(exits, host, "learner", "--data", office, "--rig", "far")
        redis_url = f"rediss://:{(office / 'redis-password').read_text()}@{THERE}:6379"
        joining = "--rig", "far", "--registry-url", f"https://{THERE}:8000", "--redis-url", redis_url, "--host", HERE
        stack = exits.enter_context(lapping_stack(tmp_path / "track", *joining, "--no-learner"))
        stack.wait(lambda: stack.get("/status")["champion_version"], "the far learner to make a champion")
        assert all(health["healthy"] for health in stack.get("/status")["services"].values())
        assert stack.get("/status", rig="default")["laps"] == 0

        host.cut, laps = True, len(stack.truth()["laps"])
        stack.wait(lambda: len(stack.truth()["laps"]) >= laps + 4, "four laps with the link cut")
        assert stack.metrics("controller")["neuroslot_controller_transitions_buffered"] > 0
        host.cut = False
        stack.wait(lambda: stack.metrics("controller")["neuroslot_controller_redis_up"], "the link to heal")
        next_lap(stack)
        stack.post("/run/stop")

        def all_arrived():
            chunks = list(Store.connect(stack.settings).read_all())
            steps = np.concatenate([chunk.transitions[["episode", "step"]] for chunk in chunks])
            timed = sum(isinstance(outcome, Lap) for chunk in chunks for outcome in chunk.outcomes)
            assert (len(np.unique(steps)), sum(chunk.missed for chunk in chunks)) == (len(steps), 0)
            status, sent = stack.get("/status"), stack.metrics("controller")
            counts = status["transitions"], sent["neuroslot_controller_transitions_stored_total"], status["laps"]
            return counts == (len(steps), len(steps), timed)

        stack.wait(all_arrived, "every record to be stored and counted")

        keys = stack.settings.link_keys()
        stranger = open_channel(stack.settings.controller_address, keys._replace(token="a guess"))
        with pytest.raises(grpc.RpcError) as refusal:
            controller_pb2_grpc.ControllerServiceStub(stranger).GetDrive(controller_pb2.GetDriveRequest(), timeout=10)
        assert refusal.value.code() is grpc.StatusCode.UNAUTHENTICATED
        mistrusting = StackSettings(data=stack.data, tls=certificates(tmp_path / "other"))
        with pytest.raises(RegistryAway, match="not trusted"):
            RegistryClient(mistrusting).assignment()
        with pytest.raises(StoreError, match="not trusted"):
            Store.connect(mistrusting).last_id()
