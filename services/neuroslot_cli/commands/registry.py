from fastapi import FastAPI

from neuroslot_cli.flags import with_settings
from neuroslot_kiosk.app import add_kiosk
from neuroslot_kiosk.settings import KioskSettings
from neuroslot_registry import server
from neuroslot_registry.api.common import require_token
from neuroslot_registry.service import Service
from neuroslot_registry.settings import RegistrySettings


@with_settings
def command(settings: RegistrySettings, kiosk: KioskSettings) -> None:
    """Run the registry: the REST API, the console at /, the kiosk at /kiosk, /docs and /metrics."""

    def mount_kiosk(app: FastAPI, service: Service) -> None:
        add_kiosk(app, service.own.registry, kiosk, require_token)

    server.run(settings, mount_kiosk)
