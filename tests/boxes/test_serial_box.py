import math
import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroslot.box import BoxError, BoxReading
from neuroslot.errors import NeuroslotError
from neuroslot_controller.boxes import open_box, serial_box, serial_port, smc
from neuroslot_simulator.box import PololuBox
from support.serial_line import SerialLine
from support.waiting import wait_until


@pytest.fixture
def plug(tmp_path):
    lines = []

    def plug(name="box", timeout_s=0.2, deaf_s=0.0):
        lines.append(SerialLine(PololuBox(time.monotonic(), timeout_s), tmp_path / name, deaf_s))
        return lines[-1]

    yield plug
    for line in lines:
        line.unplug()


@pytest.fixture
def line(plug):
    return plug()


@pytest.fixture
def box(opened, line):
    """Driving at half throttle, with the watchdog then made too slow for a busy machine to trip it."""
    box = opened(f"pololu-serial:{line.path}")
    box.arm()
    line.box.timeout_s = 1000
    drive_until(box, 0.5, lambda _: line.box.throttle == 0.5)
    return box


def drive_until(box, throttle, condition):
    wait_until(lambda: box.drive(throttle) or condition(box.read()), "the box", every_s=0.005)


@pytest.mark.parametrize(
    "spec",
    ["", "k8055", "arduino", "pololu-serial:", "arduino:socket://host", "arduino:socket://host:70000", "arduino:x://y"],
)
def test_a_bad_spec_is_refused_at_once(spec):
    with pytest.raises(NeuroslotError, match=r"give|as in"):
        open_box(spec)


def test_a_missing_port_fails_only_when_armed_and_says_what_to_check(opened, tmp_path):
    box = opened(f"arduino:{tmp_path}/nothing")
    with pytest.raises(BoxError, match=r"No such file.*check the port's name"):
        box.arm()


@given(st.floats())
def test_any_throttle_becomes_a_speed_that_the_box_accepts(throttle):
    expected = 0 if math.isnan(throttle) else min(max(throttle, 0), 1) * 3200
    assert abs(smc.speed_of(throttle) - expected) <= 0.5


def test_it_reads_the_hand_throttle_and_supply_and_closing_cuts_power(box, line):
    assert box.read().hand_throttle is None
    line.box.hand, line.box.supply_mv = 4095, 12_000
    drive_until(box, 0.5, lambda reading: reading == BoxReading(1.0, 12.0, ()))
    box.close()
    wait_until(lambda: line.box.throttle == 0, "power off")
    assert line.box.changes[-1].cause == "command"


@pytest.mark.parametrize("timeout_s", [0, 0.27])
def test_a_watchdog_that_is_off_or_slow_is_refused_and_the_car_never_moves(opened, plug, timeout_s):
    line = plug(timeout_s=timeout_s)
    box = opened(f"pololu-serial:{line.path}")
    with pytest.raises(BoxError, match="watchdog"):
        box.arm()
    with pytest.raises(BoxError, match="not armed"):
        box.drive(1.0)
    assert not line.box.changes


def test_oversleeping_does_not_let_a_slow_watchdog_pass(opened, plug, monkeypatch):
    line = plug(timeout_s=0.3)
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda seconds: time.sleep(seconds + 0.15))
    monkeypatch.setattr(serial_box, "time", clock)
    monkeypatch.setattr(serial_box, "ARM_S", 0.6)
    with pytest.raises(BoxError, match="could not time the watchdog"):
        opened(f"pololu-serial:{line.path}").arm()
    assert line.box.watchdog_trips > 0


def test_nothing_but_a_handshake_is_sent_until_the_board_has_booted(opened, plug):
    line = plug(deaf_s=0.4)
    opened(f"arduino:{line.path}").arm()
    assert line.heard.startswith(b"\xc2" * 4)
    assert not line.box.changes


def test_a_port_with_no_box_on_it_hears_only_handshakes(opened, plug, monkeypatch):
    monkeypatch.setattr(serial_box, "HANDSHAKE_S", 0.1)
    line = plug(deaf_s=math.inf)
    with pytest.raises(BoxError, match="does not answer"):
        opened(f"arduino:{line.path}").arm()
    assert set(line.heard) <= {0xC2}


def test_slow_replies_neither_fail_the_proof_nor_mix_up_values(opened, line):
    line.reply_delay_s, line.box.hand = 0.08, 0
    box = opened(f"pololu-serial:{line.path}")
    box.arm()
    line.box.timeout_s, line.box.hand = 1000, 4095
    seen = set()
    drive_until(box, 0.5, lambda reading: seen.add((reading.hand_throttle, reading.supply_v)) or reading.hand_throttle)
    assert seen == {(0.0, 14.8), (1.0, 14.8)}


