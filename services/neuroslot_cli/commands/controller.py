from __future__ import annotations

from neuroslot.service import begin_service
from neuroslot_cli.flags import with_settings
from neuroslot_controller.settings import ControllerSettings


@with_settings
def command(settings: ControllerSettings) -> None:
    from neuroslot_controller.service import serve

    serve(settings, begin_service("controller"))
