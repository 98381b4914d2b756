import random

import pytest

from neuroslot_controller.boxes import open_box
from support import avr
from support.serial_line import SerialLine
from support.waiting import wait_until

pytestmark = pytest.mark.long

EXIT_SAFE_START, FULL_SPEED = (0x83,), (0x85, 0, 100)
ERRORS, PAST_ERRORS, HAND, SUPPLY_MV = 0, 1, 13, 23


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return avr.build(tmp_path_factory.mktemp("firmware"))


@pytest.fixture
def arduino(built):
    return avr.Arduino(built)


@pytest.fixture
def racing(arduino):
    arduino.send(*EXIT_SAFE_START, *FULL_SPEED)
    assert arduino.probe()[0] > 0.99
    return arduino


def test_after_a_reset_it_brakes_and_ignores_the_throttle_until_safe_start_is_left(arduino):
    arduino.send(*FULL_SPEED)
    assert arduino.probe() == (0, 0)
    assert arduino.bench.bench_bridge_enabled()
    arduino.send(*EXIT_SAFE_START)
    assert arduino.probe() == (0, 0)


@pytest.mark.parametrize("speed", [64, 800, 1600, 3100])
def test_the_duty_follows_the_throttle_at_20_khz(arduino, speed):
    arduino.send(*EXIT_SAFE_START, 0x85, speed % 32, speed // 32)
    duty, frequency = arduino.probe(0.05)
    assert duty == pytest.approx(speed / 3200, abs=0.005)
    assert frequency == pytest.approx(20_000, rel=0.002)


@pytest.mark.parametrize("command", [(0x85, 0, 0), (0x92, 32), (0xE0,)])
def test_at_zero_the_rails_are_shorted_with_no_pulse_left(racing, command):
    racing.send(*command)
    assert racing.probe() == (0, 0)
    assert racing.bench.bench_bridge_enabled()


def test_silence_cuts_power_after_200_ms_and_it_stays_off(racing):
    racing.send(*FULL_SPEED)
    assert racing.probe(0.19)[0] > 0.99
    racing.run(0.015)
    assert racing.probe() == (0, 0)
    racing.send(*FULL_SPEED)
    assert racing.probe() == (0, 0)
    assert racing.variable(PAST_ERRORS) == 1 << 3
    assert racing.variable(PAST_ERRORS) == 0


def test_a_hung_firmware_resets_into_safe_start(racing):
    racing.bench.bench_hang()
    racing.run(0.05)
    assert racing.variable(ERRORS) == 1
    assert racing.variable(21) == 0
    assert racing.probe()[1] == 0


@pytest.mark.parametrize("garbage", [(0x85, 1, 100), (0x85, 0, 0xC2), (0x92, 33), tuple(b"AT\r"), (0xFF,)])
def test_a_garbled_command_cuts_power(racing, garbage):
    racing.send(*garbage)
    assert racing.probe() == (0, 0)
    assert racing.variable(ERRORS) == 0b101


def test_noise_never_starts_the_car_or_stops_it_answering(arduino):
    noise = random.Random(0)
    for _ in range(100):
        arduino.send(*(byte for byte in noise.randbytes(20) if byte != 0x83))
        assert arduino.probe(0.001) == (0, 0)
    assert arduino.send(0xC2) == b"NS\x00\x01"


@pytest.mark.parametrize(("volts", "raw"), [(0.05, 0), (2.05, 2048), (4.18, 4095), (5.0, 0xFFFF)])
def test_the_hand_throttle_spans_its_range_and_is_missed_when_unplugged(arduino, volts, raw):
    arduino.set_hand_pin(volts)
    arduino.run(0.01)
    assert arduino.variable(HAND) == pytest.approx(raw, abs=10 * (raw == 2048))


def test_a_short_sag_is_ridden_out_but_a_lost_supply_is_an_error_until_it_returns(racing):
    racing.set_supply(4.0)
    assert racing.probe(0.15)[0] > 0.99
    racing.send(*FULL_SPEED)
    racing.run(0.15)
    racing.send(*EXIT_SAFE_START, *FULL_SPEED)
    assert racing.variable(ERRORS) == 1 << 5 | 1
    racing.set_supply(14.8)
    racing.run(0.01)
    assert racing.probe() == (0, 0)
    racing.send(*EXIT_SAFE_START, *FULL_SPEED)
    assert racing.probe()[0] > 0.99
    assert racing.variable(SUPPLY_MV) == pytest.approx(14800, abs=60)


def test_too_high_a_supply_cuts_power_at_once(racing):
    racing.set_supply(27.0)
    racing.run(0.005)
    assert racing.probe() == (0, 0)
    assert racing.variable(ERRORS) == 1 << 6 | 1


def test_the_driver_arms_drives_and_reads_it_through_a_serial_port(arduino, tmp_path):
    arduino.set_hand_pin(2.05)
    line = SerialLine(arduino, tmp_path / "box", deaf_s=0.5)
    box = open_box(f"arduino:{line.path}")

    def duty():
        with line.lock:
            return arduino.probe()[0]

    try:
        box.arm()
        wait_until(lambda: box.drive(0.4) or (box.read() and abs(duty() - 0.4) < 0.01), "40 % duty")
        reading = box.read()
        assert (reading.hand_throttle, reading.supply_v) == pytest.approx((0.5, 14.8), abs=0.06)
        wait_until(lambda: duty() == 0, "the watchdog")
    finally:
        box.close()
        line.unplug()
