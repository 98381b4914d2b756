"""The registry's rigs, and the threads that work for them."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable

from neuroslot.archive import rig_folder, stored_rigs
from neuroslot.assignment import Enrolment
from neuroslot.service import Crew
from neuroslot.store import Store
from neuroslot_registry.follower import Journals
from neuroslot_registry.registry import Conflict, Registry
from neuroslot_registry.retention import keep_bounded
from neuroslot_registry.rig import Rig
from neuroslot_registry.settings import RegistrySettings
from neuroslot_registry.shelf import NotFound

MOST_RIGS = 200

log = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: RegistrySettings, stopping: threading.Event) -> None:
        self.settings, self.token, self.crew = settings, settings.api_token(), Crew(stopping)
        self.journals = Journals(Store.connect(settings))
        self._enrolling = threading.Lock()
        self._watched: set[str] = set()
        self.rigs = {name: self._open(name) for name in dict.fromkeys([settings.rig, *stored_rigs(settings.data)])}
        """Replaced whole, never changed."""
        self.own = self.rigs[settings.rig]
        if settings.start and self.own.registry.database.is_new:
            self.own.controller.start("by --start")

    def _open(self, name: str) -> Rig:
        return Rig(name, Registry(rig_folder(self.settings.data, name)), self.settings, self.journals)

    def rig(self, name: str | None) -> Rig:
        if rig := self.rigs.get(name or self.settings.rig):
            return rig
        known = ", ".join(sorted(self.rigs))
        raise NotFound(f"there is no rig {name} until its controller has started; name another with --rig: {known}")

    def enrol(self, name: str, enrolment: Enrolment, host: str) -> Rig:
        """Take on a rig, or note where the services of a known one are now."""
        with self._enrolling:
            if name not in self.rigs:
                if len(self.rigs) >= MOST_RIGS:
                    raise Conflict(f"one registry serves {MOST_RIGS} rigs at most; start another")
                if name.lower() in map(str.lower, self.rigs):  # Some disks would give both the same folder.
                    raise Conflict(f"the name {name} differs from another rig's only in case; choose another")
                self.rigs = self.rigs | {name: self._open(name)}
                log.info("the rig %s has joined from %s", name, host)
            self.rigs[name].enrol(enrolment, host)
            self._watch(self.rigs[name])
        return self.rigs[name]

    def work(self, serve: Callable[[threading.Event], None]) -> None:
        """Start a thread for `serve` and for each of the registry's own jobs."""
        for rig in self.rigs.values():
            self._watch(rig)
        self.crew.start(self.journals.run)
        self.crew.start(lambda stopping: keep_bounded(lambda: [rig.retention for rig in self.rigs.values()], stopping))
        self.crew.start(serve)

    def _watch(self, rig: Rig) -> None:
        if rig.controller.address and rig.name not in self._watched:
            self._watched.add(rig.name)
            self.crew.start(rig.controller.watch)
            self.crew.start(rig.vision.watch)
