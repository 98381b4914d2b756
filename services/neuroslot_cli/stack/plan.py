"""Which processes make up a stack, on which ports, and how to tell that each is ready."""

from __future__ import annotations

import json
import os
import socket
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import grpc
from pydantic import SecretStr

from neuroslot.files import write_atomically
from neuroslot.redis_server import free_port, redis_command
from neuroslot.rpc import open_channel
from neuroslot.service import port_error
from neuroslot.settings import ADDRESSES_FILE, Settings, StackSettings
from neuroslot.store import Store, StoreError
from neuroslot.v1 import controller_pb2, controller_pb2_grpc, vision_pb2, vision_pb2_grpc
from neuroslot_cli.stack.settings import UpSettings
from neuroslot_cli.stack.supervisor import Service
from neuroslot_controller.boxes import open_box

LOOPBACK = "127.0.0.1"
TARGETS_FILE = "prometheus-targets.json"
"""Each service's /metrics, as Prometheus's file discovery reads them."""

_PORTS = "redis", "simulator", "box", "vision", "vision-metrics", "controller", "controller-metrics", "learner-metrics"


class Plan:
    def __init__(self, settings: UpSettings, passed_on: Iterable[Settings]) -> None:
        """`passed_on` are the services' own settings. They travel as variables, which other users cannot read."""
        self._settings = settings
        _require_free(settings.host, settings.port)
        if settings.box:
            open_box(settings.box)  # Opens nothing yet, but refuses a misspelt box before anything has started.
        ports: set[int] = set()
        while len(ports) < len(_PORTS):
            ports |= {free_port()} - {settings.port}
        self._ports = port = dict(zip(_PORTS, ports, strict=True))
        self._registry_host = LOOPBACK if settings.host == "0.0.0.0" else settings.host
        self._addresses = {
            "redis_url": as_variable(settings.redis_url or f"redis://{LOOPBACK}:{port['redis']}"),
            "registry_url": f"http://{self._registry_host}:{settings.port}",
            "vision_address": f"{LOOPBACK}:{port['vision']}",
            "controller_address": f"{LOOPBACK}:{port['controller']}",
        }
        given: dict[str, Any] = self._addresses | {"data": settings.data.resolve(), "token": settings.token}
        self.stack = StackSettings(**given)
        if settings.simulated:
            given["camera"] = f"http://{LOOPBACK}:{port['simulator']}/camera.mjpg"
            given["box"] = f"pololu-serial:socket://{LOOPBACK}:{port['box']}"
        else:
            given |= {"camera": settings.camera or "0", "box": settings.box or "pololu-usb"}
        chosen = {name: getattr(part, name) for part in passed_on for name in part.model_fields_set}
        given = chosen | given | {"host": LOOPBACK, "start": False}
        self.environment = dict(os.environ) | {
            f"NEUROSLOT_{name.upper()}": as_variable(value) for name, value in given.items() if value is not None
        }

    def foundations(self) -> list[Service]:
        """What must answer before `followers` start."""
        port, services = self._ports, []
        if self._settings.redis_url:
            Store.connect(self.stack).last_id()
        else:
            services.append(Service("redis", redis_command(self.stack.data, port["redis"]), self._redis_answers))
        if self._settings.simulated:
            ready = partial(listens, LOOPBACK, port["simulator"])
            services.append(own_service("simulator", ready, port=port["simulator"], box_port=port["box"]))
        return services

    def registry(self) -> Service:
        ready = partial(listens, self._registry_host, self._settings.port)
        return own_service("registry", ready, port=self._settings.port, host=self._settings.host)

    def followers(self) -> list[Service]:
        port = self._ports
        vision = vision_pb2_grpc.VisionServiceStub(open_channel(self.stack.vision_address))
        controller = controller_pb2_grpc.ControllerServiceStub(open_channel(self.stack.controller_address))
        ready = {
            "vision": partial(_answers, vision.GetCamera, vision_pb2.GetCameraRequest()),
            "controller": partial(_answers, controller.GetDrive, controller_pb2.GetDriveRequest()),
        }
        return [
            *(own_service(name, ready[name], port=port[name], metrics_port=port[f"{name}-metrics"]) for name in ready),
            own_service(
                "learner", partial(listens, LOOPBACK, port["learner-metrics"]), metrics_port=port["learner-metrics"]
            ),
        ]

    def publish(self) -> None:
        """Note the addresses in the data folder, for the other commands."""
        targets = {name: f"{LOOPBACK}:{self._ports[f'{name}-metrics']}" for name in ("vision", "controller", "learner")}
        targets["registry"] = f"{self._registry_host}:{self._settings.port}"
        if self._settings.simulated:
            targets["simulator"] = f"{LOOPBACK}:{self._ports['simulator']}"
        groups = [{"targets": [target], "labels": {"job": name}} for name, target in targets.items()]
        write_atomically(self.stack.data / TARGETS_FILE, json.dumps(groups).encode())
        write_atomically(self.stack.data / ADDRESSES_FILE, json.dumps(self._addresses).encode(), mode=0o600)

    def withdraw(self) -> None:
        for name in (TARGETS_FILE, ADDRESSES_FILE):
            (self.stack.data / name).unlink(missing_ok=True)

    def _redis_answers(self) -> bool:
        try:
            Store.connect(self.stack).last_id()
        except StoreError:
            return False
        return True


def own_service(name: str, is_ready: Callable[[], bool], **flags: object) -> Service:
    """`name` is the command, of one word or more."""
    words = [word for flag, value in flags.items() for word in (f"--{flag.replace('_', '-')}", str(value))]
    return Service(name, [sys.executable, "-P", "-m", "neuroslot_cli", *name.split(), *words], is_ready)


def as_variable(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)


def _require_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise port_error(
            host, port, "--port", os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
        ) from error


def listens(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True


def _answers(call: Callable[..., object], request: object) -> bool:
    try:
        call(request, timeout=0.5)
    except grpc.RpcError:
        return False
    return True
