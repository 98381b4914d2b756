"""The Compose file's own commands, environment and health checks, run from what the Dockerfile installs."""

import json
import re
import runpy
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import redis

from neuroslot.policies.constant import constant_policy
from support import compose
from support.waiting import ROOT, wait_until

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

DASHBOARDS = [json.loads(path.read_text()) for path in sorted((ROOT / "deploy/grafana/dashboards").iterdir())]
QUERIES = [
    (f"{dashboard['title']}: {panel['title']}: {target['legendFormat']}", target)
    for dashboard in DASHBOARDS
    for panel in dashboard["panels"]
    if panel["type"] != "row"  # tests/carracing has the row's queries
    for target in panel["targets"]
]

http = httpx.Client(timeout=10, trust_env=False)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    project = compose.resolve(tmp_path_factory.mktemp("project"))
    image = compose.build_image(tmp_path_factory.mktemp("image"))
    stack = compose.Stack(project, image, tmp_path_factory.mktemp("stack"))
    try:
        stack.up()
        yield stack
    finally:
        stack.down()


def status(stack):
    return http.get(f"{stack.url('registry')}/api/v1/status").raise_for_status().json()


def write(stack, path, content=None):
    headers = {"Authorization": f"Bearer {(stack.volume('data') / 'token').read_text()}"}
    return http.post(f"{stack.url('registry')}/api/v1{path}", content=content, headers=headers)


def ask(stack, query):
    """The series that Grafana would be given for the last five minutes."""
    promql = query["expr"].replace("$__interval", "1s").replace("$__rate_interval", "4s").replace("$rig", "default")
    path = "query" if query.get("instant") else "query_range"
    span = {"start": time.time() - 300, "end": time.time(), "step": 1}
    answer = http.get(f"{stack.url('prometheus')}/api/v1/{path}", params={"query": promql, **span})
    return answer.raise_for_status().json()["data"]["result"]


def has_a_number(series):
    return any(value != "NaN" for each in series for _, value in each.get("values") or [each["value"]])


def test_with_no_other_step_the_car_laps_and_a_learnt_policy_is_promoted(stack):
    wait_until(lambda: status(stack)["champion_version"], "a champion", 400, 1)
    assert status(stack)["laps"] > 0
    wait_until(lambda: all(health["healthy"] for health in status(stack)["services"].values()), "every service")


def test_the_image_has_no_torch(stack):
    assert "No module named 'torch'" in stack.run("learner", "python", "-c", "import torch").stderr


def test_every_panel_and_the_promotion_marks_have_data(stack):
    def empty():
        # Nobody has driven by hand, so that record is rightly NaN.
        return [
            name
            for name, query in QUERIES
            if not (bool if '"human"' in query["expr"] else has_a_number)(ask(stack, query))
        ]

    wait_until(lambda: status(stack)["champion_version"], "a champion", 400, 1)
    constant = constant_policy(0.25, status(stack)["track_id"])
    version = write(stack, "/policies", constant.to_bytes()).raise_for_status().json()["version"]
    write(stack, f"/policies/{version}/pin").raise_for_status()
    deadline = time.monotonic() + 60
    wait_until(lambda: not empty() or time.monotonic() > deadline, "the panels", 90, 1)
    assert empty() == []
    promotions, rollbacks = (ask(stack, mark) for mark in DASHBOARDS[0]["annotations"]["list"])
    changes = [change["kind"] for change in http.get(f"{stack.url('registry')}/api/v1/history").json()]
    assert 0 < len(promotions[0]["values"]) <= changes.count("promoted")
    assert len(rollbacks) <= changes.count("rolled_back")


def test_every_metric_that_an_alert_reads_is_scraped(stack):
    names = set(re.findall(r"neuroslot_\w+", (ROOT / "deploy/prometheus/alerts.yml").read_text()))
    wait_until(lambda: ask(stack, {"expr": "sum(up) == 4", "instant": True}), "a scrape of every service")
    assert [name for name in names if not ask(stack, {"expr": name})] == []


def test_the_secrets_are_needed_kept_and_never_logged(stack):
    secrets = {name: (stack.volume("data") / name).read_text() for name in ("token", "redis-password")}
    secrets["grafana"] = (stack.volume("grafana-secret") / "password").read_text()
    assert len(set(secrets.values())) == 3
    with pytest.raises(redis.AuthenticationError):
        redis.Redis.from_url(stack.url("redis").replace("http", "redis")).ping()
    assert http.post(f"{stack.url('registry')}/api/v1/run/start").status_code == 401
    assert stack.run("secrets", *stack.services["secrets"]["command"]).returncode == 0
    assert write(stack, "/run/start").is_success
    assert (stack.volume("grafana-secret") / "password").read_text() == secrets["grafana"]
    assert not any(secret in stack.log(name) for name in stack.services for secret in secrets.values())


def test_the_smoke_check_passes_and_fails_without_grafana(stack, capsys):
    class GrafanaStandIn(BaseHTTPRequestHandler):
        """The two calls of Grafana's API that the check makes, answered from the real Prometheus."""

        def do_GET(self):
            self.answer({"dashboard": next(each for each in DASHBOARDS if self.path.endswith(f"/uid/{each['uid']}"))})

        def do_POST(self):
            (query,) = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["queries"]
            samples = [each.get("values") or [each["value"]] for each in ask(stack, query)]
            frames = [{"data": {"values": list(zip(*each, strict=True))}} for each in samples]
            self.answer({"results": {query["refId"]: {"frames": frames}}})

        def answer(self, content):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), GrafanaStandIn) as grafana:
        threading.Thread(target=grafana.serve_forever, daemon=True).start()
        stack.ports["grafana", "3000"] = grafana.server_port
        command = re.search(r"exec -T (registry python .*)", (ROOT / "Makefile").read_text())[1]
        done = stack.run(*command.split())
        grafana.shutdown()
    assert (done.returncode, done.stdout.count("ok  ")) == (0, 4), done.stdout + done.stderr
    smoke = runpy.run_path(ROOT / "deploy/smoke.py")["main"]
    assert smoke(stack.url("registry"), f"http://127.0.0.1:{grafana.server_port}", patience_s=0) == 1
    assert capsys.readouterr().out.count("FAIL") >= 2


def test_doctor_finds_the_running_stack_well_and_leaves_it_running(stack):
    report = stack.run("registry", "neuroslot", "doctor")
    assert "FAIL" not in re.sub(r"(?m)^.*camera.*$", "", report.stdout)  # a busy machine may film slowly
    assert re.search(r"ok +box +the controller has it", report.stdout), report.stdout + report.stderr
    assert re.search(r"ok +redis +it answers", report.stdout)
    assert status(stack)["running"]


def test_redis_comes_back_from_a_power_cut_that_left_zeros_in_its_log(stack):
    password = (stack.volume("data") / "redis-password").read_text()
    client = redis.Redis.from_url(stack.url("redis").replace("http", "redis"), password=password)
    stored = client.xlen("neuroslot:default:journal")
    stack.processes["redis"].kill()
    stack.processes["redis"].wait()
    assert not stack.is_healthy("redis")
    (log,) = stack.volume("redis").glob("*/*.incr.aof")
    log.write_bytes(log.read_bytes() + b"*3\r\n$6\r\nINC" + bytes(4000))
    stack.restart("redis")
    assert client.xlen("neuroslot:default:journal") >= stored > 0


def test_each_service_ends_on_sigterm_and_its_health_check_then_fails(stack):
    stack.down()
    for name, service in stack.services.items():
        assert stack.processes[name].returncode == 0, stack.log(name)
        assert "healthcheck" not in service or not stack.is_healthy(name)
