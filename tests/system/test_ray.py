"""Seeded sweeps on a real Ray, in a network that has nothing but loopback."""

import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import pytest

from neuroslot.redis_server import free_port
from support.network import ran_in_own_network
from support.stack import neuroslot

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


@pytest.mark.long
def test_sweeps_give_the_same_results_on_ray_as_on_local_processes(request, tmp_path, monkeypatch):
    if ran_in_own_network(request):
        return
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps Ray from looking for an outward address
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with local_ray() as address:
        on_ray = results(tmp_path / "ray", "--ray-address", address)
    assert "table2.csv" in on_ray[0]
    assert on_ray == results(tmp_path / "local")


def test_a_cluster_that_is_not_there_is_named_at_once(tmp_path):
    result = neuroslot(*REPRODUCE, "--out", tmp_path, "--ray-address", f"127.0.0.1:{free_port()}")
    assert "no Ray cluster answers" in result.stderr
