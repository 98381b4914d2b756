import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import cv2
import numpy as np
import pytest

from neuroslot.ports import free_port
from neuroslot.rpc import bind_server
from neuroslot.settings import Keys, stored_secret
from neuroslot.v1 import controller_pb2, controller_pb2_grpc
from neuroslot_cli.doctor.containers import SERVICES
from neuroslot_controller.boxes import open_box
from neuroslot_simulator.box import PololuBox
from support.serial_line import SerialLine
from support.usb_backend import Board


def test_a_computer_with_no_hardware_is_fit_for_the_simulator_and_nothing_is_created(doctor, tmp_path):
    report = doctor("--data", tmp_path / "new/data")
    report.says("skip", "camera", "--camera").says("skip", "box", "--box").says("skip", "containers", "no Docker")
    report.says("ok", "redis", "will start").says("ok", "port", "free").says("ok", "permissions", "written")
    assert not (tmp_path / "new").exists()


def test_a_new_pololu_fails_until_it_is_fixed_and_never_gets_power(doctor, bus, monkeypatch):
    board = bus.plug(Board())
    monkeypatch.setenv("NEUROSLOT_FIX", "1")
    doctor().says("FAIL", "box", "watchdog is off.*doctor --fix")
    assert board.flash_writes == 0
    doctor("--fix").says("ok", "box", "fixed: set the watchdog .* to 200 ms").says("ok", "box", "supply 14.8 V")
    assert "fixed" not in doctor("--fix").text
    assert (board.timeout_ms, board.speed, bus.open_handles) == (200, 0, 0)


def test_a_box_that_is_missing_unpowered_or_faulty_fails_with_its_remedy(doctor, bus):
    doctor("--box", "pololu-usb").says("FAIL", "box", "not plugged in; check its USB cable")
    doctor("--box", "k8055").says("FAIL", "box", "give pololu-usb")
    board = bus.plug(Board(timeout_ms=200))
    board.fail(8, lasting=True)
    doctor().says("FAIL", "box", "short circuit.*wiring")
    board.supply_mv = 0
    doctor().says("FAIL", "box", "no power; connect its supply")


def test_a_serial_box_is_proven_and_one_that_is_in_use_is_left_alone(doctor, tmp_path):
    line = SerialLine(PololuBox(time.monotonic()), tmp_path / "box")
    line.box.hand = 2048
    driver = open_box(f"arduino:{line.path}")
    try:
        doctor("--box", f"arduino:{line.path}").says("ok", "box", "watchdog cuts power.*hand throttle at 50%")
        driver.arm()
        heard = len(line.heard)
        doctor("--box", f"arduino:{line.path}", "--fix").says("warn", "box", "another controller")
        assert b"\xc2\xc2" not in line.heard[heard:]
    finally:
        driver.close()
        line.unplug()


def test_a_running_controllers_box_is_judged_by_its_word_and_not_touched(doctor, bus):
    class Controller(controller_pb2_grpc.ControllerServiceServicer):
        Stop = Steer = None

        def GetDrive(self, request, context):
            return controller_pb2.GetDriveResponse(waiting_for="the run to be started", warnings=warnings)

    warnings, port, board = [], free_port(), bus.plug(Board())
    server = bind_server("127.0.0.1", port, Keys(""))
    controller_pb2_grpc.add_ControllerServiceServicer_to_server(Controller(), server)
    server.start()
    address = "--controller-address", f"127.0.0.1:{port}"
    try:
        report = doctor(*address, "--fix", "--delay").says("ok", "box", "the controller has it")
        report.says("ok", "controller", "the run to be started").says("FAIL", "registry", "start it")
        report.says("FAIL", "delay", "while the stack runs")
        warnings.append("the box: its watchdog is off")
        doctor(*address).says("FAIL", "box", "its watchdog is off")
        assert board.motor_commands == 0
        doctor(*address, "--fix").says("ok", "box", "fixed")
    finally:
        server.stop(0).wait()


