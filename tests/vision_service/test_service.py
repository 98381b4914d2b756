"""The service as a real process, with a map that was made from a film and stored."""

import itertools
import math
import signal
import subprocess
import time
from types import SimpleNamespace

import cv2
import grpc
import httpx
import numpy as np
import pytest

from neuroslot.driving import Driver, Seat
from neuroslot.errors import NeuroslotError
from neuroslot.ports import free_port
from neuroslot.rpc import WORKERS, bearer
from neuroslot.v1 import state_pb2
from neuroslot.v1 import vision_pb2 as pb
from neuroslot.v1.vision_pb2_grpc import VisionServiceStub
from neuroslot.wire import decode_state
from neuroslot_cli.stack.invocation import invocation
from neuroslot_simulator.film import Film, Script
from neuroslot_simulator.picture.look import Look
from neuroslot_simulator.rig import built_in_rig
from neuroslot_vision.service.camera import Camera, Frame
from neuroslot_vision.service.map_file import MapFile
from neuroslot_vision.service.pipeline import Pipeline
from neuroslot_vision.service.preview import Preview
from neuroslot_vision.service.settings import CameraSettings
from support.cameras import HEIGHT, WIDTH, MjpegCamera, card
from support.fakes import FakePit
from support.waiting import wait_until


def launch(data, camera, port, metrics_port):
    flags = {"--data": data, "--camera": camera, "--port": port, "--metrics-port": metrics_port, "--token": "open"}
    command = invocation("vision", *itertools.chain(*flags.items()))
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def map_a_track(data, source):
    with Camera(CameraSettings(camera=source.url)) as camera:
        pipeline = Pipeline(camera, map_file := MapFile(data))
    assert pipeline.lane() is None
    look = Look(width_px=400, height_px=240, frames_per_s=30)
    for shot in Film(built_in_rig("oval"), 25, look, Script(creep_laps=9)):
        pipeline.track(Frame(shot.frame, shot.time_s, time.monotonic(), b""))
        if mapped := pipeline.lane():
            map_file.flush()
            return mapped.lane
    pytest.fail("the lane was not mapped")


@pytest.fixture(scope="module")
def vision(tmp_path_factory):
    data, port, metrics_port = tmp_path_factory.mktemp("vision"), free_port(), free_port()
    with MjpegCamera() as source, grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        lane = map_a_track(data, source)
        process = launch(data, source.url.replace("//", "//admin:hunter2@") + "?pwd=hunter2", port, metrics_port)
        try:
            stub = VisionServiceStub(channel)
            stub.GetCamera(pb.GetCameraRequest(), wait_for_ready=True, timeout=120)
            yield SimpleNamespace(stub=stub, source=source, data=data, lane=lane, metrics_port=metrics_port)
            process.send_signal(signal.SIGTERM)
            log = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert process.returncode == 0, log
    assert "watching the camera" in log
    assert "hunter2" not in log


def report(vision):
    return vision.stub.GetCamera(pb.GetCameraRequest(), timeout=30)


def states(vision):
    return vision.stub.WatchStates(pb.WatchStatesRequest(), timeout=60)


def previews(vision):
    return vision.stub.WatchPreview(pb.WatchPreviewRequest(), timeout=60)


def metric(vision, name):
    text = httpx.get(f"http://127.0.0.1:{vision.metrics_port}/metrics", timeout=30, trust_env=False).text
    return float(text.partition(f"\nneuroslot_vision_{name} ")[2].split()[0])


def test_states_flow_in_order_with_times_on_the_monotonic_clock(vision):
    began_s = time.monotonic()
    messages = list(itertools.islice(states(vision), 10))
    assert (np.diff([message.state.time_s for message in messages]) > 0).all()
    assert began_s < messages[-1].state.time_s <= messages[-1].decoded_s < time.monotonic()
    assert (report(vision).width_px, report(vision).height_px) == (WIDTH, HEIGHT)


def test_the_map_survives_a_restart_and_so_does_a_moved_start_line(vision):
    assert vision.stub.GetLane(pb.GetLaneRequest()).lane == vision.lane
    for position, token, code in (
        (0.5, "wrong", grpc.StatusCode.UNAUTHENTICATED),
        (math.nan, "open", grpc.StatusCode.INVALID_ARGUMENT),
    ):
        with pytest.raises(grpc.RpcError) as refusal:
            vision.stub.MoveStartLine(pb.MoveStartLineRequest(position=position), metadata=bearer(token))
        assert refusal.value.code() == code
    vision.stub.MoveStartLine(pb.MoveStartLineRequest(position=0.25), metadata=bearer("open"))
    stored = MapFile(vision.data).load()
    assert (stored.start_line, stored.lane.track_id) == (0.25, vision.lane.track_id)
    assert vision.stub.GetLane(pb.GetLaneRequest()).start_line == 0.25


