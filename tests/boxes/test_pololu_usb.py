import fcntl

import pytest

from neuroslot.box import BoxError, BoxReading
from neuroslot_controller.boxes import claims, pololu_usb
from support.usb_backend import G1, G2, Board, Bus

generations = pytest.mark.parametrize("product", [G1, G2], ids=["G1", "G2"])


@pytest.fixture
def bus(monkeypatch):
    return Bus(monkeypatch)


@pytest.fixture
def board(bus):
    return bus.plug(Board(timeout_ms=200))


@pytest.fixture
def box(opened, board):
    box = opened("pololu-usb")
    box.arm()
    box.drive(0.5)
    assert board.speed == 1600
    return box


@pytest.mark.parametrize("product", [0x98, 0x9A, 0x9C, 0x9E, 0xA1, 0xA3, 0xA5, 0xA7, 0xA9])
def test_every_model_is_found_driven_read_and_left_without_power(opened, bus, product):
    board = bus.plug(Board(product, timeout_ms=250))
    box = opened("pololu-usb")
    box.arm()
    assert board.speed == 0
    assert box.read() == BoxReading(None, 14.8, ())
    box.drive(0.26)
    board.analog = 4095
    assert (board.speed, box.read().hand_throttle) == (832, 1.0)
    box.close()
    assert (board.speed, bus.open_handles) == (0, 0)


@generations
@pytest.mark.parametrize("timeout_ms", [0, 260, 2560, 2660])
def test_a_watchdog_that_is_off_or_slow_is_refused(opened, bus, product, timeout_ms):
    board = bus.plug(Board(product, timeout_ms))
    box = opened("pololu-usb")
    with pytest.raises(BoxError, match=r"watchdog is off or slower.*doctor --fix"):
        box.arm()
    with pytest.raises(BoxError, match="not armed"):
        box.drive(1.0)
    assert (board.speed, board.errors, board.flash_writes, bus.open_handles) == (0, 1, 0, 0)


@generations
def test_fixing_changes_the_unsafe_settings_and_no_other_once(opened, bus, product):
    board = bus.plug(Board(product))
    board.settings[board.mode_at] = 1
    board.allow_unsafe_start(True)
    box = opened("pololu-usb")
    with pytest.raises(BoxError, match=r"watchdog.*input mode.*safe start"):
        box.arm()
    assert len(box.fix_settings()) == 3
    assert board.settings == Board(product, timeout_ms=200).settings
    assert (box.fix_settings(), board.flash_writes) == ([], 1)
    box.arm()


def test_a_fix_that_does_not_stick_is_an_error(opened, bus):
    bus.plug(Board()).flash_works = False
    with pytest.raises(BoxError, match="did not keep"):
        opened("pololu-usb").fix_settings()


def test_an_error_is_named_and_the_car_resumes_only_once_it_has_passed(box, board):
    board.fail(7, lasting=True)
    box.drive(0.5)
    assert (box.read().errors, board.speed) == (("overheating",), 0)
    board.causes = 0
    box.drive(0.5)
    box.read()
    assert (box.read().errors, board.speed) == ((), 0)
    box.drive(0.5)
    assert board.speed == 1600


def test_after_a_replug_it_finds_its_own_board_among_others_and_resumes_at_zero(box, bus, board):
    bus.unplug(board)
    with pytest.raises(BoxError, match=r"lost .* check its USB cable"):
        box.drive(0.5)
    stranger = bus.plug(Board(timeout_ms=200))
    with pytest.raises(BoxError, match=f"not plugged in .found {stranger.serial_number}"):
        box.arm()
    bus.plug(board)
    box.arm()
    assert board.speed == 0
    box.drive(0.25)
    assert (board.speed, stranger.motor_commands) == (800, 0)


def test_of_several_boards_one_must_be_named(opened, bus, board):
    other = bus.plug(Board(timeout_ms=200))
    with pytest.raises(BoxError, match=f"{board.serial_number}, {other.serial_number}.*pololu-usb:SERIAL"):
        opened("pololu-usb").arm()
    opened(f"pololu-usb:{other.serial_number}").arm()
    assert (board.errors, other.errors) == (1, 0)


def test_a_board_in_its_bootloader_is_left_alone(opened, bus):
    bus.plug(Board(G2 - 1))
    with pytest.raises(BoxError, match="not plugged in"):
        opened("pololu-usb").arm()


def test_a_lack_of_permission_names_the_udev_rule(opened, board):
    board.permitted = False
    with pytest.raises(BoxError, match=r"no permission.*udev rule"):
        opened("pololu-usb").arm()


@pytest.mark.parametrize("attempt", ["arm", "fix_settings"])
def test_a_second_controller_is_refused_and_does_not_disturb_the_first(opened, box, board, attempt):
    second = opened("pololu-usb")
    with pytest.raises(BoxError, match="another controller"):
        getattr(second, attempt)()
    assert board.speed == 1600
    box.close()
    second.arm()


def test_a_claim_leaves_no_file_behind(opened, board, tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "SHARED_FOLDER", tmp_path)
    box = opened("pololu-usb")
    box.arm()
    with pytest.raises(BoxError, match="another controller"):
        opened("pololu-usb").arm()
    assert len(list(tmp_path.iterdir())) == 1
    box.close()
    assert list(tmp_path.iterdir()) == []


def test_a_controller_in_another_container_is_seen_through_the_device_node(opened, board, tmp_path, monkeypatch):
    monkeypatch.setattr(pololu_usb, "USB_NODES", tmp_path)
    (tmp_path / "999").mkdir()
    with (tmp_path / "999/001").open("w") as node:
        fcntl.flock(node, fcntl.LOCK_EX)
        with pytest.raises(BoxError, match="another controller"):
            opened("pololu-usb").arm()
    assert board.motor_commands == 0


def test_a_late_transfer_is_borne_but_a_silent_board_is_dropped(box, board, monkeypatch):
    monkeypatch.setattr(pololu_usb, "SILENT_S", 1000)
    board.late = True
    box.drive(0.5)
    assert box.read().supply_v == 14.8
    monkeypatch.setattr(pololu_usb, "SILENT_S", 0)
    with pytest.raises(BoxError, match="timed out"):
        box.read()


def test_a_short_answer_cuts_power(box, board):
    board.short_reads = True
    with pytest.raises(BoxError, match="40 bytes for 94"):
        box.read()
    assert board.speed == 0
