"""Which processes make up a stack, on which ports, and how to tell that each is ready."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import grpc

from neuroslot.assignment import Enrolment
from neuroslot.files import write_atomically
from neuroslot.ports import LOOPBACK, address_of, free_ports, listen
from neuroslot.redis_server import redis_command
from neuroslot.registry_client import RegistryClient
from neuroslot.rpc import open_channel
from neuroslot.settings import ADDRESSES_FILE, Settings, StackSettings, as_variable
from neuroslot.store import Store
from neuroslot.v1 import controller_pb2, controller_pb2_grpc, vision_pb2, vision_pb2_grpc
from neuroslot_cli.stack.invocation import invocation, variables
from neuroslot_cli.stack.settings import UpSettings
from neuroslot_cli.stack.supervisor import Service
from neuroslot_controller.boxes import open_box

TARGETS_FILE = "prometheus-targets.json"
"""Each service's /metrics, as Prometheus's file discovery reads them."""

_ASKED_BY_THE_REGISTRY = "vision", "vision-metrics", "controller", "controller-metrics"
_PARTS = "redis", "simulator", "box", "learner-metrics", *_ASKED_BY_THE_REGISTRY


class _Place(NamedTuple):
    """Where something listens."""

    host: str
    port: int

    @property
    def _reached_at(self) -> str:
        return {"0.0.0.0": LOOPBACK, "::": "::1"}.get(self.host, self.host)

    def __str__(self) -> str:
        return address_of(self._reached_at, self.port)

    def claimed(self, flag: str) -> _Place:
        listen(*self, flag).close()
        return self

    def listens(self) -> bool:
        try:
            socket.create_connection((self._reached_at, self.port), timeout=1).close()
        except OSError:
            return False
        return True

    def service(self, name: str, is_ready: Callable[[], bool] | None = None, **flags: object) -> Service:
        return Service(name, invocation(name, host=self.host, port=self.port, **flags), is_ready or self.listens)


class Plan:
    def __init__(self, settings: UpSettings, passed_on: Iterable[Settings]) -> None:
        """`passed_on` are the services' own settings."""
        self._settings, joins = settings, settings.registry_url is not None
        if settings.box:
            open_box(settings.box)  # Opens nothing yet, but refuses a misspelt box before anything has started.
        ports = free_ports(len(_PARTS), reserved=(settings.port, settings.redis_port))
        self._at = at = {name: _Place(LOOPBACK, port) for name, port in zip(_PARTS, ports, strict=True)}
        if joins:
            at |= {name: at[name]._replace(host=settings.host) for name in _ASKED_BY_THE_REGISTRY}
        else:
            at["registry"] = _Place(settings.host, settings.port).claimed("--port")
        if settings.redis_port:
            at["redis"] = _Place(settings.host, settings.redis_port).claimed("--redis-port")

        secure = "s" if settings.tls else ""
        self._addresses = {
            "rig": settings.rig,
            "tls": settings.tls and str(settings.tls),
            "redis_url": as_variable(settings.redis_url or f"redis{secure}://{at['redis']}"),
            "registry_url": settings.registry_url or f"http{secure}://{at['registry']}",
            "vision_address": str(at["vision"]),
            "controller_address": str(at["controller"]),
        }
        given: dict[str, Any] = self._addresses | {"data": settings.data.resolve(), "token": settings.token}
        self.stack = StackSettings(**given)
        if settings.simulated:
            given |= {"camera": f"http://{at['simulator']}/camera.mjpg", "box": f"pololu-serial:socket://{at['box']}"}
        else:
            given |= {"camera": settings.camera or "0", "box": settings.box or "pololu-usb"}
        chosen = {name: getattr(part, name) for part in passed_on for name in part.model_fields_set}
        self.environment = dict(os.environ) | variables(chosen | given | {"start": False})

    def foundations(self) -> list[Service]:
        """What must answer before `followers` start. Raises NeuroslotError if one that runs elsewhere does not."""
        at, services = self._at, []
        if self._settings.redis_url:
            Store.connect(self.stack).last_id()
        else:
            command = redis_command(self.stack.data, at["redis"].port, at["redis"].host, self.stack.tls_files)
            services.append(Service("redis", command, Store.connect(self.stack).answers))
        if self._settings.registry_url:
            RegistryClient(self.stack).enrol(Enrolment())
        if self._settings.simulated:
            services.append(at["simulator"].service("simulator", box_port=at["box"].port))
        return services

    def registry(self) -> list[Service]:
        place = self._at.get("registry")
        return [place.service("registry")] if place else []

    def followers(self) -> list[Service]:
        at, keys = self._at, self.stack.link_keys()
        vision = vision_pb2_grpc.VisionServiceStub(open_channel(self.stack.vision_address, keys))
        controller = controller_pb2_grpc.ControllerServiceStub(open_channel(self.stack.controller_address, keys))
        ready = {
            "vision": partial(_answers, vision.GetCamera, vision_pb2.GetCameraRequest()),
            "controller": partial(_answers, controller.GetDrive, controller_pb2.GetDriveRequest()),
        }
        services = [at[name].service(name, ready[name], metrics_port=at[f"{name}-metrics"].port) for name in ready]
        if self._settings.learner:
            metrics = at["learner-metrics"]
            command = invocation("learner", host=metrics.host, metrics_port=metrics.port)
            services.append(Service("learner", command, metrics.listens))
        return services

    def publish(self, services: Iterable[Service]) -> None:
        """Note the addresses in the data folder, for the other commands."""
        groups = [
            {"targets": [str(self._at.get(f"{name}-metrics") or self._at[name])], "labels": {"job": name}}
            for service in services
            if (name := service.name) != "redis"
        ]
        write_atomically(self.stack.data / TARGETS_FILE, json.dumps(groups).encode())
        write_atomically(self.stack.data / ADDRESSES_FILE, json.dumps(self._addresses).encode(), mode=0o600)

    def withdraw(self) -> None:
        for name in (TARGETS_FILE, ADDRESSES_FILE):
            (self.stack.data / name).unlink(missing_ok=True)


def _answers(call: Callable[..., object], request: object) -> bool:
    try:
        call(request, timeout=0.5)
    except grpc.RpcError:
        return False
    return True
