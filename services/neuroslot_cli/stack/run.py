"""A stack's life, from the first process to the last."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable
from contextlib import suppress

from neuroslot.data_folder import STACK_LOCK
from neuroslot.errors import NeuroslotError
from neuroslot.locks import sole_use
from neuroslot.registry_client import RegistryClient
from neuroslot.settings import Settings
from neuroslot_cli.stack.directory import listed
from neuroslot_cli.stack.output import Output
from neuroslot_cli.stack.plan import Plan
from neuroslot_cli.stack.settings import UpSettings
from neuroslot_cli.stack.supervisor import GRACE_S, Supervisor
from neuroslot_controller.client import stop_controller
from neuroslot_controller.memory import Memory
from neuroslot_kiosk.access import kiosk_link


def run_stack(settings: UpSettings, passed_on: Iterable[Settings], stopping: threading.Event) -> None:
    """Blocks until `stopping` is set. Raises NeuroslotError if any service cannot start."""
    taken = f"a stack is already up on {settings.data}; stop it, or give another --data"
    # The services inherit the lock, so that those of a killed stack are gone before new ones start.
    with sole_use(settings.data / STACK_LOCK, GRACE_S + 1, taken) as lock, listed(settings.data):
        plan, output = Plan(settings, passed_on), Output(settings.data)
        output.take_over_logging()
        supervisor = Supervisor(plan.environment, output.take, held=[lock])
        is_open = False
        try:
            foundations, registry, followers = plan.foundations(), plan.registry(), plan.followers()
            plan.publish([*foundations, *registry, *followers])
            supervisor.start(*foundations, *registry)
            supervisor.wait_ready(foundations, stopping)
            supervisor.start(*followers)
            supervisor.wait_ready([*registry, *followers], stopping)
            if not stopping.is_set():
                _open_for_business(settings, plan)
                output.shown = is_open = True
            while not stopping.wait(0.1):
                supervisor.restart_the_dead()
        finally:
            output.shown = False
            stopped = stop_controller(plan.stack.controller_address, plan.stack.link_keys())
            if is_open and stopping.is_set():
                with suppress(NeuroslotError):  # It may hold a run that the controller has not heard of.
                    RegistryClient(plan.stack).request("POST", "/run/stop")
            supervisor.end("controller")  # Redis stays until the controller has stored its last records.
            if not stopped and stopping.is_set():
                Memory(settings.data).stop_run()
            supervisor.end("learner", "registry", "vision")
            supervisor.close()
            plan.withdraw()


def _open_for_business(settings: UpSettings, plan: Plan) -> None:
    page = f"?rig={settings.rig}" if settings.registry_url else ""
    registry, url, token = RegistryClient(plan.stack), plan.stack.registry_url, plan.stack.api_token()
    if settings.kiosk:
        registry.request("PUT", "/mode", json={"mode": "kiosk"})
    if settings.start:
        registry.request("POST", "/run/start")
    # A link that unlocks a page goes to a person at a terminal, never into a log.
    if settings.kiosk:
        link = kiosk_link(url, token) if sys.stdout.isatty() else f"{url}/kiosk"
    else:
        link = f"{url}/{page}#token={token}" if sys.stdout.isatty() else f"{url}/{page}"
    print(f"neuroslot is up{' on the simulator' * settings.simulated}: {link}  (Ctrl-C stops it)", flush=True)
