"""The live picture: one stream from vision, open only while someone watches, shared by every viewer."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

import grpc

from neuroslot import rpc, wire
from neuroslot.records import CarState
from neuroslot.v1 import vision_pb2, vision_pb2_grpc
from neuroslot_registry.peers import ControllerPeer, VisionPeer
from neuroslot_registry.shapes import Car, Sighting

HEARTBEAT_S = 0.5


class Bell:
    """Wakes every coroutine that waits on it. Any thread may ring it."""

    def __init__(self) -> None:
        self._waiting: set[asyncio.Future[None]] = set()

    def ring(self) -> None:
        for waiter in self._waiting.copy():
            waiter.get_loop().call_soon_threadsafe(waiter.cancel)

    async def wait_while(self, unchanged: Callable[[], bool], timeout_s: float) -> None:
        waiter = asyncio.get_running_loop().create_future()
        self._waiting.add(waiter)
        try:
            if unchanged():  # Asked only now, so that no ring falls between the question and the wait.
                await asyncio.wait([waiter], timeout=timeout_s)
        finally:
            self._waiting.discard(waiter)


class Broadcast:
    def __init__(self, vision: VisionPeer, controller: ControllerPeer) -> None:
        self._vision, self._controller = vision, controller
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

        def nothing_new() -> bool:
            return self._newest is sent

        while True:
            await self._bell.wait_while(nothing_new, HEARTBEAT_S)
            fresh = not nothing_new()
            sent = self._newest
            yield sent if fresh and sent else (self._sighting(None), b"")

    async def _relay(self) -> None:
        while True:
            if address := self._vision.address:
                with contextlib.suppress(grpc.RpcError):  # the viewers see that there is no picture
                    await self._relay_from(address)
            await asyncio.sleep(0.25)

    async def _relay_from(self, address: str) -> None:
        async with rpc.open_async_channel(address, keys := self._vision.keys) as channel:
            vision = vision_pb2_grpc.VisionServiceStub(channel)
            async for preview in vision.WatchPreview(vision_pb2.WatchPreviewRequest(), metadata=rpc.bearer(keys.token)):
                car = wire.decode_state(preview.state)
                self._newest = self._sighting(car, preview.width_px, preview.height_px), preview.jpeg
                self._bell.ring()

    def _sighting(self, car: CarState | None, width_px: int = 0, height_px: int = 0) -> str:
        drive = self._controller.drive
        return Sighting(
            car=car and Car.model_validate(car),
            width_px=width_px,
            height_px=height_px,
            throttle=drive.throttle,
            driver=drive.driver,
            countdown_s=drive.countdown_s,
            waiting_for=self._controller.health.waiting_for,
        ).model_dump_json()