@pytest.mark.parametrize(("mode", "cause"), [("frozen", "is frozen"), ("silent", "a frame from the camera")])
def test_a_frozen_or_silent_camera_yields_no_state_and_is_shown_as_the_cause(vision, mode, cause):
    stream = states(vision)
    list(itertools.islice(stream, 10))
    vision.source.mode = mode
    try:
        shown = wait_until(lambda: cause in (text := report(vision).waiting_for) and text, "the cause")
        assert "hunter2" not in shown
        assert metric(vision, "camera_up") == 0
        with pytest.raises(grpc.RpcError) as nothing:
            next(vision.stub.WatchStates(pb.WatchStatesRequest(), timeout=0.3))
        assert nothing.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    finally:
        vision.source.mode, resumed_s = "live", time.monotonic()
    assert any(message.decoded_s > resumed_s for message in stream)
    assert cause not in report(vision).waiting_for


@pytest.mark.long
def test_a_halved_frame_rate_is_shown(vision):
    counted = metric(vision, "frames_total")
    wait_until(lambda: metric(vision, "frames_total") > counted + 200, "the usual rate to be known", every_s=0.2)
    vision.source.frames_per_s = 25
    try:
        wait_until(lambda: "rate has dropped" in "".join(report(vision).warnings), "the warning", every_s=0.2)
    finally:
        vision.source.frames_per_s = 50


def test_abandoned_streams_keep_out_no_newcomer_and_disturb_no_older_client(vision):
    controller = states(vision)
    next(controller)
    abandoned = []
    for open_stream in [states] * WORKERS + [previews] * (WORKERS // 2):
        abandoned.append(stream := open_stream(vision))
        next(stream)
    newest_s = next(states(vision)).state.time_s
    assert any(message.state.time_s > newest_s for message in controller)
    assert next(previews(vision)).width_px == WIDTH
    for stream in (controller, *abandoned):
        stream.cancel()
    wait_until(lambda: metric(vision, 'streams{kind="preview"}') == 0, "the streams to end")


def test_a_missing_camera_ends_the_service_with_one_line(tmp_path):
    process = launch(
        tmp_path, f"http://admin:hunter2@127.0.0.1:{(port := free_port())}/video", free_port(), free_port()
    )
    (line,) = process.communicate(timeout=60)[1].splitlines()
    assert process.returncode == 1
    assert line.startswith(f"error: cannot open the camera http://127.0.0.1:{port}: ")


def test_a_preview_is_encoded_only_when_asked_for_and_once_for_all(monkeypatch):
    encode, encoded = cv2.imencode, []
    spy = SimpleNamespace(**vars(cv2) | {"imencode": lambda *args: encoded.append(args[1].shape) or encode(*args)})
    monkeypatch.setattr("neuroslot_vision.service.preview.cv2", spy)
    preview = Preview(Frame(cv2.resize(card(0), (1920, 1080)), 0.0, 0.0, b"large"), state_pb2.CarState())
    assert not encoded
    assert preview.message() is preview.message()
    assert Preview(Frame(card(0), 0.0, 0.0, b"its own"), state_pb2.CarState()).message().jpeg == b"its own"
    assert (encoded, preview.message().width_px) == ([(540, 960, 3)], 1920)


def test_a_damaged_map_is_refused_and_left_alone(tmp_path):
    (path := tmp_path / "vision" / "map").parent.mkdir()
    path.write_bytes(b"half a map")
    with pytest.raises(NeuroslotError, match="vision/map"):
        MapFile(tmp_path).load()
    assert path.read_bytes() == b"half a map"


def test_a_map_that_cannot_be_saved_is_shown_and_saved_once_it_can_be(tmp_path):
    (obstacle := tmp_path / "vision").touch()
    (map_file := MapFile(tmp_path)).keep(b"a map")
    map_file.flush()
    assert "cannot be saved" in map_file.warning
    obstacle.unlink()
    map_file.flush()
    assert ((tmp_path / "vision" / "map").read_bytes(), map_file.warning) == (b"a map", "")


def test_a_camera_that_is_frozen_from_the_start_earns_no_power(tmp_path):
    with MjpegCamera() as source, Camera(CameraSettings(camera=source.url)) as camera:
        pipeline = Pipeline(camera, MapFile(tmp_path))
    driver = Driver(FakePit(Seat()))

    def throttle(number, image):
        pipeline.track(Frame(image, number / 30, time.monotonic(), b""))
        return driver.drive(decode_state(pipeline.states.after(0, 0)[1].state))

    assert {throttle(number, card(0)) for number in range(30)} == {0}
    assert "frozen" in driver.waiting_for
    assert [throttle(number, card(1)) for number in range(30, 40)][-1] > 0
