"""Every check, in order."""

from __future__ import annotations

from collections.abc import Iterator

from neuroslot.settings import ADDRESSES_FILE
from neuroslot_cli.doctor import devices, host
from neuroslot_cli.doctor.containers import check_containers
from neuroslot_cli.doctor.delay import check_delay
from neuroslot_cli.doctor.finding import Finding
from neuroslot_cli.doctor.settings import DoctorSettings
from neuroslot_cli.doctor.stack import Stack


def examine(settings: DoctorSettings, fix: bool, delay: bool) -> Iterator[Finding]:
    stack = Stack.ask(settings)
    yield from devices.check_camera(settings, stack)
    yield from devices.check_box(settings, stack, fix)
    if delay:
        yield check_delay(settings, stack)
    yield from host.check_permissions(settings.data, fix)
    yield host.check_disk(settings.data)
    # The addresses that `up` noted outlive it if it is killed.
    noted = (settings.data / ADDRESSES_FILE).exists()
    if "redis_url" in settings.model_fields_set and (stack.services or not noted):
        yield host.check_running_redis(settings)
    elif not stack.services:
        yield host.check_embedded_redis(settings.data)
    if not stack.runs("registry"):
        yield host.check_port(settings.host, settings.port)
    yield from stack.check_services()
    yield from check_containers()
