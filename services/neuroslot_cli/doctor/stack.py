"""What a running stack says about itself. Asking changes nothing."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import grpc
from pydantic import SecretStr, ValidationError

from neuroslot.registry_http import RegistryAway, RegistryHttp, RegistryRefusal
from neuroslot.rpc import open_channel
from neuroslot.settings import StackSettings
from neuroslot.v1 import controller_pb2, controller_pb2_grpc, vision_pb2, vision_pb2_grpc
from neuroslot_cli.doctor.finding import Finding, Verdict
from neuroslot_registry.shapes import Health, Status

PATIENCE_S = 3


@dataclass(frozen=True)
class Stack:
    services: dict[str, Health]
    """Empty if nothing runs."""
    frames_per_s: float = 0.0

    @classmethod
    def ask(cls, settings: StackSettings) -> Stack:
        """The registry knows about all. Without it, those that hold the devices are asked directly."""
        if not settings.token and not os.access(settings.data / "token", os.R_OK):
            settings = settings.model_copy(update={"token": SecretStr("unknown")})  # or one would be generated
        with suppress(RegistryAway, RegistryRefusal, ValidationError):
            status = Status.model_validate_json(RegistryHttp(settings).request("GET", "/status").content)
            return cls(dict(status.services), status.frames_per_s)
        services, frames_per_s = {}, 0.0
        with open_channel(settings.vision_address, settings.link_keys()) as channel, suppress(grpc.RpcError):
            vision = vision_pb2_grpc.VisionServiceStub(channel)
            camera = vision.GetCamera(vision_pb2.GetCameraRequest(), timeout=PATIENCE_S)
            services["vision"] = Health.of(camera)
            frames_per_s = camera.frames_per_s
        with open_channel(settings.controller_address, settings.link_keys()) as channel, suppress(grpc.RpcError):
            controller = controller_pb2_grpc.ControllerServiceStub(channel)
            drive = controller.GetDrive(controller_pb2.GetDriveRequest(), timeout=PATIENCE_S)
            services["controller"] = Health.of(drive)
        if services:
            services["registry"] = Health(healthy=False, waiting_for=f"the registry at {settings.registry_url}")
        return cls(services, frames_per_s)

    def runs(self, service: str) -> bool:
        return service in self.services and self.services[service].healthy

    def check_services(self) -> Iterator[Finding]:
        for name, health in self.services.items():
            if not health.healthy:
                yield Finding(Verdict.FAIL, name, f"waiting for {health.waiting_for}; see its log, and start it again")
            else:
                waiting = health.waiting_for and f", and waiting for {health.waiting_for}"
                yield Finding(Verdict.OK, name, f"running{waiting}")
            yield from (Finding(Verdict.WARN, name, warning) for warning in health.warnings)
