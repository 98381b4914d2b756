"""`neuroslot simulator`."""

from neuroslot.service import begin_service
from neuroslot_cli.flags import with_settings
from neuroslot_simulator.settings import SimulatorSettings


@with_settings
def command(settings: SimulatorSettings) -> None:
    """Run a simulated track in real time, as an MJPEG camera and a Pololu box on TCP."""
    stopping = begin_service("simulator")

    import cv2

    from neuroslot_simulator.server import serve

    cv2.setNumThreads(1)
    serve(settings, stopping)
