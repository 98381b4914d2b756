import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroslot_simulator.box import COMMAND_TIMEOUT, SAFE_START, SERIAL_ERROR, PololuBox

START, HALF = b"\x83", b"\x85\x00\x32"


def variable(box, number, now_s):
    return int.from_bytes(box.receive(bytes([0xA1, number]), now_s), "little")


def test_nothing_moves_before_safe_start_is_left():
    box = PololuBox(0.0)
    box.receive(HALF, 0.0)
    assert box.throttle == 0
    box.receive(START + HALF, 0.1)
    assert (box.throttle, variable(box, 21, 0.1)) == (0.5, 1600)


def test_the_watchdog_cuts_power_200_ms_after_the_last_command_and_latches():
    box = PololuBox(0.0)
    box.receive(START + HALF, 0.1)
    box.watch(0.299)
    assert box.throttle == 0.5
    box.receive(HALF, 5.0)
    assert box.changes[-1] == (pytest.approx(0.3), 0.0, "watchdog")
    assert (box.throttle, box.timeouts_under_power, variable(box, 0, 5.0)) == (0, 1, SAFE_START)
    assert [variable(box, 1, 5.0) & COMMAND_TIMEOUT for _ in range(2)] == [COMMAND_TIMEOUT, 0]


def test_a_box_without_a_timeout_drives_on():
    box = PololuBox(0.0, timeout_s=0)
    box.receive(START + HALF, 0.0)
    box.watch(60.0)
    assert box.throttle == 0.5


@pytest.mark.parametrize("garbage", [b"\x05", b"\xff", b"\x85\x01\x85", b"\x85\x1f\x7f"])
def test_garbage_stops_the_motor(garbage):
    box = PololuBox(0.0)
    box.receive(START + HALF + garbage, 0.0)
    assert (box.throttle, box.errors) == (0, SAFE_START | SERIAL_ERROR)


@given(st.lists(st.sampled_from([START, HALF, b"\xa1\x00", b"\xc2", b"\xe0", b"\x92\x20"]) | st.binary(max_size=2)))
def test_it_does_not_matter_how_the_bytes_are_split(commands):
    whole, split, data = PololuBox(0.0), PololuBox(0.0), b"".join(commands)
    assert whole.receive(data, 0.0) == b"".join(split.receive(bytes([byte]), 0.0) for byte in data)
    assert whole.changes == split.changes
