from __future__ import annotations

from pydantic import Field

from neuroslot.settings import Port, ServiceSettings, Settings


class PowerSettings(Settings):
    max_throttle: float = Field(1.0, gt=0, le=1)
    """The highest throttle that anyone may apply, from 0 to 1."""


class ControllerSettings(PowerSettings, ServiceSettings):
    box: str = "pololu-usb"
    """pololu-usb, pololu-serial:PORT or arduino:PORT."""
    port: Port = 50052
    """The gRPC port."""
    metrics_port: Port = 9102
    """The port of /metrics."""
