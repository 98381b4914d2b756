from __future__ import annotations

from neuroslot.settings import Port, ServiceSettings
from neuroslot_controller.settings import PowerSettings
from neuroslot_vision.service.settings import CameraSettings


class DoctorSettings(CameraSettings, PowerSettings, ServiceSettings):
    box: str | None = None
    """pololu-usb, pololu-serial:PORT or arduino:PORT. Left out, a Pololu is looked for on USB."""
    port: Port = 8000
    """The port that the pages will use."""
