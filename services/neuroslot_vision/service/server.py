"""The gRPC service, and the wiring of the whole process."""

from __future__ import annotations

import gc
import logging
import re
import threading
from collections.abc import Iterator

import grpc

from neuroslot.rpc import WORKERS, bind_server, require_token
from neuroslot.service import Crew, Waiting, open_patiently, serve_metrics
from neuroslot.v1 import vision_pb2 as pb
from neuroslot.v1 import vision_pb2_grpc
from neuroslot_vision.service.camera import Camera
from neuroslot_vision.service.map_file import MapFile
from neuroslot_vision.service.pipeline import Pipeline
from neuroslot_vision.service.settings import VisionSettings
from neuroslot_vision.service.streams import Streams

UNMAPPED = "the lane is not mapped yet; start the run, and the car will map it"

log = logging.getLogger(__name__)


class VisionService(vision_pb2_grpc.VisionServiceServicer):
    def __init__(self, pipeline: Pipeline, token: str) -> None:
        self._pipeline, self._token = pipeline, token
        self._states = Streams("states", pipeline.states, WORKERS // 2)
        self._previews = Streams("preview", pipeline.previews, WORKERS // 4)

    def WatchStates(
        self, request: pb.WatchStatesRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.WatchStatesResponse]:
        return self._states.serve(context)

    def WatchPreview(
        self, request: pb.WatchPreviewRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.WatchPreviewResponse]:
        return (preview.message() for preview in self._previews.serve(context))

    def GetLane(self, request: pb.GetLaneRequest, context: grpc.ServicerContext) -> pb.GetLaneResponse:
        return self._pipeline.lane() or context.abort(grpc.StatusCode.NOT_FOUND, UNMAPPED)

    def MoveStartLine(
        self, request: pb.MoveStartLineRequest, context: grpc.ServicerContext
    ) -> pb.MoveStartLineResponse:
        require_token(context, self._token)
        if not 0 <= request.position <= 1:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"a position runs from 0 to 1, not {request.position}")
        if self._pipeline.lane() is None:
            context.abort(grpc.StatusCode.NOT_FOUND, UNMAPPED)
        self._pipeline.move_start_line(request.position)
        return pb.MoveStartLineResponse()

    def GetCamera(self, request: pb.GetCameraRequest, context: grpc.ServicerContext) -> pb.GetCameraResponse:
        return self._pipeline.report()


def serve(settings: VisionSettings, stopping: threading.Event) -> None:
    """Run until `stopping` is set. Raises NeuroslotError for a busy port, a missing camera or an unusable map."""
    server, map_file = bind_server(settings.host, settings.port, settings.link_keys()), MapFile(settings.data)
    with open_patiently(lambda: Camera(settings), stopping) as camera:
        pipeline = Pipeline(camera, map_file)
        serve_metrics(settings.host, settings.metrics_port)
        vision_pb2_grpc.add_VisionServiceServicer_to_server(VisionService(pipeline, settings.api_token()), server)
        gc.freeze()  # a full collection of all that numba and SciPy have loaded would cost several frames
        server.start()
        log.info("watching the camera %s, serving on %s:%d", camera.name, settings.host, settings.port)
        crew = Crew(stopping)
        crew.start(lambda until: _keep_house(pipeline, map_file, until))
        try:
            pipeline.run(stopping)
        finally:
            server.stop(grace=None)
            map_file.flush()
    crew.raise_if_failed()


def _keep_house(pipeline: Pipeline, map_file: MapFile, stopping: threading.Event) -> None:
    """Save the map and write the log, off the tracking thread."""
    waiting, known = Waiting(), set[str]()
    while not stopping.wait(0.25):
        map_file.flush()
        report = pipeline.report()
        waiting.set(report.waiting_for)
        kinds = {re.sub(r"\d+", "", warning): warning for warning in report.warnings}  # a wavering figure is no news
        for kind in kinds.keys() - known:
            log.warning(kinds[kind])
        known = set(kinds)
