from __future__ import annotations

from typing import Self

from pydantic import Field, SecretStr, model_validator

from neuroslot.ports import LOOPBACK
from neuroslot.settings import RIG_NAME, DataSettings, Port, RedisUrl, Url


class UpSettings(DataSettings):
    camera: SecretStr | None = None
    """A device number or path, a file, or an MJPEG or RTSP URL. With only --box given, it is device 0."""
    box: str | None = None
    """pololu-usb, pololu-serial:PORT or arduino:PORT. With only --camera given, it is pololu-usb."""
    start: bool = False
    """Start the run. Without this, nothing moves until someone presses Start."""
    kiosk: bool = False
    """Switch to kiosk mode, and print the kiosk's link."""
    port: Port = 8000
    """The port of the pages and the API. All other ports are picked free."""
    host: str = LOOPBACK
    """The address on which the pages and the API listen; with --registry-url, vision and the controller."""
    redis_url: RedisUrl | None = None
    """A Redis to use in place of the embedded one."""
    registry_url: Url | None = None
    """Join this registry, and the Redis of --redis-url, as a further rig."""
    rig: str = Field("default", pattern=RIG_NAME)
    """This track's name among those that share a registry."""
    redis_port: Port | None = None
    """Let other hosts reach the embedded Redis, on this port of --host."""
    learner: bool = True
    """Run the learner here. Turn it off to run `neuroslot learner` on another host."""

    @model_validator(mode="after")
    def _shares_what_it_must(self) -> Self:
        if self.registry_url and not (self.redis_url and self.token and "rig" in self.model_fields_set):
            raise ValueError("to join a registry, give its --redis-url and --token, and name this track with --rig")
        if self.registry_url and self.kiosk:
            raise ValueError("the kiosk races the registry's own rig, so --kiosk cannot go with --registry-url")
        if self.redis_url and self.redis_port:
            raise ValueError("--redis-port is for the embedded Redis, so it cannot go with --redis-url")
        return self

    @property
    def simulated(self) -> bool:
        return self.camera is None and self.box is None
