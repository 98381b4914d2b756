"""The registry, as the controller and the learner use it."""

from __future__ import annotations

from neuroslot.assignment import Assignment, Briefing, Enrolment
from neuroslot.policies.file import PolicyError, PolicyFile
from neuroslot.registry_http import RegistryAway, RegistryHttp, RegistryRefusal
from neuroslot.settings import StackSettings
from neuroslot.store import Scope

__all__ = ["RegistryAway", "RegistryClient", "RegistryRefusal"]


class RegistryClient(RegistryHttp):
    def __init__(self, settings: StackSettings, enrolment: Enrolment | None = None) -> None:
        """A controller gives its `enrolment`, to be sent whenever it asks for an assignment afresh."""
        super().__init__(settings)
        self._enrolment = enrolment

    def enrol(self, enrolment: Enrolment) -> None:
        """Make the rig known. Until then, a registry other than the rig's own refuses its requests."""
        self.request("PUT", "/rig", json=enrolment.model_dump())

    def assignment(self, after: int | None = None) -> Assignment:
        """With `after`, waits up to a second for a revision other than that one."""
        if after is None and self._enrolment:
            self.enrol(self._enrolment)
        return Assignment.model_validate_json(self.request("GET", "/assignment", {"after": after}).content)

    def report_in(self, waiting_for: str, last_change: int) -> Briefing:
        """The learner's heartbeat."""
        report = {"waiting_for": waiting_for, "last_change": last_change}
        return Briefing.model_validate_json(self.request("PUT", "/learner", json=report).content)

    def upload(self, policy: PolicyFile, scope: Scope) -> int:
        """Enter a candidate and return its version. The same bytes again give the same version."""
        try:
            reply = self.request("POST", "/policies", {"show": scope.show}, content=policy.to_bytes())
        except RegistryRefusal as error:
            raise PolicyError(str(error)) from error
        return int(reply.json()["version"])

    def fetch(self, version: int) -> PolicyFile:
        return PolicyFile.from_bytes(self.request("GET", f"/policies/{version}/file").content)
