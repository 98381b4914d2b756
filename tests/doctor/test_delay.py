import math
import re
import subprocess

import httpx
import numpy as np
import pytest

from neuroslot.errors import NeuroslotError
from neuroslot.ports import free_port
from neuroslot_cli.doctor.delay import Nudger
from neuroslot_cli.stack.invocation import invocation
from neuroslot_vision.service.camera import Frame
from support.waiting import wait_until

FRAME_S = 1 / 60


class Bench:
    """A camera and a box on a clock of their own: a car under flicker and shadows, which the picture shows late."""

    def __init__(self, delay_s, stuck=False, spectator=False):
        self.now_s = self.throttle = self.powered_s = 0.0
        self.stuck, self.spectator = stuck, spectator
        self.places = [10] * (round(delay_s / FRAME_S) - 1 or 1)
        self.lag, self.noise = len(self.places), np.random.default_rng(0)

    def drive(self, throttle):
        self.throttle = throttle

    def read(self):
        pass

    def next_frame(self, timeout_s):
        self.now_s += FRAME_S
        self.powered_s += FRAME_S * (self.throttle > 0)
        self.places.append(self.places[-1] + 2 * (self.throttle > 0 and not self.stuck))
        image = self.noise.normal(90, 3, (30, 100, 3))
        image[10:18, self.places[-1 - self.lag] :][:, :16] = 200
        image[22:, round(self.now_s * 60) % 90 :][:, : 8 * self.spectator] = 10
        image *= 1 + 0.15 * math.sin(self.now_s * 125)
        image *= 0.8 + 0.2 * np.sin(np.arange(100) / 20 + self.now_s)[:, None]
        return Frame(image.astype(np.uint8), self.now_s, self.now_s, b"")

    def measure(self):
        return Nudger(self, self, 0.4, lambda: self.now_s).measure()


@pytest.mark.parametrize("delay_s", [0.05, 0.2, 0.8])
def test_a_known_delay_is_measured_with_no_more_than_a_nudge(delay_s):
    bench = Bench(delay_s)
    assert [bench.measure(), bench.measure()] == pytest.approx([delay_s] * 2, abs=FRAME_S / 2)
    assert bench.throttle == 0
    assert bench.powered_s < 0.7


def test_a_car_that_does_not_move_is_an_error_and_is_left_without_power():
    bench = Bench(0.05, stuck=True)
    with pytest.raises(NeuroslotError, match="nothing moved"):
        bench.measure()
    assert bench.throttle == 0
    assert bench.powered_s < 0.35


def test_the_car_gets_no_power_while_someone_moves_in_the_picture():
    bench = Bench(0.05, spectator=True)
    with pytest.raises(NeuroslotError, match="no still picture"):
        bench.measure()
    assert bench.powered_s == 0


@pytest.mark.long
def test_on_the_simulator_the_car_moves_only_when_the_delay_is_asked_for(doctor):
    url, box_port = f"http://127.0.0.1:{(port := free_port())}", free_port()
    flags = "--camera", f"{url}/camera.mjpg", "--box", f"pololu-serial:socket://127.0.0.1:{box_port}"

    def truth():
        try:
            return httpx.get(f"{url}/truth", trust_env=False, timeout=60).json()
        except httpx.ConnectError:
            return None

    command = invocation("simulator", port=port, box_port=box_port)
    with subprocess.Popen(command) as simulator:
        try:
            wait_until(truth, "the simulator", 90)
            doctor(*flags).says("ok", "box", "watchdog").says(r"\w+", "camera", r"gives [1-9]\d* frames")
            assert truth()["power_changes"] == []
            report = doctor(*flags, "--delay", "--max-throttle", 0.35).says("(ok|warn)", "delay", "ms from throttle")
            changes = [change["throttle"] for change in truth()["power_changes"]]
        finally:
            simulator.terminate()
    assert int(re.search(r"(\d+) ms from", report.text)[1]) > 10
    assert (max(changes), changes[-1]) == (0.35, 0)
    assert changes.count(0.35) >= 5
