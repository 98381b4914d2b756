"""The registry's parts, wired together."""

from __future__ import annotations

import logging
import shutil
import threading
from collections.abc import Callable

from neuroslot import wire
from neuroslot.records import Outcome
from neuroslot.store import Store
from neuroslot.venue import Scene
from neuroslot_registry import queries
from neuroslot_registry.follower import Follower
from neuroslot_registry.live import Bell, Broadcast
from neuroslot_registry.peers import ControllerPeer, LearnerPeer, VisionPeer
from neuroslot_registry.registry import Registry
from neuroslot_registry.retention import Retention
from neuroslot_registry.settings import RegistrySettings
from neuroslot_registry.shapes import Health, Status

LOW_DISK_BYTES = 200 * 2**20

Task = Callable[[threading.Event], None]

log = logging.getLogger(__name__)


class Service:
    """It is also the kiosk's `neuroslot.venue.Venue`."""

    def __init__(self, settings: RegistrySettings) -> None:
        self.settings, self.token = settings, settings.api_token()
        self.registry = Registry(settings.data / "registry")
        self.controller = ControllerPeer(settings, self.registry)
        self.vision, self.learner = VisionPeer(settings), LearnerPeer()
        store = Store.connect(settings)
        self.follower = Follower(store, self.registry, self.controller)
        self.retention = Retention(settings, store, self.registry, self.follower)
        self.broadcast = Broadcast(settings.vision_address, self.controller)
        self.new_assignment = Bell()
        self.failed = False
        if settings.start and self.registry.database.is_new:
            self.controller.start("by --start")

    def work(self, stopping: threading.Event, serve: Task) -> list[threading.Thread]:
        """Start a thread for each task. Should one fail, all stop, so that a supervisor restarts the registry."""

        def guarded(task: Task) -> None:
            try:
                task(stopping)
            except BaseException:
                log.exception("stopping after an unexpected error")
                self.failed = True
                stopping.set()

        tasks = serve, self.follower.run, self.retention.run, self.controller.watch, self.vision.watch
        threads = [threading.Thread(target=guarded, args=[task], daemon=True) for task in tasks]
        for thread in threads:
            thread.start()
        return threads

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.settings.data).free

    def status(self) -> Status:
        view, drive = self.registry.view, self.controller.drive
        ledger, roster, assignment = view
        return Status(
            running=assignment.running,
            mode=ledger.mode,
            driving_version=drive.driver if assignment.running and drive.driver > 0 else None,
            champion_version=roster.champion,
            pinned_version=roster.pinned,
            candidate_versions=[form.version for form in roster.candidates],
            laps=ledger.laps,
            crashes=ledger.crashes,
            transitions=ledger.transitions,
            transitions_archived=ledger.archived,
            transitions_lost=ledger.lost,
            track_id=ledger.track_id,
            visitor=assignment.visitor,
            show=assignment.show,
            countdown_s=drive.countdown_s,
            throttle=drive.throttle,
            hand_throttle=drive.hand_throttle if drive.HasField("hand_throttle") else None,
            frames_per_s=self.vision.camera.frames_per_s,
            car=wire.decode_state(drive.state) if drive.HasField("state") else None,
            records=queries.records(self.registry.database, view),
            services={
                "vision": self.vision.health,
                "controller": self.controller.health,
                "learner": self.learner.health,
                "redis": self.follower.health,
                "registry": self._own_health(),
            },
        )

    def _own_health(self) -> Health:
        trouble = self.registry.database.trouble
        warnings = [warning for warning in dict.fromkeys([trouble, self.retention.trouble]) if warning]
        if (free_bytes := self.free_bytes()) < LOW_DISK_BYTES:
            warnings.append(f"the data folder's disk has {free_bytes >> 20} MiB left; free some space")
        return Health(healthy=not trouble, waiting_for=trouble and "a disk that it can write to", warnings=warnings)

    def scene(self) -> Scene:
        ledger, roster, assignment = self.registry.view
        champion = roster.pinned or roster.champion
        lap = queries.fastest_lap(self.registry.database, champion, ledger.track_id) if champion else None
        return Scene(assignment.running, ledger.mode, ledger.track_id, champion, lap)

    def outcomes(self, after_serial: int) -> list[Outcome]:
        return self.registry.outcomes(after_serial)

    def hand_over(self, visitor: bool) -> None:
        self.registry.hand_over(visitor)

    def practise(self, learning: bool) -> None:
        self.registry.practise(learning)

    def begin_show(self) -> None:
        self.registry.begin_show()

    def end_show(self) -> None:
        self.registry.end_show()
