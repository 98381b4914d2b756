"""`neuroslot vision`."""

from neuroslot.data_folder import occupy
from neuroslot.service import begin_service
from neuroslot_cli.flags import with_settings
from neuroslot_vision.service.settings import VisionSettings


@with_settings
def command(settings: VisionSettings) -> None:
    """Watch the camera, and stream the car's state over gRPC."""
    stopping = begin_service("vision")
    occupy(settings.data, stopping)

    import cv2

    from neuroslot_vision.service.server import serve

    cv2.setNumThreads(1)  # on small patches, more threads cost more than they save, and the controller needs a core
    serve(settings, stopping)
