import threading

import pytest
from typer.testing import CliRunner

from neuroslot.environment import DEFAULT_ENV, make_env
from neuroslot.errors import NeuroslotError
from neuroslot.evaluation import evaluate
from neuroslot.logs import write_steps
from neuroslot.policies.file import PolicyFile
from neuroslot_cli.main import app
from neuroslot_registry.server import serving
from support.random_driving import random_driving
from support.registry_rig import TOKEN, TRACK, Peers, client_for, settings_for
from support.stack import LiveStack, neuroslot


def train(*arguments):
    return CliRunner().invoke(app, ["train", *map(str, arguments)], catch_exceptions=False).stdout


@pytest.fixture
def log(tmp_path):
    write_steps(tmp_path / "log.csv", random_driving(6000))
    return tmp_path / "log.csv"


def test_screening_keeps_a_policy_that_laps_faster_than_the_constant_throttle(log, tmp_path):
    said = train("--from", log, "--iterations", 60, "--candidates", 40, "--env", DEFAULT_ENV, "--out", tmp_path)
    policy = PolicyFile.read(tmp_path / "policy.safetensors")
    result = evaluate(make_env(DEFAULT_ENV), policy, laps=2, seed=0)
    assert (result.crashes, result.track_id) == (0, policy.info.track_id)
    assert result.mean_lap_s < 6.0
    assert f"in {result.mean_lap_s:.2f} s" in said
    assert (tmp_path / "report.html").read_text().count("clean laps") == int(said.split(" of 40 ")[0].split()[-1])
    assert len(list(tmp_path.glob("candidates/*.safetensors"))) == 40


def test_csv_and_parquet_give_the_same_policy_and_it_is_called_unscreened(log, tmp_path):
    write_steps(log.with_suffix(".parquet"), random_driving(6000))
    for kind in ("csv", "parquet"):
        said = train("--from", log.with_suffix(f".{kind}"), "--iterations", 2, "--out", tmp_path / kind)
        assert "unscreened" in said
    assert len({path.read_bytes() for path in tmp_path.glob("*/policy.safetensors")}) == 1


def test_flags_that_would_be_ignored_are_refused(log, tmp_path):
    with pytest.raises(NeuroslotError, match="--from takes --method nfq"):
        train("--from", log, "--method", "dyna-nfq", "--out", tmp_path)
    with pytest.raises(NeuroslotError, match="go with --from"):
        train("--iterations", 3, "--out", tmp_path)


def test_nothing_is_sent_to_a_stopped_track_or_to_another_one(log, tmp_path):
    peers = Peers()
    settings = settings_for(tmp_path, vision_address=peers.address, controller_address=peers.address)
    write_steps(log, random_driving(600), "elsewhere")
    flags = "--from", log, "--screen", "track", "--registry-url", settings.registry_url, "--token", TOKEN
    with serving(settings, threading.Event(), lambda app, service: None) as service, client_for(settings) as api:
        service.own.registry.see_track(TRACK)
        with pytest.raises(NeuroslotError, match="the run is stopped"):
            train(*flags, "--out", tmp_path)
        api.post("/run/start").raise_for_status()
        with pytest.raises(NeuroslotError, match="from track elsewhere"):
            train(*flags, "--out", tmp_path)
        assert api.get("/policies").json() == []
    peers.server.stop(0)


@pytest.mark.long
def test_live_policies_drive_and_offline_ones_from_their_data_get_trial_laps(tmp_path):
    with LiveStack(tmp_path / "data", "--start", "--track", "oval", "--method", "nfq", "--sampling", "nps") as stack:
        stack.wait(lambda: len(stack.get("/policies")) >= 3, "two NFQ policies to have had their trials", 200)
        flags = "--from", "redis", "--data", stack.data, "--iterations", 5, "--candidates", 1, "--screen", "track"
        run = neuroslot("train", *flags, "--out", tmp_path)
        assert run.returncode == 0, run.stderr
        (tried,) = (policy for policy in stack.get("/policies") if policy["origin"].startswith("offline"))
    assert tried["laps"] + tried["crashes"] + tried["stalls"] > 0
    assert f"version {tried['version']}: " in (tmp_path / "report.html").read_text()
