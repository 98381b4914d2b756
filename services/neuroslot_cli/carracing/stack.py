"""The processes beside the learner: the actors and, unless a stack is joined, a Redis and a registry."""

from __future__ import annotations

import json
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import SecretStr

from neuroslot.assignment import Enrolment
from neuroslot.cluster import standing_jobs
from neuroslot.errors import NeuroslotError
from neuroslot.files import write_atomically
from neuroslot.policies.carracing import TRACK_ID
from neuroslot.ports import LOOPBACK, free_ports
from neuroslot.redis_server import redis_command
from neuroslot.registry_client import RegistryClient
from neuroslot.settings import ADDRESSES_FILE
from neuroslot.store import Store
from neuroslot_carracing.recipes import Recipe
from neuroslot_carracing.settings import CarRacingSettings
from neuroslot_cli.stack.invocation import invocation, variables
from neuroslot_cli.stack.supervisor import Service, Supervisor

STACK_FOLDER = ".stack"
"""In the run's folder, while it runs: the data folder of its own Redis and registry."""


@dataclass(frozen=True)
class Stack:
    settings: CarRacingSettings
    """With the addresses of the Redis and the registry that are used."""
    supervisor: Supervisor
    foundations: list[Service]
    look_after: Callable[[], None]
    """Restarts the local processes that have died. Raises NeuroslotError if an actor on a cluster has failed."""

    def enrol(self, stopping: threading.Event) -> None:
        """Wait for the registry, and make the rig known to it. It refuses a rig that is a slot car's."""
        self.supervisor.wait_ready(self.foundations, stopping)
        if stopping.is_set():
            raise NeuroslotError("stopped before training had begun")
        RegistryClient(self.settings).enrol(Enrolment(game="carracing", track_id=TRACK_ID))


@contextmanager
def started_stack(settings: CarRacingSettings, recipe: Recipe, out: Path) -> Iterator[Stack]:
    """Does not wait for the processes, so that the learner can load meanwhile."""
    with ExitStack() as cleanup:
        foundations: list[Service] = []
        if not settings.join:
            shutil.rmtree(data := out.resolve() / STACK_FOLDER, ignore_errors=True)
            cleanup.callback(shutil.rmtree, data, ignore_errors=True)
            settings, foundations = _own_foundations(settings, data)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NEUROSLOT_")}
        environment |= variables(dict(settings) | dict(recipe))
        supervisor = Supervisor(environment, lambda name, line: None, held=[])
        cleanup.callback(supervisor.close)
        supervisor.start(*foundations)
        if settings.ray_address:
            from neuroslot_carracing.actor import run_actor

            actors = [(_with_secrets(settings), recipe, number) for number in range(settings.actors)]
            look_after = cleanup.enter_context(standing_jobs(settings.ray_address, run_actor, actors))
        else:
            for number in range(settings.actors):
                supervisor.start(Service("actor", invocation("carracing", "actor", number), lambda: True))
            look_after = supervisor.restart_the_dead
        yield Stack(settings, supervisor, foundations, look_after)


def _with_secrets(settings: CarRacingSettings) -> CarRacingSettings:
    """For a host that does not have the data folder."""
    url = urlsplit(settings.redis_url.get_secret_value())
    if not url.password and (password := settings.redis_password()):
        url = url._replace(netloc=f":{password}@{url.netloc}")
    return settings.model_copy(update={"token": SecretStr(settings.api_token()), "redis_url": SecretStr(url.geturl())})


def _own_foundations(settings: CarRacingSettings, data: Path) -> tuple[CarRacingSettings, list[Service]]:
    redis_port, registry_port, unused_port = free_ports(3)
    addresses = {
        "rig": settings.rig,
        "redis_url": f"redis://{LOOPBACK}:{redis_port}",
        "registry_url": f"http://{LOOPBACK}:{registry_port}",
        # The usual addresses may be a real slot car's, which is none of this registry's business.
        "vision_address": f"{LOOPBACK}:{unused_port}",
        "controller_address": f"{LOOPBACK}:{unused_port}",
    }
    write_atomically(data / ADDRESSES_FILE, json.dumps(addresses).encode(), mode=0o600)
    # Steps stay in Redis for less than a second, and the checkpoint holds all that a stopped run needs.
    redis = [*redis_command(data, redis_port), "--appendonly", "no"]
    registry = invocation("registry", rig="default", host=LOOPBACK, port=registry_port)
    given: dict[str, Any] = dict(settings) | addresses | {"data": data, "tls": None}
    settings = CarRacingSettings(**given)
    store, client = Store.connect(settings), RegistryClient(settings.model_copy(update={"rig": "default"}))
    return settings, [
        Service("redis", redis, store.answers),
        Service("registry", registry, lambda: _answers(client)),
    ]


def _answers(registry: RegistryClient) -> bool:
    try:
        registry.assignment()
    except NeuroslotError:
        return False
    return True
