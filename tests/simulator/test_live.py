import socket
import threading

import cv2
import httpx
import numpy as np
import pytest

from neuroslot.errors import NeuroslotError
from neuroslot.ports import free_port
from neuroslot_simulator.live import LiveRig, Meddling
from neuroslot_simulator.picture.look import Look
from neuroslot_simulator.picture.renderer import Renderer
from neuroslot_simulator.race import Race
from neuroslot_simulator.rig import built_in_rig
from neuroslot_simulator.server import serve
from neuroslot_simulator.settings import SimulatorSettings
from neuroslot_vision.service.mjpeg import split_jpegs
from support.waiting import wait_until

QUARTER = b"\x83\x85\x00\x19"


class Bench:
    """A live rig on a clock that the test moves."""

    def __init__(self):
        self.now_s, rig = 100.0, built_in_rig().ideal()
        self.rig = LiveRig(Race(rig), Renderer(rig.track, Look(width_px=160, height_px=100)), lambda: self.now_s)

    def drive(self, seconds):
        for _ in range(round(seconds * 15)):
            self.rig.feed_box(QUARTER)
            self.now_s += 1 / 15
        return self.rig.truth()


def test_the_box_drives_the_car_until_its_watchdog_acts():
    bench = Bench()
    assert bench.drive(14)["laps"] == [pytest.approx(6.10, abs=0.005)]
    bench.now_s += 5
    truth = bench.rig.truth()
    assert (truth["speed"], truth["timeouts_under_power"]) == (0, 1)
    assert [change["time_s"] for change in truth["power_changes"]] == pytest.approx([100, 114 - 1 / 15 + 0.2])


def test_a_stuck_car_stands_under_power():
    bench = Bench()
    bench.rig.meddle(Meddling(stuck=True))
    truth = bench.drive(1)
    assert (truth["throttle"], truth["position"]) == (0.25, 0)


def test_power_under_the_marshals_hand_is_counted():
    bench = Bench()
    bench.rig.meddle(Meddling(crash="spun"))
    truth = bench.drive(5)
    assert (truth["crashes"], truth["on_track"]) == (1, True)
    assert 1.0 < truth["power_under_hand_s"] < 1.6


@pytest.fixture(scope="module")
def live():
    settings, stopping = SimulatorSettings(port=free_port(), box_port=free_port(), track="oval"), threading.Event()
    (thread := threading.Thread(target=serve, args=(settings, stopping))).start()
    with httpx.Client(base_url=f"http://127.0.0.1:{settings.port}", timeout=30, trust_env=False) as http:

        def answers():
            try:
                return http.get("/metrics").text
            except httpx.TransportError:
                return None

        assert "neuroslot_simulator_laps_total 0" in wait_until(answers, "the simulator")
        yield http, settings
    stopping.set()
    thread.join()


def test_the_camera_is_live_frozen_or_dim_on_request(live):
    http, _ = live

    def two_frames(mode):
        http.post("/", params={"camera": mode})
        with http.stream("GET", "/camera.mjpg") as response:
            parts = split_jpegs(response.iter_raw())
            return [cv2.imdecode(np.frombuffer(next(parts)[0], np.uint8), cv2.IMREAD_COLOR) for _ in range(3)][1:]

    lit, frozen, dim = map(two_frames, ("live", "frozen", "dim"))
    assert (lit[0] != lit[1]).any()
    assert (frozen[0] == frozen[1]).all()
    assert dim[0].mean() < 0.6 * lit[0].mean()


def test_bad_requests_and_web_pages_change_nothing(live):
    http, _ = live
    http.post("/?camera=live")
    for query in ("camera=off", "camera=frozen&hand=5000", "kamera=frozen"):
        assert http.post(f"/?{query}").status_code == 422
    assert http.post("/?camera=frozen", headers={"Origin": "http://example.org"}).status_code == 403
    assert http.get("/truth").json()["camera"] == "live"


def test_the_box_has_one_client_at_a_time(live):
    http, settings = live
    http.post("/?hand=2048")

    def connect():
        return socket.create_connection(("127.0.0.1", settings.box_port), timeout=30)

    with connect() as first:
        first.sendall(b"\xa1\x0d")
        assert first.recv(2) == (2048).to_bytes(2, "little")
        with connect() as second:
            assert second.recv(1) == b""
    with connect() as third:
        third.sendall(b"\xc2")
        assert len(third.recv(4)) == 4


def test_a_busy_port_names_its_flag(live):
    with pytest.raises(NeuroslotError, match="pick another with --box-port"):
        serve(SimulatorSettings(port=free_port(), box_port=live[1].box_port), threading.Event())
