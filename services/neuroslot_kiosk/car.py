"""The kiosk's line to the controller: what the car is doing, and a visitor's throttle."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import grpc

from neuroslot import rpc
from neuroslot.driving import STANDING_LAPS_PER_S
from neuroslot.records import CREEP, FOLLOWED, CarState, Status
from neuroslot.settings import Keys
from neuroslot.v1 import controller_pb2, controller_pb2_grpc
from neuroslot.wire import decode_state

LOOK_TIMEOUT_S = 0.5
STEER_TIMEOUT_S = 0.1
PIT_LAPS = 0.15
LINE_WAIT_S = 10.0


@dataclass(frozen=True)
class Drive:
    """The defaults describe a controller that does not answer."""

    state: CarState | None = None
    driver: int = CREEP
    waiting_for: str = "the controller"
    hand_throttle: float | None = None
    """None unless one is plugged into the box."""

    @property
    def at_rest(self) -> bool:
        return self.state is None or abs(self.state.speed) < STANDING_LAPS_PER_S

    @property
    def second_car(self) -> bool:
        rival = self.state and self.state.rival
        return rival is not None and rival.status in FOLLOWED

    def may_change_hands(self, waited_s: float) -> bool:
        """A change of hands cuts power, so it waits for the start line, which is on open track and not in a tunnel."""
        if self.state is None or self.at_rest or waited_s >= LINE_WAIT_S:
            return True
        past_the_line = (self.state.position - self.state.start_line) % 1.0
        return self.state.status is Status.ON_TRACK and past_the_line < PIT_LAPS


class Car:
    """Make it inside the event loop that uses it."""

    def __init__(self, controller_address: str, keys: Keys) -> None:
        self._channel = rpc.open_async_channel(controller_address, keys)
        self._controller = controller_pb2_grpc.ControllerServiceStub(self._channel)
        self._credentials = rpc.bearer(keys.token)

    async def close(self) -> None:
        await self._channel.close()

    async def look(self) -> Drive:
        try:
            answer = await self._controller.GetDrive(
                controller_pb2.GetDriveRequest(), metadata=self._credentials, timeout=LOOK_TIMEOUT_S
            )
        except grpc.RpcError:
            return Drive()
        return Drive(
            state=decode_state(answer.state) if answer.HasField("state") else None,
            driver=answer.driver,
            waiting_for=answer.waiting_for,
            hand_throttle=answer.hand_throttle if answer.HasField("hand_throttle") else None,
        )

    async def steer(self, throttle: float | None) -> None:
        """None follows the hand throttle. If the call fails, the last throttle expires, and that cuts power."""
        request = controller_pb2.SteerRequest(hand_throttle=True)
        if throttle is not None:
            request.throttle = throttle
        with suppress(grpc.RpcError):
            await self._controller.Steer(request, metadata=self._credentials, timeout=STEER_TIMEOUT_S)
