"""The registry's REST API, as the other services and the command line use it."""

from __future__ import annotations

from typing import Any

import httpx

from neuroslot.assignment import Assignment, Briefing
from neuroslot.errors import NeuroslotError
from neuroslot.policies.file import PolicyError, PolicyFile
from neuroslot.settings import StackSettings
from neuroslot.store import Scope


class RegistryAway(NeuroslotError):
    """The registry does not answer, or cannot serve just now. Trying again may help."""


class RegistryRefusal(NeuroslotError):
    """The registry says no."""


class RegistryClient:
    """Every call blocks for 5 s at most, and raises RegistryAway or RegistryRefusal."""

    def __init__(self, settings: StackSettings) -> None:
        self._url = settings.registry_url
        headers = {b"Authorization": f"Bearer {settings.api_token()}".encode()}
        self._http = httpx.Client(
            base_url=f"{self._url.rstrip('/')}/api/v1", headers=headers, timeout=5, trust_env=False
        )

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **options)
        except httpx.TransportError as error:
            raise RegistryAway(
                f"the registry at {self._url} does not answer; start it, or name it with --registry-url"
            ) from error
        if response.is_success:
            return response
        is_json = response.headers.get("content-type") == "application/json"
        detail = response.json().get("detail") if is_json else response.reason_phrase
        raise (RegistryAway if response.is_server_error else RegistryRefusal)(f"the registry says: {detail}")

    def assignment(self, after: int | None = None) -> Assignment:
        """With `after`, waits up to a second for a revision other than that one."""
        params = {} if after is None else {"after": after}
        return Assignment.model_validate_json(self.request("GET", "/assignment", params=params).content)

    def report_in(self, waiting_for: str, last_change: int) -> Briefing:
        """The learner's heartbeat."""
        report = {"waiting_for": waiting_for, "last_change": last_change}
        return Briefing.model_validate_json(self.request("PUT", "/learner", json=report).content)

    def upload(self, policy: PolicyFile, scope: Scope) -> int:
        """Enter a candidate and return its version. The same bytes again give the same version."""
        try:
            response = self.request("POST", "/policies", content=policy.to_bytes(), params={"show": scope.show})
        except RegistryRefusal as error:
            raise PolicyError(str(error)) from error
        return int(response.json()["version"])

    def fetch(self, version: int) -> PolicyFile:
        return PolicyFile.from_bytes(self.request("GET", f"/policies/{version}/file").content)

    def close(self) -> None:
        self._http.close()
