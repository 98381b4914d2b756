"""Follows the registry off the control thread, with every policy that may be needed next ready to drive."""

from __future__ import annotations

import logging
import threading
from dataclasses import dataclass, field
from pathlib import Path

from neuroslot.assignment import Assignment
from neuroslot.errors import NeuroslotError
from neuroslot.policies.file import PolicyError, PolicyFile
from neuroslot.policies.kinds import Policy, build_policy
from neuroslot.registry_client import RegistryClient, RegistryRefusal
from neuroslot_controller.memory import Memory

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Orders:
    assignment: Assignment = field(default_factory=Assignment)
    policies: dict[int, Policy] = field(default_factory=dict)
    refused: dict[int, str] = field(default_factory=dict)
    """Why each of these versions cannot drive."""


def needed_versions(assignment: Assignment) -> list[int]:
    """The one that drives, and those that the next verdicts could put in its place."""
    roster = assignment.roster
    forms = [*roster.candidates[:3], *roster.champions[:-3:-1]]
    versions = [roster.pinned, *(form.version for form in forms)]
    return [version for version in dict.fromkeys(versions) if version is not None]


class OrderWatcher:
    """Begins with the last answer on disk. `orders` is replaced whole, never changed."""

    def __init__(self, registry: RegistryClient, memory: Memory, changed: threading.Event) -> None:
        self._registry, self._memory, self._changed = registry, memory, changed
        self.warning = ""
        assignment, policies = memory.now.assignment, {}
        for version in needed_versions(assignment):
            try:
                policies[version] = _ready(PolicyFile.read(self._path(version)), assignment)
            except PolicyError as error:
                log.warning("version %d must come from the registry: %s", version, error)
        self.orders = Orders(assignment, policies)

    def run(self, stopping: threading.Event) -> None:
        revision = None
        while not stopping.is_set():
            try:
                assignment = self._registry.assignment(after=revision)
                if assignment.revision != revision:
                    # A registry that was away may have been restored, with other files under the same versions.
                    self._adopt(assignment, trust_loaded=revision is not None)
                revision, self.warning = assignment.revision, ""
            except NeuroslotError as error:
                if not self.warning:
                    log.warning("%s; its last orders stand", error)
                revision, self.warning = None, str(error)
                stopping.wait(0.25)

    def _adopt(self, assignment: Assignment, trust_loaded: bool) -> None:
        needed, before = needed_versions(assignment), self.orders
        policies = dict(before.policies) if assignment.track_id == before.assignment.track_id else {}
        refused = {version: why for version, why in before.refused.items() if trust_loaded and version in needed}
        self._publish(Orders(assignment, dict(policies), dict(refused)))
        try:
            for version in needed:
                if not (trust_loaded and (version in policies or version in refused)):
                    self._load(version, assignment, policies, refused)
        finally:
            self._publish(Orders(assignment, {v: policy for v, policy in policies.items() if v in needed}, refused))
            self._memory.update(assignment=assignment)
        for path in set(self._path(0).parent.glob("*.safetensors")) - set(map(self._path, needed)):
            path.unlink(missing_ok=True)

    def _load(self, version: int, assignment: Assignment, policies: dict[int, Policy], refused: dict[int, str]) -> None:
        try:
            file = self._registry.fetch(version)
            policies[version] = _ready(file, assignment)
            self._memory.write(self._path(version), file.to_bytes())
        except (PolicyError, RegistryRefusal) as error:
            if version not in policies:
                log.warning("version %d is refused: %s", version, error)
                refused[version] = str(error)

    def _publish(self, orders: Orders) -> None:
        self.orders = orders
        self._changed.set()

    def _path(self, version: int) -> Path:
        return self._memory.folder / "policies" / f"{version}.safetensors"


def _ready(file: PolicyFile, assignment: Assignment) -> Policy:
    if file.info.track_id != assignment.track_id:
        raise PolicyError(f"it is for track {file.info.track_id}, not {assignment.track_id}")
    return build_policy(file)
