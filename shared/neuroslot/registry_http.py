"""Requests to the registry's REST API. It imports little, so that commands which only ask the registry are quick."""

from __future__ import annotations

import json
import ssl
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from json import dumps
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from neuroslot.errors import NeuroslotError
from neuroslot.settings import StackSettings

TIMEOUT_S = 5.0


class RegistryAway(NeuroslotError):
    """The registry does not answer, or cannot serve just now. Trying again may help."""


class RegistryRefusal(NeuroslotError):
    """The registry says no."""


class Reply(NamedTuple):
    status_code: int
    content: bytes

    def json(self) -> Any:
        return json.loads(self.content)


class RegistryHttp:
    """Safe to use from any thread. A request blocks for 5 s at most, and raises RegistryAway or RegistryRefusal."""

    def __init__(self, settings: StackSettings) -> None:
        self._url, self._bearer = urlsplit(settings.registry_url), f"Bearer {settings.api_token()}".encode()
        self._rig = settings.rig
        self._connect = partial(HTTPConnection, self._url.netloc, timeout=TIMEOUT_S)
        if self._url.scheme == "https":
            trust = ssl.create_default_context(cafile=settings.tls_files.ca if settings.tls_files else None)
            self._connect = partial(HTTPSConnection, self._url.netloc, timeout=TIMEOUT_S, context=trust)

    def request(
        self,
        method: str,
        path: str,
        params: Mapping[str, object] | None = None,
        json: object = None,
        content: bytes | None = None,
    ) -> Reply:
        """`path` follows /api/v1. Parameters that are None are left out."""
        given = {"rig": self._rig, **(params or {})}
        query = urlencode({name: value for name, value in given.items() if value is not None})
        target = f"{self._url.path.rstrip('/')}/api/v1{path}{'&' if '?' in path else '?'}{query}"
        kind = "application/octet-stream" if json is None else "application/json"
        headers: dict[str, str | bytes] = {"Authorization": self._bearer, "Content-Type": kind}
        try:
            with closing(self._connect()) as connection:
                connection.request(method, target, content if json is None else dumps(json).encode(), headers)
                response = connection.getresponse()
                reply = Reply(response.status, response.read())
        except ssl.SSLCertVerificationError as error:
            remedy = "give its ca.pem in --tls, and name it as its certificate does"
            raise RegistryAway(f"{self._url.geturl()} is not trusted ({error.verify_message}); {remedy}") from error
        except (OSError, HTTPException) as error:
            raise RegistryAway(
                f"the registry at {self._url.geturl()} does not answer;"
                " start it with `neuroslot up`, or name it with --data or --registry-url"
            ) from error
        is_json = response.getheader("Content-Type") == "application/json"
        if response.status < 300 and not response.getheader("Content-Type", "").startswith("text/html"):
            return reply
        if not is_json and response.status < 500:
            raise RegistryAway(f"what answers at {self._url.geturl()} is not the registry; name it with --registry-url")
        detail = reply.json().get("detail") if is_json else response.reason
        raise (RegistryAway if response.status >= 500 else RegistryRefusal)(f"the registry says: {detail}")
