"""The commands, with real actors, Redis, registry and Prometheus."""

import json
import signal
import subprocess
from contextlib import contextmanager
from functools import partial

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from neuroslot import load_policy
from neuroslot.ports import free_port
from neuroslot_carracing import SHIPPED_POLICY
from neuroslot_carracing.run_record import read_checkpoint
from neuroslot_cli.stack.invocation import invocation
from support.registry_rig import TOKEN, RegistryProcess, policy, settings_for
from support.stack import neuroslot
from support.waiting import ROOT, program, wait_until

pytestmark = pytest.mark.long

wait_until = partial(wait_until, timeout_s=200, every_s=0.1)
http = httpx.Client(trust_env=False)


@contextmanager
def running(*command):
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def training(*flags):
    return running(*invocation("carracing", "train", *flags))


def metric(port, name):
    families = text_string_to_metric_families(http.get(f"http://127.0.0.1:{port}/metrics").text)
    return next((sample.value for family in families for sample in family.samples if sample.name == name), 0)


def empty_panels(port):
    row = json.loads((ROOT / "deploy/grafana/dashboards/learning.json").read_text())["panels"][-1]
    queries = [
        target["expr"].replace("$__rate_interval", "4s") for panel in row["panels"] for target in panel["targets"]
    ]
    try:
        answers = [http.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": each}) for each in queries]
        found = [answer.raise_for_status().json()["data"]["result"] for answer in answers]
    except httpx.HTTPError:
        return queries
    return [query for query, series in zip(queries, found, strict=True) if not series or series[0]["value"][1] == "NaN"]


def test_a_run_joins_a_stack_obeys_its_registry_stops_and_resumes_on_its_own(redis_server, tmp_path):
    settings, out, port, prometheus_port = (
        settings_for(tmp_path, redis_server.url),
        tmp_path / "out",
        free_port(),
        free_port(),
    )
    join = "--join", "--data", tmp_path, "--redis-url", redis_server.url, "--registry-url", settings.registry_url
    join += "--token", TOKEN
    scrape = {"job_name": "all", "static_configs": [{"targets": [f"127.0.0.1:{port}", f"127.0.0.1:{settings.port}"]}]}
    (config := tmp_path / "prometheus.yml").write_text(
        json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]})
    )
    listen = f"--web.listen-address=127.0.0.1:{prometheus_port}"
    with (
        running(program("prometheus"), f"--config.file={config}", f"--storage.tsdb.path={tmp_path / 'tsdb'}", listen),
        RegistryProcess(settings) as registry,
        training(*join, "--out", out, "--minutes", 30, "--validation-tracks", 8, "--metrics-port", port) as run,
    ):
        api, rig = registry.api, {"rig": "carracing"}

        def best_score():
            assert run.poll() is None, run.stdout.read()
            laps = api.get("/laps", params=rig)
            return max((1000 - 5 * lap["time_s"] for lap in laps.json()), default=0) if laps.is_success else 0

        wait_until(lambda: best_score() > 150, "a policy that has learnt to drive")
        changes = [change["kind"] for change in api.get("/history", params=rig | {"limit": 1000}).json()]
        assert changes.count("promoted") > 1
        wait_until(lambda: not empty_panels(prometheus_port), "data in every panel of the Grafana row", timeout_s=60)

        assert api.post("/policies", content=SHIPPED_POLICY.read_bytes()).status_code in (409, 422)
        for track_id in ("CarRacingV3", "club"):
            assert api.post("/policies", params=rig, content=policy(track_id=track_id)).status_code in (409, 422)

        shipped = api.post("/policies", params=rig, content=SHIPPED_POLICY.read_bytes()).json()["version"]
        api.post(f"/policies/{shipped}/pin", params=rig).raise_for_status()
        wait_until(lambda: metric(port, "neuroslot_carracing_practice_score") > 900, "the pinned policy's lap")
        assert metric(port, "neuroslot_carracing_driving_version") == shipped
        api.delete("/pin", params=rig).raise_for_status()
        api.post("/policies/1/promote", params=rig).raise_for_status()
        api.put("/mode", params=rig, json={"mode": "race"}).raise_for_status()
        wait_until(lambda: metric(port, "neuroslot_carracing_driving_version") == 1, "the champion to drive")

        run.send_signal(signal.SIGINT)
        assert "--resume" in run.communicate(timeout=200)[0] and run.returncode == 0
        assert not api.get("/status", params=rig).json()["running"]
        assert not registry.status()["track_id"] and not registry.status()["laps"]

    stopped = read_checkpoint(out)[0]
    assert "go on with --resume" in neuroslot("carracing", "train", "--out", out).stderr
    assert "has --skip 3" in neuroslot("carracing", "train", "--out", out, "--resume", "--skip", 2).stderr
    with training("--out", out, "--resume", "--minutes", (stopped.time_s + 1) / 48) as run:
        output = run.communicate(timeout=200)[0]
    assert run.returncode == 0, output
    resumed = read_checkpoint(out)[0]
    assert resumed.finished and resumed.updates >= stopped.updates > 0
    assert resumed.marks[: len(stopped.marks)] == stopped.marks and resumed.marks[-1].time_s > stopped.time_s
    assert resumed.marks[-1].score > 0, "it should have kept its weights"
    assert "data:image/gif" in (out / "report.html").read_text() and not (out / ".stack").exists()
    load_policy(out / "policy.safetensors")


def test_the_shipped_policy_laps_straight_away():
    result = json.loads(neuroslot("carracing", "evaluate", "--tracks", 1, "--json").stdout)
    assert result["laps"] == 1 and result["mean"] > 920


def test_a_slot_car_s_policy_is_not_evaluated(tmp_path):
    (path := tmp_path / "slot.safetensors").write_bytes(policy())
    assert "cannot drive CarRacing" in neuroslot("carracing", "evaluate", path).stderr
