"""What the controller, vision and the learner last said."""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Iterator

import grpc

from neuroslot import rpc
from neuroslot.errors import NeuroslotError
from neuroslot.settings import Keys
from neuroslot.v1 import controller_pb2, controller_pb2_grpc, state_pb2, vision_pb2, vision_pb2_grpc
from neuroslot_registry.database import StorageError
from neuroslot_registry.registry import Registry
from neuroslot_registry.shapes import Health, Lane
from neuroslot_registry.shelf import NotFound

TIMEOUT_S = 1.0
LEARNER_SILENCE_S = 10.0

log = logging.getLogger(__name__)


class PeerAway(NeuroslotError):
    """A service that the request needs does not answer."""


class ControllerPeer:
    """Like VisionPeer's, its address is empty until someone has said where it is."""

    def __init__(self, registry: Registry, keys: Keys, poll_every_s: float) -> None:
        self._registry, self._keys, self._poll_every_s = registry, keys, poll_every_s
        self.move_to("")

    def move_to(self, address: str) -> None:
        self._stub = (
            controller_pb2_grpc.ControllerServiceStub(rpc.open_channel(address, self._keys)) if address else None
        )
        self.address, self.health = address, _away("the controller", address)
        self.drive = controller_pb2.GetDriveResponse()
        """Blank while the controller is away."""

    def watch(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            self.poll()
            stopping.wait(self._poll_every_s)

    def poll(self) -> None:
        if self._stub is None:
            return
        try:
            drive = self._stub.GetDrive(controller_pb2.GetDriveRequest(), timeout=TIMEOUT_S)
        except grpc.RpcError:
            self.drive, self.health = controller_pb2.GetDriveResponse(), _away("the controller", self.address)
            return
        self.drive = drive
        self.health = Health.of(drive)
        self._registry.stop("the car was stopped at the controller", run=drive.stopped_run)
        with contextlib.suppress(StorageError):  # the registry's own health shows it
            self._registry.see_track(drive.state.track_id)

    def start(self, reason: str) -> None:
        self.poll()
        self._registry.start(reason, self.drive.stopped_run)

    def stop(self, reason: str) -> None:
        """Both ways at once, so that neither a slow disk nor a silent controller holds up the other."""
        told = self._stub.Stop.future(controller_pb2.StopRequest(), timeout=TIMEOUT_S) if self._stub else None
        self._registry.stop(reason)
        if told is not None and told.exception():
            log.warning("the controller did not answer the stop; it will find the run stopped when it asks")


class VisionPeer:
    def __init__(self, keys: Keys, poll_every_s: float) -> None:
        self.keys, self._poll_every_s = keys, poll_every_s
        self.move_to("")

    def move_to(self, address: str) -> None:
        self._stub = vision_pb2_grpc.VisionServiceStub(rpc.open_channel(address, self.keys)) if address else None
        self.address, self.health = address, _away("vision", address)
        self.camera = vision_pb2.GetCameraResponse()

    def watch(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                with self._calling() as vision:
                    self.camera = camera = vision.GetCamera(vision_pb2.GetCameraRequest(), timeout=TIMEOUT_S)
                self.health = Health.of(camera)
            except NeuroslotError:
                self.camera, self.health = vision_pb2.GetCameraResponse(), _away("vision", self.address)
            stopping.wait(self._poll_every_s)

    def lane(self) -> Lane:
        with self._calling() as vision:
            found = vision.GetLane(vision_pb2.GetLaneRequest(), timeout=TIMEOUT_S)
            camera = vision.GetCamera(vision_pb2.GetCameraRequest(), timeout=TIMEOUT_S)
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
        with self._calling() as vision:
            vision.MoveStartLine(request, timeout=3 * TIMEOUT_S)

    @contextlib.contextmanager
    def _calling(self) -> Iterator[vision_pb2_grpc.VisionServiceStub]:
        if self._stub is None:
            raise NotFound("this rig has named no vision service")
        try:
            yield self._stub
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.NOT_FOUND:
                raise NotFound("the lane is not mapped yet; start the run and let the car creep round") from error
            if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                remedy = "start it, or name it with --vision-address"
                raise PeerAway(f"vision at {self.address} does not answer; {remedy}") from error
            raise PeerAway(f"vision says: {error.details()}") from error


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
    return Health(healthy=False, waiting_for=f"{name} at {address} to answer" if address else f"{name} to be named")


def _points(lane: state_pb2.LaneMap) -> list[list[float]]:
    return [[x, y] for x, y in zip(lane.x, lane.y, strict=True)]
