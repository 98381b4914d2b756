"""The kiosk's key. It lets a page run visitors' turns and nothing else, and the token cannot be had from it."""

from __future__ import annotations

import hmac


def kiosk_key(token: str) -> str:
    return hmac.new(token.encode(), b"neuroslot kiosk", "sha256").hexdigest()[:32]


def kiosk_link(registry_url: str, token: str) -> str:
    """The key rides in the fragment, which browsers keep out of requests, and so out of logs."""
    return f"{registry_url.rstrip('/')}/kiosk#key={kiosk_key(token)}"
