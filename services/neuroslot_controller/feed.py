"""The newest state from vision, and how old it is."""

from __future__ import annotations

import math
import threading
import time
from typing import NamedTuple

import grpc

from neuroslot import wire
from neuroslot.lane import LaneMap
from neuroslot.records import CarState
from neuroslot.rpc import open_channel
from neuroslot.settings import Keys
from neuroslot.v1 import vision_pb2, vision_pb2_grpc

CLOCK_DRIFT = 0.001
"""How fast two hosts' clocks may drift apart, in s/s."""


class Sighting(NamedTuple):
    number: int
    state: CarState
    taken_s: float
    """When the frame was taken, on this host's clock, but for the least delay that any state has had."""
    decoded_s: float


class StateFeed:
    """Drains vision's stream into `newest`, and reopens it when it breaks."""

    def __init__(self, address: str, keys: Keys, arrived: threading.Event) -> None:
        self._vision = vision_pb2_grpc.VisionServiceStub(open_channel(address, keys))
        self._address, self._arrived = address, arrived
        self.newest: Sighting | None = None
        self.silence = f"vision at {address}"
        """What to wait for while no state is fresh."""

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                self._follow()
            except grpc.RpcError:
                self.silence = f"vision at {self._address}"
            stopping.wait(0.05)

    def _follow(self) -> None:
        # Clocks do not compare across hosts, but the least difference between them shows a state that has queued.
        offset_s, last_s = math.inf, time.monotonic()
        for message in self._vision.WatchStates(vision_pb2.WatchStatesRequest()):
            now_s, state = time.monotonic(), wire.decode_state(message.state)
            offset_s, last_s = min(offset_s + CLOCK_DRIFT * (now_s - last_s), now_s - state.time_s), now_s
            decoded_s = message.decoded_s if 0 <= now_s - message.decoded_s < 1 else now_s
            number = self.newest.number + 1 if self.newest else 1
            self.newest = Sighting(number, state, state.time_s + offset_s, decoded_s)
            self.silence = "a new picture: the camera is frozen, silent or late"
            self._arrived.set()

    def lane(self) -> LaneMap | None:
        """Blocks for a second at most."""
        try:
            return wire.decode_lane(self._vision.GetLane(vision_pb2.GetLaneRequest(), timeout=1).lane)
        except grpc.RpcError:
            return None
