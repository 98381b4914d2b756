"""Wires the controller's parts together, each on its own thread."""

from __future__ import annotations

import gc
import re
import sys
import threading
import time

from neuroslot.assignment import Enrolment
from neuroslot.data_folder import occupy
from neuroslot.locks import sole_use
from neuroslot.policies.kinds import warm_up_kinds
from neuroslot.registry_client import RegistryClient
from neuroslot.rpc import bind_server
from neuroslot.service import Crew, Waiting, open_patiently, serve_metrics
from neuroslot.store import Store
from neuroslot.v1 import controller_pb2_grpc
from neuroslot_controller.api import ControllerApi
from neuroslot_controller.boxes import open_box
from neuroslot_controller.control import Control
from neuroslot_controller.feed import StateFeed
from neuroslot_controller.journal import Journal
from neuroslot_controller.memory import Memory
from neuroslot_controller.orders import OrderWatcher
from neuroslot_controller.power import Power
from neuroslot_controller.settings import ControllerSettings

SESSION_EPOCH_S = 1_780_000_000


def serve(settings: ControllerSettings, stopping: threading.Event) -> None:
    """Blocks until `stopping` is set. Raises NeuroslotError if the box or a port cannot be had at the start."""
    occupy(settings.data, stopping)
    taken = f"another controller is running on {settings.data}; stop it first"
    with sole_use(settings.data / ".controller.lock", 1, taken):
        _serve(settings, stopping)


def _serve(settings: ControllerSettings, stopping: threading.Event) -> None:
    box = open_box(settings.box)
    server = bind_server(settings.host, settings.port, settings.link_keys())
    serve_metrics(settings.host, settings.metrics_port)
    warm_up_kinds()
    memory = _wake_memory(settings)
    wake, parked = threading.Event(), threading.Event()
    feed = StateFeed(settings.vision_address, settings.link_keys(), wake)
    ports = Enrolment(controller_port=settings.port, vision_port=int(settings.vision_address.rpartition(":")[2]))
    watcher = OrderWatcher(RegistryClient(settings, ports), memory, wake)
    journal = Journal(Store.connect(settings), memory.now.session, feed.lane)
    power = open_patiently(lambda: Power(box), stopping)
    control = Control(feed, watcher, power, journal, memory, settings.max_throttle)

    def warnings() -> list[str]:
        refused = [f"version {version} is refused: {why}" for version, why in watcher.orders.refused.items()]
        box = power.trouble and f"the box: {power.trouble}"
        return [warning for warning in (box, *journal.warnings, watcher.warning, memory.warning, *refused) if warning]

    def keep_house(stopping: threading.Event) -> None:
        """Off the control thread, since a log or a disk can block."""
        waiting = Waiting()
        while not stopping.wait(0.2):
            memory.heed_stop()
            waiting.set(control.driver.waiting_for)

    controller_pb2_grpc.add_ControllerServiceServicer_to_server(
        ControllerApi(control, settings.api_token(), warnings), server
    )
    # The control thread must not wait long for the interpreter, nor for a collection of all that was imported.
    sys.setswitchinterval(0.0005)
    gc.freeze()
    crew = Crew(stopping)
    for job in (feed.run, watcher.run, power.run, keep_house):
        crew.start(job)
    writer = crew.start(journal.run, parked)
    server.start()
    try:
        control.run(wake, stopping)
    finally:
        parked.set()
        writer.join(timeout=3)
        server.stop(grace=0.2).wait()
    crew.raise_if_failed()


def _wake_memory(settings: ControllerSettings) -> Memory:
    memory = Memory(settings.data)
    box = re.sub(r"(socket://.*):\d+$", r"\1", settings.box)  # The simulator's port differs each time.
    if memory.now.box != box:
        memory.stop_run()  # Nobody has started a run on this box.
    # The clock matters only if the memory was lost; one that is wrong is put right by the journal.
    memory.update(box=box, session=max(memory.now.session + 1, int(time.time()) - SESSION_EPOCH_S))
    return memory
