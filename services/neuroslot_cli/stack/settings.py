from __future__ import annotations

from pydantic import SecretStr

from neuroslot.settings import DataSettings, Port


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
    host: str = "127.0.0.1"
    """The address on which the pages and the API listen. All else stays on loopback."""
    redis_url: SecretStr | None = None
    """A Redis to use in place of the embedded one."""

    @property
    def simulated(self) -> bool:
        return self.camera is None and self.box is None
