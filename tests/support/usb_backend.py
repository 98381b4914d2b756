"""A pyusb backend with Pololu Simple Motor Controllers on it, which answer as Pololu's USB SDK describes."""

import errno
import struct
import uuid
from array import array
from types import SimpleNamespace

import usb.backend
from usb.core import USBError, USBTimeoutError

G1, G2 = 0x98, 0xA3


class Board:
    """As it leaves the factory, its watchdog is off."""

    def __init__(self, product=G2, timeout_ms=0):
        self.product, self.serial_number = product, uuid.uuid4().hex
        self.timeout_at, self.mode_at = (12, 4) if product >= G2 else (8, 16)
        self.settings = bytearray(range(100, 232))
        self.settings[self.mode_at] = 0
        self.allow_unsafe_start(False)
        struct.pack_into("<H", self.settings, self.timeout_at, timeout_ms // 10)
        self.flash_writes, self.flash_works = 0, True
        self.speed, self.errors, self.causes = 0, 1, 0
        self.analog, self.supply_mv = 0xFFFF, 14800
        self.permitted, self.late, self.short_reads = True, False, False
        self.motor_commands = 0

    @property
    def timeout_ms(self):
        return 10 * struct.unpack_from("<H", self.settings, self.timeout_at)[0]

    def allow_unsafe_start(self, allowed):
        if self.product >= G2:
            self.settings[0] = self.settings[0] & ~8 | 8 * allowed
        else:
            self.settings[3] = allowed

    def fail(self, bit, lasting=False):
        self.speed = 0
        self.errors |= 1 << bit | 1
        self.causes |= lasting << bit

    def command(self, request, value, index, data):
        if request == 0x82:
            assert len(data) == 132
            self.flash_writes += 1
            if self.flash_works:
                self.settings[:] = data
            return
        self.motor_commands += 1
        self.errors &= 1 | self.causes
        if request == 0x91:
            self.errors = self.causes and self.errors
        else:
            assert request == 0x90, f"request {request:#x} must never be sent"
            assert (index == 0 and value <= 3200) or (index, value) == (2, 32)
            self.speed = 0 if self.errors or index == 2 else value

    def answer(self, request):
        if request == 0x81:
            return self.settings
        assert request == 0x83
        variables = bytearray(94 if self.product >= G2 else 84)
        for offset, value in {0: self.errors, 26: self.analog, 42: self.speed, 46: self.supply_mv}.items():
            struct.pack_into("<H", variables, offset, value)
        return variables[:40] if self.short_reads else variables


class Bus(usb.backend.IBackend):
    def __init__(self, monkeypatch):
        super().__init__()
        self.boards, self.open_handles, self._last_address = {}, 0, 0
        monkeypatch.setattr("libusb_package.get_libusb1_backend", lambda: self)

    def plug(self, board):
        self._last_address += 1
        self.boards[self._last_address] = board
        board.fail(0)
        return board

    def unplug(self, board):
        self.boards = {address: other for address, other in self.boards.items() if other is not board}

    def enumerate_devices(self):
        return list(self.boards)

    def get_device_descriptor(self, address):
        unused = (
            "bLength bDescriptorType bcdUSB bDeviceClass bDeviceSubClass bDeviceProtocol bMaxPacketSize0 bcdDevice "
            "iManufacturer iProduct bNumConfigurations port_number speed"
        )
        identity = {"idVendor": 0x1FFB, "idProduct": self.boards[address].product, "iSerialNumber": 3}
        place = {"bus": 999, "address": address, "port_numbers": None}
        return SimpleNamespace(**dict.fromkeys(unused.split(), 1), **identity, **place)

    def open_device(self, address):
        if not self._board(address).permitted:
            raise USBError("Access denied (insufficient permissions)", -3, errno.EACCES)
        self.open_handles += 1
        return address

    def close_device(self, address):
        self.open_handles -= 1

    def ctrl_transfer(self, address, request_type, request, value, index, data, timeout):
        board = self._board(address)
        if board.late:
            raise USBTimeoutError("Operation timed out", -7, errno.ETIMEDOUT)
        if request_type == 0x40:
            board.command(request, value, index, data)
            return len(data)
        if request_type == 0x80:
            text = b"\x09\x04" if value == 0x0300 else board.serial_number.encode("utf-16-le")
            answer = bytes([len(text) + 2, 3]) + text
        else:
            answer = board.answer(request)[: len(data)]
        data[: len(answer)] = array("B", answer)
        return len(answer)

    def _board(self, address):
        if address not in self.boards:
            raise USBError("No such device (it may have been disconnected)", -4, errno.ENODEV)
        return self.boards[address]
