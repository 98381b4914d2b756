"""gRPC channels and servers that notice a dead peer within two seconds and reconnect within one."""

from __future__ import annotations

import hmac
from concurrent.futures import ThreadPoolExecutor

import grpc

from neuroslot.service import port_error

_KEEPALIVE = [
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.keepalive_timeout_ms", 1000),
    ("grpc.http2.ping_timeout_ms", 1000),
    ("grpc.http2.max_pings_without_data", 0),
]
CHANNEL_OPTIONS = [
    *_KEEPALIVE,
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.enable_http_proxy", 0),
]
SERVER_OPTIONS = [*_KEEPALIVE, ("grpc.http2.min_ping_interval_without_data_ms", 500), ("grpc.so_reuseport", 0)]
WORKERS = 32


def open_channel(address: str) -> grpc.Channel:
    return grpc.insecure_channel(address, CHANNEL_OPTIONS)


def bind_server(host: str, port: int) -> grpc.Server:
    """A server that holds the port. Add servicers, then start it."""
    server = grpc.server(ThreadPoolExecutor(WORKERS), options=SERVER_OPTIONS)
    try:
        server.add_insecure_port(f"{host}:{port}")
    except RuntimeError as error:
        raise port_error(host, port, "--port") from error
    return server


def bearer(token: str) -> tuple[tuple[str, str], ...]:
    """The metadata of a call that changes something."""
    return (("authorization", f"Bearer {token.encode().hex()}"),)


def require_token(context: grpc.ServicerContext, token: str) -> None:
    """Abort the call unless it carries the token."""
    ((name, expected),) = bearer(token)
    if not any(
        key == name and hmac.compare_digest(str(value), expected) for key, value in context.invocation_metadata()
    ):
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "this call needs the token")
