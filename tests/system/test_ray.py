"""Seeded sweeps and CarRacing's actors on a real Ray, in a network that has nothing but loopback."""

import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import pytest

from neuroslot.cluster import standing_jobs
from neuroslot.errors import NeuroslotError
from neuroslot.offline import temporary_server
from neuroslot.ports import free_port
from neuroslot.settings import as_variable
from neuroslot_carracing.run_record import read_checkpoint
from neuroslot_carracing.streams import steps_store
from support.network import ran_in_own_network
from support.registry_rig import TOKEN, RegistryProcess, settings_for
from support.stack import neuroslot
from support.waiting import wait_until

REPRODUCE = "reproduce", "--runs=2", "--iterations=8", "--policies=3", "--transitions=1200", "--epochs=60"
SWEEP = "bench", "learning", "--seeds=2", "--minutes=0.5", "--laps=5", "--learners=dyna-nfq,nfq"


@contextmanager
def local_ray():
    flags = "--head --block --node-ip-address=127.0.0.1 --port=6390 --include-dashboard=false --disable-usage-stats"
    with tempfile.TemporaryDirectory() as folder:  # Ray's socket paths must be short.
        command = [sys.executable, "-um", "ray.scripts.scripts", "start", *flags.split(), f"--temp-dir={folder}"]
        command += ["--num-cpus=2", "--num-gpus=0", "--object-store-memory=200000000"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as head:
            try:
                assert any("Ray runtime started" in line for line in head.stdout)
                yield "127.0.0.1:6390"
            finally:
                head.terminate()


def succeeded(*arguments):
    result = neuroslot(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def results(folder, *flags):
    succeeded(*REPRODUCE, "--out", folder, *flags)
    # The sweep's last column is how long a round took.
    sweep = [line.rsplit(maxsplit=1)[0] for line in succeeded(*SWEEP, *flags).splitlines()]
    return {path.name: path.read_text() for path in folder.glob("*.csv")}, sweep


@pytest.fixture(autouse=True)
def ray_settings(monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps Ray from looking for an outward address
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))


@pytest.mark.long
def test_carracing_learns_from_two_actors_on_ray_and_hears_of_a_job_that_fails(request, tmp_path):
    if ran_in_own_network(request):
        return
    with local_ray() as address, temporary_server(tmp_path) as store:
        settings = settings_for(tmp_path, f"redis://127.0.0.1:{store.client.get_connection_kwargs()['port']}")
        join = "--join", "--data", tmp_path, "--redis-url", as_variable(settings.redis_url), "--token", TOKEN
        flags = "--actors", 2, "--minutes", 1, "--validation-tracks", 8, "--ray-address", address
        with RegistryProcess(settings):
            succeeded("carracing", "train", *join, "--registry-url", settings.registry_url, *flags, "--out", tmp_path)
        assert all(steps_store(store, "carracing", actor).transitions_stored() > 1000 for actor in (0, 1))
        record = read_checkpoint(tmp_path)[0]
        assert record.finished and record.updates > 0 and record.marks

        with standing_jobs(address, int, [("no number",)]) as check, pytest.raises(NeuroslotError, match="no number"):
            wait_until(check, "the failure", timeout_s=60)


@pytest.mark.long
def test_sweeps_give_the_same_results_on_ray_as_on_local_processes(request, tmp_path):
    if ran_in_own_network(request):
        return
    with local_ray() as address:
        on_ray = results(tmp_path / "ray", "--ray-address", address)
    assert "table2.csv" in on_ray[0]
    assert on_ray == results(tmp_path / "local")


def test_a_cluster_that_is_not_there_is_named_at_once(tmp_path):
    result = neuroslot(*REPRODUCE, "--out", tmp_path, "--ray-address", f"127.0.0.1:{free_port()}")
    assert "no Ray cluster answers" in result.stderr