def test_the_car_is_driven_on_while_a_reply_is_late(box, line, monkeypatch):
    monkeypatch.setattr(serial_box, "SILENT_S", 1000)
    line.holding_replies = True
    drive_until(box, 0.75, lambda _: line.box.throttle == 0.75)
    line.box.supply_mv = 9000
    assert {box.read().supply_v for _ in range(20)} == {14.8}
    line.holding_replies = False
    drive_until(box, 0.75, lambda reading: reading.supply_v == 9.0)


@pytest.mark.parametrize("spoil", [lambda reply: reply[1:], lambda reply: b"\x07" + reply], ids=["lost", "stray"])
def test_a_reply_with_a_byte_lost_or_gained_is_thrown_away(box, line, spoil):
    line.spoil_next_reply = spoil
    seen = set()
    drive_until(box, 0.5, lambda reading: seen.add(reading.supply_v) or not line.spoil_next_reply)
    line.box.supply_mv = 9000
    drive_until(box, 0.5, lambda reading: seen.add(reading.supply_v) or reading.supply_v == 9.0)
    assert seen == {14.8, 9.0}


def test_a_box_that_stops_answering_is_dropped_without_power(box, line, monkeypatch):
    monkeypatch.setattr(serial_box, "SILENT_S", 0.05)
    line.holding_replies = True
    with pytest.raises(BoxError, match="stopped answering"):
        drive_until(box, 0.5, lambda _: False)
    wait_until(lambda: line.box.throttle == 0, "power off")


def test_after_the_watchdog_has_tripped_it_says_so_and_drives_again(box, line):
    line.box.timeout_s = 0.01
    wait_until(lambda: line.box.timeouts_under_power, "the watchdog")
    line.box.timeout_s = 1000
    wait_until(lambda: box.read().errors, "the error")
    wait_until(lambda: not box.read().errors, "the error to clear")
    assert line.box.throttle == 0
    drive_until(box, 0.5, lambda _: line.box.throttle == 0.5)


def test_a_second_controller_is_refused_under_any_name_and_sends_nothing(opened, box, line):
    for name in (line.path, line.device):
        with pytest.raises(BoxError, match="another controller"):
            opened(f"arduino:{name}").arm()
    drive_until(box, 0.75, lambda _: line.box.throttle == 0.75)
    assert [change.throttle for change in line.box.changes] == [0.5, 0.75]


@pytest.mark.parametrize("serial_number", ["85736323", None])
def test_a_board_that_comes_back_under_another_name_is_found_and_a_stranger_is_left_alone(
    opened, plug, line, monkeypatch, serial_number
):
    def listed(line, serial_number, location):
        return SimpleNamespace(device=line.device, vid=0x2341, pid=0x43, serial_number=serial_number, location=location)

    ports = [listed(line, serial_number, "1-2")]
    monkeypatch.setattr(serial_port, "comports", lambda: ports)
    box = opened(f"arduino:{line.path}")
    box.arm()
    line.unplug()
    with pytest.raises(BoxError, match="lost the box"):
        drive_until(box, 0.5, lambda _: False)

    stranger = plug(line.path.name)
    ports[:] = [listed(stranger, serial_number and "11111111", "1-3")]
    with pytest.raises(BoxError, match="unplugged"):
        box.arm()
    returned = plug("another-name")
    ports.append(listed(returned, serial_number, "1-4" if serial_number else "1-2"))
    box.arm()
    assert not returned.box.changes
    drive_until(box, 0.25, lambda _: returned.box.throttle == 0.25)
    assert not stranger.heard


FULL_THROTTLE = """
import sys, time
from neuroslot_controller.boxes import open_box
box = open_box(sys.argv[1])
box.arm()
while True:
    box.drive(1.0), box.read(), time.sleep(0.02)
"""


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "suspended"])
def test_the_watchdog_stops_the_car_of_a_dead_driver_whose_claim_ends_with_it(opened, line, fate):
    spec = f"pololu-serial:{line.path}"
    with subprocess.Popen([sys.executable, "-c", FULL_THROTTLE, spec]) as driver:
        try:
            wait_until(lambda: line.box.throttle == 1, "full throttle")
            os.kill(driver.pid, fate)
            wait_until(lambda: line.box.throttle == 0, "power off")
        finally:
            driver.kill()
    assert line.box.timeouts_under_power > 0
    opened(spec).arm()
