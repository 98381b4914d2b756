"""One page's WebSocket. Any page may watch; one that has shown the kiosk's key may run a visitor's turn.

The page never sends a throttle unasked. It answers a question that carries the time, and a late answer is dropped,
so a throttle that was held up in the network cannot drive the car after the visitor has let go.
"""

from __future__ import annotations

import asyncio
import hmac
import time
from contextlib import suppress
from typing import Annotated, Literal

from fastapi import WebSocket, WebSocketDisconnect, status
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from neuroslot.errors import NeuroslotError, first_fault
from neuroslot_kiosk.entries import Control
from neuroslot_kiosk.host import STEP_S, Host
from neuroslot_kiosk.names import clean_name
from neuroslot_kiosk.turn import Ending, Turn

ASK_EVERY_S = 1 / 40
ANSWER_WITHIN_S = 0.08
"""With the 150 ms for which the controller obeys a throttle, that keeps power from outlasting a press by 250 ms."""
HEARTBEAT_S = 0.5
LONGEST_MESSAGE = 2000


class Unlock(BaseModel):
    kind: Literal["unlock"]
    key: str


class Begin(BaseModel):
    kind: Literal["begin"]
    name: str
    lane: Literal[1, 2] = 1


class Throttle(BaseModel):
    kind: Literal["throttle"]
    asked_s: float
    throttle: float = Field(ge=0, le=1)
    control: Literal[Control.KEYBOARD, Control.TOUCH, Control.GAMEPAD]


class Cue(BaseModel):
    kind: Literal["quit", "dismiss", "begin_show", "end_show"]


Message = Unlock | Begin | Throttle | Cue
_MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="kind")])


class Screen:
    def __init__(self, socket: WebSocket, host: Host, key: str) -> None:
        self._socket, self._host, self._key = socket, host, key
        self._unlocked = False
        self._turn: Turn | None = None

    @property
    def _driving(self) -> bool:
        return self._turn is not None and self._turn is self._host.programme.turn

    async def serve(self) -> None:
        """Until the page goes away, which ends its turn."""
        await self._socket.accept()
        telling = asyncio.create_task(self._keep_telling())
        try:
            with suppress(WebSocketDisconnect):
                await self._listen()
        finally:
            telling.cancel()
            if self._turn and self._driving:
                self._turn.end(Ending.DISCONNECTED, self._host.clock())

    async def _keep_telling(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # the socket has closed, which the listener also learns
            await self._tell()

    async def _tell(self) -> None:
        told, told_at_s = ("", False), 0.0
        while True:
            now_s, (view, yours) = time.monotonic(), (self._host.view_json, self._driving)
            if (view, yours) != told or now_s - told_at_s >= HEARTBEAT_S:
                await self._socket.send_text(f'{{"view":{view},"yours":{str(yours).lower()}}}')
                told, told_at_s = (view, yours), now_s
            if yours:
                await self._socket.send_json({"asked_s": time.monotonic()})
            await asyncio.sleep(ASK_EVERY_S if yours else STEP_S)

    async def _listen(self) -> None:
        while (received := await self._socket.receive())["type"] == "websocket.receive":
            text = received.get("text") or ""
            if len(text) > LONGEST_MESSAGE:
                await self._socket.close(status.WS_1009_MESSAGE_TOO_BIG)
                return
            try:
                await self._obey(_MESSAGE.validate_json(text))
            except ValidationError as error:
                _, problem = first_fault(error.errors())
                await self._socket.send_json({"refused": f"The message is not understood: {problem}."})
            except NeuroslotError as error:
                await self._socket.send_json({"refused": str(error)})

    async def _obey(self, message: Message) -> None:
        host, programme = self._host, self._host.programme
        if isinstance(message, Unlock):
            self._unlocked = hmac.compare_digest(message.key.encode(), self._key.encode())
            await self._socket.send_json({"unlocked": self._unlocked})
        elif not self._unlocked:
            raise NeuroslotError("This screen can only watch. Open the kiosk link from the operator's console.")
        elif isinstance(message, Throttle):
            if self._turn and self._driving and 0 <= time.monotonic() - message.asked_s <= ANSWER_WITHIN_S:
                hand_throttle = programme.drive.hand_throttle
                await host.car.steer(self._turn.throttle(message.throttle, message.control, hand_throttle))
        elif isinstance(message, Begin):
            name = clean_name(message.name) or await asyncio.to_thread(host.entries.next_guest)
            self._turn = programme.begin_turn(name, message.lane)
        elif message.kind == "quit" and self._turn:
            self._turn.end(Ending.QUIT, host.clock())
        elif message.kind == "dismiss":
            host.result = None
        elif message.kind == "begin_show":
            programme.begin_show()
        elif message.kind == "end_show":
            programme.end_show()
