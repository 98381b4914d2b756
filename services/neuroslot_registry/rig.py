"""One rig as the registry sees it: what is stored of it, and its services."""

from __future__ import annotations

import shutil
import time

from neuroslot import wire
from neuroslot.assignment import Enrolment
from neuroslot.ports import address_of
from neuroslot_registry import queries
from neuroslot_registry.follower import Follower, Journals
from neuroslot_registry.live import Bell, Broadcast
from neuroslot_registry.peers import ControllerPeer, LearnerPeer, VisionPeer
from neuroslot_registry.registry import Conflict, Registry
from neuroslot_registry.retention import Retention
from neuroslot_registry.settings import RegistrySettings
from neuroslot_registry.shapes import Car, Health, RigSummary, Status
from neuroslot_registry.tally import Tally

LOW_DISK_BYTES = 200 * 2**20
CLAIM_S = 3.0
"""How long after its last request a controller keeps its rig from one on another host."""


class Rig:
    def __init__(self, name: str, registry: Registry, settings: RegistrySettings, journals: Journals) -> None:
        self.name, self.registry, self.settings, self.is_own = name, registry, settings, name == settings.rig
        # There may be a hundred other rigs, so those are asked less often.
        poll_every_s = 0.1 if self.is_own else 0.5
        self.controller = ControllerPeer(registry, settings.link_keys(), poll_every_s)
        self.vision, self.learner = VisionPeer(settings.link_keys(), 5 * poll_every_s), LearnerPeer()
        self._controller_host, self._claimed_until_s = "", 0.0
        self._find_peers()
        self.broadcast = Broadcast(self.vision, self.controller)
        self.new_assignment, self.tally = Bell(), Tally()
        registry.on_assignment, registry.on_outcome = self.new_assignment.ring, self.tally.add
        self.follower = Follower(journals, name, registry, self.controller)
        self.retention = Retention(settings, name, registry, self.follower)

    def enrol(self, enrolment: Enrolment, host: str) -> None:
        def address(port: int) -> str:
            return address_of(host, port) if port else ""

        before = self.registry.view.ledger
        if enrolment.game != before.game and (self.is_own or before.track_id):
            raise Conflict(f"the rig {self.name} plays {before.game}; name another with --rig")
        if enrolment.controller_port:
            # Otherwise a car whose --rig was forgotten would start with another's run.
            if host != self._controller_host and time.monotonic() < self._claimed_until_s:
                taken = f"the controller on {self._controller_host} drives the rig {self.name}"
                raise Conflict(f"{taken}; give this one a name of its own with --rig")
            self._controller_host = host
            self.hear_from(host)
        # The own rig's addresses are settings, and its controller must get its orders even if the disk is full.
        if not self.is_own:
            with self.registry.edit() as draft:
                draft.ledger.game = enrolment.game
                draft.ledger.controller_address = address(enrolment.controller_port)
                draft.ledger.vision_address = address(enrolment.vision_port)
                draft.move_to(enrolment.track_id)
            self._find_peers()

    def hear_from(self, host: str) -> None:
        if host == self._controller_host:
            self._claimed_until_s = time.monotonic() + CLAIM_S

    def _find_peers(self) -> None:
        known = self.settings if self.is_own else self.registry.view.ledger
        for peer, address in ((self.controller, known.controller_address), (self.vision, known.vision_address)):
            if peer.address != address:
                peer.move_to(address)

    def summary(self) -> RigSummary:
        ledger, roster, assignment = self.registry.view
        return RigSummary(
            name=self.name,
            game=ledger.game,
            own=self.is_own,
            running=assignment.running,
            mode=ledger.mode,
            track_id=ledger.track_id,
            champion_version=roster.champion,
            laps=ledger.laps,
        )

    def status(self) -> Status:
        (ledger, roster, assignment), drive = self.registry.view, self.controller.drive
        at_the_track = {"vision": self.vision.health, "controller": self.controller.health}
        return Status(
            rig=self.name,
            game=ledger.game,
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
            car=Car.model_validate(wire.decode_state(drive.state)) if drive.HasField("state") else None,
            records=queries.records(self.registry.database, ledger.track_id, roster),
            services=(at_the_track if ledger.game == "slotcar" else {})
            | {"learner": self.learner.health, "redis": self.follower.health, "registry": self._own_health()},
        )

    def _own_health(self) -> Health:
        trouble = self.registry.database.trouble
        warnings = [warning for warning in dict.fromkeys([trouble, self.retention.trouble]) if warning]
        if (free_bytes := shutil.disk_usage(self.settings.data).free) < LOW_DISK_BYTES:
            warnings.append(f"the data folder's disk has {free_bytes >> 20} MiB left; free some space")
        return Health(healthy=not trouble, waiting_for=trouble and "a disk that it can write to", warnings=warnings)