def test_a_camera_that_is_slow_dark_and_frozen_is_found_out(doctor, tmp_path, monkeypatch):
    monkeypatch.setattr("neuroslot_cli.doctor.devices.WATCH_S", 1.2)
    film = cv2.VideoWriter(str(tmp_path / "slow.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 8, (64, 48))
    for _ in range(200):
        film.write(np.full((48, 64, 3), 5, np.uint8))
    film.release()
    report = doctor("--camera", tmp_path / "slow.avi").says("FAIL", "camera", r"64x48, gives \d frames a second; add")
    report.says("warn", "camera", "repeat").says("warn", "camera", "nearly black")


def test_a_camera_that_cannot_be_opened_fails_without_showing_its_password(doctor):
    report = doctor("--camera", f"http://me:hunter2@127.0.0.1:{free_port()}/video")
    assert "hunter2" not in report.says("FAIL", "camera", "cannot open").text


def test_a_taken_port_a_full_disk_and_a_folder_that_is_a_file_fail(doctor, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2**20))
    (tmp_path / "file").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        report = doctor("--port", taken.getsockname()[1], "--data", tmp_path / "file/data")
    report.says("FAIL", "port", "in use.*--port").says("FAIL", "disk", "free some space")
    report.says("FAIL", "permissions", "cannot write.*--data")


def test_a_secret_that_others_can_read_fails_until_it_is_fixed(doctor, tmp_path):
    token = stored_secret(tmp_path / "token")
    (tmp_path / "token").chmod(0o644)
    assert token not in doctor().says("FAIL", "permissions", "other users can read").text
    doctor("--fix").says("ok", "permissions", "fixed")
    assert (tmp_path / "token").stat().st_mode & 0o777 == 0o600


def test_redis_must_answer_and_be_set_to_lose_nothing(doctor, redis_server):
    named, client = ("--redis-url", redis_server.url), redis_server.store().client
    doctor(*named).says("ok", "redis", "it answers")
    client.config_set("maxmemory", 1)
    doctor(*named).says("FAIL", "redis", "out of memory")
    client.config_set("maxmemory-policy", "allkeys-lru")
    doctor(*named).says("FAIL", "redis", "noeviction")
    client.config_set("appendonly", "no")
    doctor(*named).says("FAIL", "redis", "appendonly")
    redis_server.kill()
    doctor(*named).says("FAIL", "redis", "does not answer")


@pytest.fixture
def containers(doctor, monkeypatch):
    """Their states, as a stand-in for the Docker engine's API serves them."""

    def state(status, health="healthy"):
        facts = {"Status": status, "Running": status != "exited", "OOMKilled": False, "ExitCode": 0}
        return facts | {"Health": {"Status": health}}

    class Engine(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            if url.path == "/version":
                answer = {"ApiVersion": "1.47"}
            elif url.path.endswith("/containers/json"):
                labels = json.loads(parse_qs(url.query)["filters"][0])["label"]
                answer = [{"Id": name} for name in states if "com.docker.compose.project=neuroslot-track" in labels]
            else:
                name = url.path.split("/")[-2]
                labels = {"com.docker.compose.service": name}
                answer = {"Id": name, "State": state(*states[name]), "Config": {"Labels": labels}}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    states = dict.fromkeys(SERVICES, ("running",)) | {"secrets": ("exited",)}
    with ThreadingHTTPServer(("127.0.0.1", 0), Engine) as engine:
        threading.Thread(target=engine.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{engine.server_port}")
        yield states
        engine.shutdown()


def test_each_container_that_is_unwell_is_named(doctor, containers):
    doctor().says("ok", "containers", "every container of neuroslot-track")
    containers.update(vision=("running", "unhealthy"), controller=("restarting",), grafana=("running", "starting"))
    del containers["learner"]
    report = doctor().says("FAIL", "containers", "vision is unhealthy; see `docker compose logs vision`")
    report.says("FAIL", "containers", "controller is restarting").says("FAIL", "containers", "learner has no container")
    report.says("warn", "containers", "grafana is still starting")
    containers.update(dict.fromkeys(containers, ("exited",)))
    doctor().says("skip", "containers", "is stopped")
