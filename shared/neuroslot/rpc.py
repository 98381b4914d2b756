"""gRPC channels and servers that notice a dead peer within two seconds and reconnect within one.

A server on loopback needs the token only for calls that change something. On any other address it needs it for all.
"""

from __future__ import annotations

import hmac
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from neuroslot.ports import address_of, port_error
from neuroslot.settings import Keys, is_loopback

_KEEPALIVE = [
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.keepalive_timeout_ms", 1000),
    ("grpc.http2.ping_timeout_ms", 1000),
    ("grpc.http2.max_pings_without_data", 0),
]
_CHANNEL_OPTIONS = [
    *_KEEPALIVE,
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.enable_http_proxy", 0),
]
_SERVER_OPTIONS = [*_KEEPALIVE, ("grpc.http2.min_ping_interval_without_data_ms", 500), ("grpc.so_reuseport", 0)]
WORKERS = 32


def open_channel(address: str, keys: Keys) -> grpc.Channel:
    """A channel whose every call carries the token."""
    if keys.tls:
        channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(keys.tls.ca.read_bytes()), _CHANNEL_OPTIONS)
    else:
        channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
    return grpc.intercept_channel(channel, _Signer(keys.token))


def open_async_channel(address: str, keys: Keys) -> grpc.aio.Channel:
    """Each call must be given `metadata=bearer(keys.token)`."""
    if keys.tls:
        return grpc.aio.secure_channel(
            address, grpc.ssl_channel_credentials(keys.tls.ca.read_bytes()), _CHANNEL_OPTIONS
        )
    return grpc.aio.insecure_channel(address, _CHANNEL_OPTIONS)


def bind_server(host: str, port: int, keys: Keys) -> grpc.Server:
    """A server that holds the port. Add servicers, then start it."""
    gates: list[grpc.ServerInterceptor] = [] if is_loopback(host) else [_Gate(keys.token)]
    server = grpc.server(ThreadPoolExecutor(WORKERS), interceptors=gates, options=_SERVER_OPTIONS)
    try:
        if keys.tls:
            pair = keys.tls.key.read_bytes(), keys.tls.certificate.read_bytes()
            server.add_secure_port(address_of(host, port), grpc.ssl_server_credentials([pair]))
        else:
            server.add_insecure_port(address_of(host, port))
    except RuntimeError as error:
        raise port_error(host, port, "--port") from error
    return server


def bearer(token: str) -> tuple[tuple[str, str], ...]:
    """In hex, since a token may be in any script and metadata may not."""
    return (("authorization", f"Bearer {token.encode().hex()}"),)


def require_token(context: grpc.ServicerContext, token: str) -> None:
    """Abort the call unless it carries the token."""
    if not _carries(context.invocation_metadata(), token):
        _refuse(None, context)


def _carries(metadata: Iterable[Any], token: str) -> bool:
    ((name, expected),) = bearer(token)
    return any(key == name and hmac.compare_digest(str(value), expected) for key, value in metadata)


def _refuse(_: object, context: grpc.ServicerContext) -> None:
    context.abort(grpc.StatusCode.UNAUTHENTICATED, "this call needs the token")


class _Signer(grpc.UnaryUnaryClientInterceptor, grpc.UnaryStreamClientInterceptor):
    def __init__(self, token: str) -> None:
        self._metadata = bearer(token)

    def intercept_unary_unary(self, continuation: Any, client_call_details: Any, request: Any) -> Any:
        return continuation(client_call_details._replace(metadata=self._metadata), request)

    intercept_unary_stream = intercept_unary_unary


class _Gate(grpc.ServerInterceptor):
    def __init__(self, token: str) -> None:
        self._token = token

    def intercept_service(self, continuation: Any, handler_call_details: grpc.HandlerCallDetails) -> Any:
        if _carries(handler_call_details.invocation_metadata, self._token):
            return continuation(handler_call_details)
        return grpc.unary_unary_rpc_method_handler(_refuse)
