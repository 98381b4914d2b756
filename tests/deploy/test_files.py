"""What can be told from the deployment's files without running the stack."""

import json
import re
import runpy
import subprocess

import pytest
import yaml

from support import compose
from support.waiting import ROOT, program

DEPLOY = ROOT / "deploy"
EXAMPLE = (ROOT / ".env.example").read_text()
LONG_LIVED = {"vision", "controller", "learner", "registry", "redis", "prometheus", "grafana"}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    return compose.resolve(tmp_path_factory.mktemp("simulated"))


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    return compose.resolve(tmp_path_factory.mktemp("real"), EXAMPLE)


@pytest.fixture(params=["simulated", "real"])
def services(request):
    return request.getfixturevalue(request.param)["services"]


def published(services):
    ports = ((name, port) for name, service in services.items() for port in service.get("ports", ()))
    return {(name, port["host_ip"], port["published"]) for name, port in ports}


def test_every_service_is_checked_restarted_unprivileged_pinned_and_has_bounded_logs(services):
    assert set(services) >= LONG_LIVED
    for name, service in services.items():
        assert name == "secrets" or (service["restart"] == "unless-stopped" and service["healthcheck"]["test"])
        assert service["logging"]["options"].keys() == {"max-size", "max-file"}
        assert service["cap_drop"] == ["ALL"]
        assert not service.get("privileged")
        if service["image"] != services["secrets"]["image"]:
            assert re.search(r":v?\d+\.\d+\.\d+", service["image"])
            assert service["user"] not in ("0", "root")
    assert dict(compose.dockerfile_stages()[-1])["USER"] == "10001"


def test_only_the_pages_and_grafana_are_published_and_only_on_loopback(services):
    assert published(services) == {("registry", "127.0.0.1", "8000"), ("grafana", "127.0.0.1", "3000")}


def test_every_commented_setting_in_the_example_takes_effect(tmp_path):
    services = compose.resolve(tmp_path, re.sub(r"(?m)^#(?=[A-Z])", "", EXAMPLE).replace("1gb", "2gb"))["services"]
    assert published(services) == {("registry", "0.0.0.0", "8000"), ("grafana", "0.0.0.0", "3000")}
    assert services["controller"]["environment"]["NEUROSLOT_MAX_THROTTLE"] == "0.8"
    assert "2gb" in services["redis"]["command"]


def test_every_mounted_folder_exists(services):
    mounts = [mount for service in services.values() for mount in service["volumes"] if mount["type"] == "bind"]
    assert len(mounts) >= 3
    assert all((ROOT / mount["source"]).is_dir() for mount in mounts)


def test_a_real_track_shares_no_volume_with_the_simulator_and_never_starts_by_itself(simulated, real, tmp_path):
    assert "simulator" not in real["services"]
    names = [{volume["name"] for volume in project["volumes"].values()} for project in (simulated, real)]
    assert names[0].isdisjoint(names[1])
    registry = compose.resolve(tmp_path, EXAMPLE + "NEUROSLOT_START=true\n")["services"]["registry"]
    assert "--start" not in registry["command"]
    assert registry["environment"]["NEUROSLOT_START"] == "false"


def test_a_real_track_differs_only_in_its_devices_which_may_be_plugged_in_again(simulated, real):
    for name, device in (("vision", "/dev/v4l/by-id/usb-YOUR-CAMERA-video-index0"), ("controller", "pololu-usb")):
        service = real["services"][name]
        assert service["command"] == [*simulated["services"][name]["command"][:-1], device]
        assert {mount["target"] for mount in service["volumes"]} == {"/data", "/dev"}
        assert service["device_cgroup_rules"]
        assert "devices" not in service


def test_a_real_track_without_a_camera_is_refused(tmp_path):
    with pytest.raises(ValueError, match="name the camera"):
        compose.resolve(tmp_path, EXAMPLE.replace("NEUROSLOT_CAMERA", "#"))


def test_the_build_context_holds_just_what_the_dockerfile_copies():
    copies = [arguments for stage in compose.dockerfile_stages() for kind, arguments in stage if kind == "COPY"]
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in lines
    assert {line[1:] for line in lines if line.startswith("!")} == {
        source for arguments in copies for source in compose.copied_paths(arguments)[0]
    }


def test_grafana_is_pointed_at_the_mounted_dashboards_its_secret_and_prometheus(simulated):
    grafana = simulated["services"]["grafana"]
    mounts = {mount["target"]: mount["source"] for mount in grafana["volumes"]}
    provisioning = ROOT / mounts["/etc/grafana/provisioning"]
    (source,) = yaml.safe_load((provisioning / "datasources/prometheus.yml").read_text())["datasources"]
    (provider,) = yaml.safe_load((provisioning / "dashboards/neuroslot.yml").read_text())["providers"]
    assert source["url"] == "http://prometheus:{}".format(*simulated["services"]["prometheus"]["expose"])
    folder = provider["options"]["path"]
    dashboards = {f"{folder}/{path.name}": path.read_text() for path in (ROOT / mounts[folder]).iterdir()}
    assert grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"] in dashboards
    assert mounts[grafana["environment"]["GF_SECURITY_ADMIN_PASSWORD__FILE"].removesuffix("/password")]
    for text in dashboards.values():
        assert {panel["datasource"]["uid"] for panel in json.loads(text)["panels"]} == {source["uid"]}


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # Grafana 12 provisions the older schema
def test_the_committed_dashboards_are_current():
    generated = runpy.run_path(DEPLOY / "grafana/dashboards.py")["generate"]()
    committed = {path.name: path.read_text() for path in (DEPLOY / "grafana/dashboards").iterdir()}
    assert committed == generated, "run `make dashboards`"


def test_prometheus_accepts_its_configuration_and_every_alert_fires_when_it_should():
    cases = ROOT / "tests/deploy/alerts_test.yml"
    subprocess.run([program("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml"], check=True)
    subprocess.run([program("promtool"), "test", "rules", cases], check=True)
    alerts = re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/alerts.yml").read_text())
    assert alerts == re.findall(r'alertname="(\w+)"', cases.read_text())
