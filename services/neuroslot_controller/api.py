"""The controller's gRPC service."""

from __future__ import annotations

from collections.abc import Callable

import grpc

from neuroslot import wire
from neuroslot.rpc import require_token
from neuroslot.v1 import controller_pb2, controller_pb2_grpc
from neuroslot_controller.control import Control


class ControllerApi(controller_pb2_grpc.ControllerServiceServicer):
    def __init__(self, control: Control, token: str, warnings: Callable[[], list[str]]) -> None:
        self._control, self._token, self._warnings = control, token, warnings

    def Stop(self, request: controller_pb2.StopRequest, context: grpc.ServicerContext) -> controller_pb2.StopResponse:
        self._control.stop()
        return controller_pb2.StopResponse()

    def Steer(
        self, request: controller_pb2.SteerRequest, context: grpc.ServicerContext
    ) -> controller_pb2.SteerResponse:
        require_token(context, self._token)
        if not 0.0 <= request.throttle <= 1.0:
            self._control.visitor.steer(0.0)
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"a throttle runs from 0 to 1, not {request.throttle}")
        self._control.visitor.steer(None if request.hand_throttle else request.throttle)
        return controller_pb2.SteerResponse()

    def GetDrive(
        self, request: controller_pb2.GetDriveRequest, context: grpc.ServicerContext
    ) -> controller_pb2.GetDriveResponse:
        control = self._control
        state, reading = control.state, control.power.reading
        return controller_pb2.GetDriveResponse(
            state=wire.encode_state(state) if state else None,
            throttle=control.power.throttle,
            driver=control.driver.seat.version,
            waiting_for=control.driver.waiting_for,
            countdown_s=control.countdown_s,
            stopped_run=control.stopped_run,
            hand_throttle=reading.hand_throttle if reading else None,
            warnings=self._warnings(),
        )
