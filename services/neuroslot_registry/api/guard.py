"""Keeps other web sites out, and bodies small.

Reads need no token, so a page elsewhere must not be able to make them from the operator's browser. CORS stops it
everywhere but in two places: a domain that its owner points at this machine (DNS rebinding), and WebSockets.
"""

from __future__ import annotations

import ipaddress
import socket
from urllib.parse import urlsplit

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from neuroslot.policies.file import LARGEST_BYTES

LARGEST_JSON_BYTES = 64 * 2**10
_CONTENT_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"
_DOCS_POLICY = "default-src 'self' 'unsafe-inline' data: blob:; frame-ancestors 'none'"


class Guard:
    def __init__(self, app: ASGIApp, names: list[str]) -> None:
        """`names` are the domain names that lead here, besides this machine's own."""
        self._app, self._names = app, {name.lower().rstrip(".") for name in [*names, socket.gethostname()]}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._serve_request(scope, receive, send)
        elif scope["type"] == "websocket" and not self._is_own_page(Headers(scope=scope)):
            await send({"type": "websocket.close"})
        else:
            await self._app(scope, receive, send)

    async def _serve_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if not self._leads_here(headers.get("host", "")):
            detail = "the registry is not known by this name; use its IP address, or start it with --public-name"
            await JSONResponse({"detail": detail}, 421)(scope, receive, send)
            return
        largest = LARGEST_BYTES if scope["path"] == "/api/v1/policies" else LARGEST_JSON_BYTES
        bounded = _bounded(receive, int(headers.get("content-length", 0)), largest)
        await self._app(scope, bounded, _marked(send, _DOCS_POLICY if scope["path"] == "/docs" else _CONTENT_POLICY))

    def _is_own_page(self, headers: Headers) -> bool:
        """A client that is no browser sends no origin."""
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        return self._leads_here(host) and (origin is None or origin.partition("://")[2].lower() == host)

    def _leads_here(self, host: str) -> bool:
        """Whether it is an address, or a name that nobody on the internet can own."""
        try:
            name = (urlsplit(f"//{host}").hostname or "").rstrip(".")
            if "." in name and name not in self._names and not name.endswith((".local", ".localhost", ".home.arpa")):
                ipaddress.ip_address(name)
        except ValueError:
            return False
        return True


def _bounded(receive: Receive, announced: int, largest: int) -> Receive:
    received = 0

    async def bounded() -> Message:
        nonlocal received
        if announced <= largest:
            message = await receive()
            received += len(message.get("body", b""))
            if received <= largest:
                return message
        raise HTTPException(413, f"the body may have {largest:,} bytes at most")

    return bounded


def _marked(send: Send, content_policy: str) -> Send:
    async def marked(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            headers.setdefault("Content-Security-Policy", content_policy)
            headers.setdefault("X-Content-Type-Options", "nosniff")
            headers.setdefault("Cache-Control", "no-cache")
        await send(message)

    return marked
