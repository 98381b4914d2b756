"""What the controller, vision and the learner last said."""

from __future__ import annotations

import contextlib
import logging
import threading
import time

import grpc

from neuroslot import rpc
from neuroslot.errors import NeuroslotError
from neuroslot.v1 import controller_pb2, controller_pb2_grpc, state_pb2, vision_pb2, vision_pb2_grpc
from neuroslot_registry.database import StorageError
from neuroslot_registry.registry import Registry
from neuroslot_registry.settings import RegistrySettings
from neuroslot_registry.shapes import Health, Lane
from neuroslot_registry.shelf import NotFound

TIMEOUT_S = 1.0
LEARNER_SILENCE_S = 10.0

log = logging.getLogger(__name__)


class PeerAway(NeuroslotError):
    """A service that the request needs does not answer."""


class ControllerPeer:
    def __init__(self, settings: RegistrySettings, registry: Registry) -> None:
        self._registry, self._address = registry, settings.controller_address
        self._stub = controller_pb2_grpc.ControllerServiceStub(rpc.open_channel(self._address))
        self.drive = controller_pb2.GetDriveResponse()
        """Blank while the controller is away."""
        self.health = _away("the controller", self._address)

    def watch(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            self.poll()
            stopping.wait(0.1)

    def poll(self) -> None:
        try:
            drive = self._stub.GetDrive(controller_pb2.GetDriveRequest(), timeout=TIMEOUT_S)
        except grpc.RpcError:
            self.drive, self.health = controller_pb2.GetDriveResponse(), _away("the controller", self._address)
            return
        self.drive = drive
        self.health = Health(healthy=True, waiting_for=drive.waiting_for, warnings=list(drive.warnings))
        self._registry.stop("the car was stopped at the controller", run=drive.stopped_run)
        with contextlib.suppress(StorageError):  # the registry's own health shows it
            self._registry.see_track(drive.state.track_id)

    def start(self, reason: str) -> None:
        self.poll()
        self._registry.start(reason, self.drive.stopped_run)

    def stop(self, reason: str) -> None:
        """Both ways at once, so that neither a slow disk nor a silent controller holds up the other."""
        told = self._stub.Stop.future(controller_pb2.StopRequest(), timeout=TIMEOUT_S)
        self._registry.stop(reason)
        if told.exception():
            log.warning("the controller did not answer the stop; it will find the run stopped when it asks")


class VisionPeer:
    def __init__(self, settings: RegistrySettings) -> None:
        self._address, self._token = settings.vision_address, settings.api_token()
        self._stub = vision_pb2_grpc.VisionServiceStub(rpc.open_channel(self._address))
        self.camera = vision_pb2.GetCameraResponse()
        self.health = _away("vision", self._address)

    def watch(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                self.camera = camera = self._stub.GetCamera(vision_pb2.GetCameraRequest(), timeout=TIMEOUT_S)
                self.health = Health(healthy=True, waiting_for=camera.waiting_for, warnings=list(camera.warnings))
            except grpc.RpcError:
                self.camera, self.health = vision_pb2.GetCameraResponse(), _away("vision", self._address)
            stopping.wait(0.5)

    def lane(self) -> Lane:
        try:
            found = self._stub.GetLane(vision_pb2.GetLaneRequest(), timeout=TIMEOUT_S)
            camera = self._stub.GetCamera(vision_pb2.GetCameraRequest(), timeout=TIMEOUT_S)
        except grpc.RpcError as error:
            raise self._explain(error) from error
        return Lane(
            track_id=found.lane.track_id,
            points=_points(found.in_picture),
            rival_points=_points(found.rival_in_picture),
            start_line=found.start_line,
            width_px=camera.width_px,
            height_px=camera.height_px,
        )

    def move_start_line(self, position: float) -> None:
        request = vision_pb2.MoveStartLineRequest(position=position)
        try:
            self._stub.MoveStartLine(request, timeout=3 * TIMEOUT_S, metadata=rpc.bearer(self._token))
        except grpc.RpcError as error:
            raise self._explain(error) from error

    def _explain(self, error: grpc.RpcError) -> NeuroslotError:
        if error.code() in (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.FAILED_PRECONDITION):
            return NotFound("the lane is not mapped yet; start the run and let the car creep round")
        if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
            return PeerAway(f"vision at {self._address} does not answer; start it, or name it with --vision-address")
        return PeerAway(f"vision says: {error.details()}")


class LearnerPeer:
    """The learner serves nothing, so it reports in."""

    def __init__(self) -> None:
        self._heard_at_s, self._waiting_for = -float("inf"), ""

    def hear(self, waiting_for: str) -> None:
        self._heard_at_s, self._waiting_for = time.monotonic(), waiting_for

    @property
    def health(self) -> Health:
        healthy = time.monotonic() - self._heard_at_s < LEARNER_SILENCE_S
        return Health(healthy=healthy, waiting_for=self._waiting_for if healthy else "the learner to report in")


def _away(name: str, address: str) -> Health:
    return Health(healthy=False, waiting_for=f"{name} at {address} to answer")


def _points(lane: state_pb2.LaneMap) -> list[list[float]]:
    return [[x, y] for x, y in zip(lane.x, lane.y, strict=True)]
