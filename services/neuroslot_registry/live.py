"""The live picture: one stream from vision, open only while someone watches, shared by every viewer."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator

import grpc

from neuroslot import rpc, wire
from neuroslot.records import CarState
from neuroslot.v1 import vision_pb2, vision_pb2_grpc
from neuroslot_registry.peers import ControllerPeer
from neuroslot_registry.shapes import Sighting

HEARTBEAT_S = 0.5


class Bell:
    """Wakes every coroutine that waits on it."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        """Call it on the event loop."""
        rung, self._rung = self._rung, asyncio.Event()
        rung.set()

    async def wait(self, timeout_s: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._rung.wait()


class Broadcast:
    def __init__(self, vision_address: str, controller: ControllerPeer) -> None:
        self._address, self._controller = vision_address, controller
        self.viewers = 0
        self._bell = Bell()
        self._newest: tuple[str, bytes] | None = None
        self._upstream: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def watching(self) -> AsyncIterator[AsyncIterator[tuple[str, bytes]]]:
        """Gives sightings as JSON, each with its JPEG if there is a picture. A slow viewer skips to the newest."""
        self.viewers += 1
        self._upstream = self._upstream or asyncio.create_task(self._relay())
        try:
            yield self._messages()
        finally:
            self.viewers -= 1
            if not self.viewers and self._upstream:
                self._upstream.cancel()
                self._upstream = self._newest = None

    async def _messages(self) -> AsyncIterator[tuple[str, bytes]]:
        sent = self._newest
        while True:
            if self._newest is sent:
                await self._bell.wait(HEARTBEAT_S)
            fresh = self._newest is not sent
            sent = self._newest
            yield sent if fresh and sent else (self._sighting(None), b"")

    async def _relay(self) -> None:
        async with grpc.aio.insecure_channel(self._address, rpc.CHANNEL_OPTIONS) as channel:
            vision = vision_pb2_grpc.VisionServiceStub(channel)
            while True:
                with contextlib.suppress(grpc.RpcError):  # the viewers see that there is no picture
                    async for preview in vision.WatchPreview(vision_pb2.WatchPreviewRequest()):
                        car = wire.decode_state(preview.state)
                        self._newest = self._sighting(car, preview.width_px, preview.height_px), preview.jpeg
                        self._bell.ring()
                await asyncio.sleep(0.25)

    def _sighting(self, car: CarState | None, width_px: int = 0, height_px: int = 0) -> str:
        drive = self._controller.drive
        return Sighting(
            car=car,
            width_px=width_px,
            height_px=height_px,
            throttle=drive.throttle,
            driver=drive.driver,
            waiting_for=self._controller.health.waiting_for,
        ).model_dump_json()
