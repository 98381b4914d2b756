"""Finds a box's serial port, again after a re-plug, and opens it for one controller alone."""

from __future__ import annotations

import errno
import os
import select
import socket
from contextlib import ExitStack

import serial
from serial.tools.list_ports import comports
from serial.tools.list_ports_common import ListPortInfo

from neuroslot.box import BoxError
from neuroslot_controller.boxes.claims import BoxInUseError, claim_identity

BAUD = 115200


class SerialPort:
    """Nothing blocks once it is open. Methods raise OSError when the other end is gone."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._board: ListPortInfo | None = None
        self._port = serial.Serial()

    def open(self, held: ExitStack) -> None:
        """Open until `held` closes. Raises BoxError, without having sent a byte."""
        networked = self.address.startswith("socket://")
        board = None if networked else self._find_board()
        if identity := self.address if networked else board and board.serial_number:
            claim_identity(held, identity, self.address)
        path = board.device if board else self.address
        try:
            self._port = serial.serial_for_url(path, BAUD, timeout=0, write_timeout=0, exclusive=True)
        except serial.SerialException as error:
            raise self._explain(error) from error
        held.callback(self._port.close)
        self._board = board
        if networked:
            # A drive command has no reply to carry its acknowledgement, so the next would wait 40 ms for one.
            with socket.socket(fileno=os.dup(self._port.fileno())) as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, data: bytes) -> None:
        # pyserial would spin on a full buffer.
        if not select.select([], [self._port], [], 0)[1] or self._port.write(data) != len(data):
            raise TimeoutError("it takes no more commands")

    def receive(self, wait_s: float = 0.0) -> bytes:
        """Whatever has arrived, after waiting at most `wait_s` for the first byte."""
        return self._port.read(4096) if select.select([self._port], [], [], max(wait_s, 0.0))[0] else b""

    def _find_board(self) -> ListPortInfo | None:
        """The USB board at the address; once one has been opened, that board under whatever name it now has."""
        boards = [board for board in comports() if board.vid is not None]
        if (known := self._board) is None:
            return next((board for board in boards if board.device == os.path.realpath(self.address)), None)
        for board in boards:
            # Clones without a serial number can be told apart only by the socket that they are plugged into.
            same_socket = known.serial_number or board.location == known.location
            if same_socket and _make(board) == _make(known):
                return board
        raise BoxError(f"the board that was at {self.address} is unplugged; plug it back into the same USB socket")

    def _explain(self, error: serial.SerialException) -> BoxError:
        if error.errno in (errno.EWOULDBLOCK, errno.EBUSY):
            return BoxInUseError(self.address)
        if error.errno == errno.EACCES:
            return BoxError(f"no permission to open {self.address}; install the udev rule and join the group dialout")
        cause = error.__context__.strerror if isinstance(error.__context__, OSError) else None
        return BoxError(f"cannot open {self.address} ({cause or error}); check the port's name and the box's cable")


def _make(board: ListPortInfo) -> tuple[object, ...]:
    return board.vid, board.pid, board.serial_number
