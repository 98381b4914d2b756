"""The live rig's two ports: HTTP for the camera, the truth and the metrics, and raw TCP for the box."""

from __future__ import annotations

import contextlib
import gc
import json
import logging
import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import ValidationError

from neuroslot.errors import first_fault
from neuroslot.ports import port_error
from neuroslot_simulator.live import LiveRig, Meddling
from neuroslot_simulator.picture.look import HALL, Look
from neuroslot_simulator.picture.renderer import Renderer
from neuroslot_simulator.race import Race
from neuroslot_simulator.rig import built_in_rig
from neuroslot_simulator.settings import SimulatorSettings

PART = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\nX-Timestamp: %.6f\r\n\r\n%b\r\n"
"""As mjpg-streamer sends it."""
RIVAL_FROM_S = 40.0
HANDOVER_S = 0.1
"""How long a new client of the box waits for the one before it to finish closing."""

log = logging.getLogger(__name__)


class _Http(BaseHTTPRequestHandler):
    server: _HttpServer
    disable_nagle_algorithm = True
    timeout = 30

    def do_GET(self) -> None:
        match urlsplit(self.path).path:
            case "/camera.mjpg":
                self._stream()
            case "/truth":
                self._send_json(HTTPStatus.OK, self.server.rig.truth())
            case "/metrics":
                content = generate_latest(REGISTRY) + generate_latest(_Metrics(self.server.rig))
                self._send(HTTPStatus.OK, CONTENT_TYPE_PLAIN_0_0_4, content)
            case _:
                self._send_json(HTTPStatus.NOT_FOUND, {"detail": "try /camera.mjpg, /truth or /metrics"})

    def do_POST(self) -> None:
        if "Origin" in self.headers:
            self._send_json(HTTPStatus.FORBIDDEN, {"detail": "web pages may not meddle with the simulator"})
            return
        try:
            meddling = Meddling.model_validate(dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True)))
        except ValidationError as error:
            self._send_json(HTTPStatus.UNPROCESSABLE_ENTITY, {"detail": ": ".join(first_fault(error.errors()))})
            return
        self.server.rig.meddle(meddling)
        self._send_json(HTTPStatus.OK, self.server.rig.truth())

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # the client went away
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)

    def _stream(self) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        for picture in self.server.rig.pictures():
            if picture:
                self.wfile.write(PART % (len(picture.jpeg), picture.time_s, picture.jpeg))
            elif select.select([self.connection], [], [], 0)[0]:  # a watcher has nothing to say but goodbye
                return

    def _send_json(self, status: HTTPStatus, content: object) -> None:
        self._send(status, "application/json", json.dumps(content).encode())

    def _send(self, status: HTTPStatus, content_type: str, content: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


class _HttpServer(ThreadingHTTPServer):
    rig: LiveRig


class _BoxLink(socketserver.BaseRequestHandler):
    server: _BoxServer

    def handle(self) -> None:
        if not self.server.taken.acquire(timeout=HANDOVER_S):
            return
        try:
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.request.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            with contextlib.suppress(OSError):
                while data := self.request.recv(4096):
                    if reply := self.server.rig.feed_box(data):
                        self.request.sendall(reply)
        finally:
            self.server.taken.release()


class _BoxServer(socketserver.ThreadingTCPServer):
    """Like a serial port, it has one client at a time."""

    allow_reuse_address = daemon_threads = True
    rig: LiveRig

    def __init__(self, address: tuple[str, int]) -> None:
        super().__init__(address, _BoxLink)
        self.taken = threading.Lock()


class _Metrics(Collector):
    def __init__(self, rig: LiveRig) -> None:
        self._rig = rig

    def collect(self) -> Iterator[Metric]:
        truth = self._rig.truth()
        yield GaugeMetricFamily("neuroslot_simulator_throttle", "What the box puts on the lane.", truth["throttle"])
        yield CounterMetricFamily("neuroslot_simulator_laps", "True flying laps.", len(truth["laps"]))
        for name, meaning in (
            ("crashes", "True crashes."),
            ("frames", "Frames sent."),
            ("timeouts_under_power", "Times that the box's watchdog had to stop a running motor."),
        ):
            yield CounterMetricFamily(f"neuroslot_simulator_{name}", meaning, truth[name])


def serve(settings: SimulatorSettings, stopping: threading.Event) -> None:
    """Run until `stopping` is set. Raises NeuroslotError for a bad track or a busy port."""
    rig, host = built_in_rig(settings.track, settings.magnet), settings.host
    with contextlib.ExitStack() as stack:
        port, flag = settings.port, "--port"
        try:
            http = stack.enter_context(_HttpServer((host, port), _Http))
            port, flag = settings.box_port, "--box-port"
            box = stack.enter_context(_BoxServer((host, port)))
        except OSError as error:
            raise port_error(host, port, flag, error) from error
        race = Race(rig, settings.seed, RIVAL_FROM_S if settings.rival else None, settings.marshal_s)
        http.rig = box.rig = LiveRig(race, Renderer(rig.track, HALL if settings.hall else Look(), settings.seed))
        gc.freeze()  # or a full collection would stall the camera
        for server in (http, box):
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
            stack.callback(server.shutdown)
        log.info("camera http://%s:%d/camera.mjpg, box pololu-serial:socket://%s:%d", host, settings.port, host, port)
        http.rig.run(stopping)
