"""The vision service's settings."""

from pydantic import Field, SecretStr

from neuroslot.settings import Port, ServiceSettings, Settings


class CameraSettings(Settings):
    camera: SecretStr | None = None
    """The camera: a device's number or path, an MJPEG or RTSP URL, or a video file."""
    camera_size: str = Field("640x480", pattern=r"^[1-9]\d{1,3}x[1-9]\d{1,3}$")
    """The picture size to ask of a camera device, as WIDTHxHEIGHT."""
    camera_fps: float = Field(60, ge=15, le=1000)
    """The frame rate to ask of a camera device."""
    exposure_ms: float | None = Field(None, ge=0.1, le=66)
    """A fixed exposure for a camera device, which keeps its rate up and its blur down. Left out, it keeps its own."""


class VisionSettings(CameraSettings, ServiceSettings):
    port: Port = 50051
    """The gRPC port."""
    metrics_port: Port = 9101
    """The port of /metrics."""
