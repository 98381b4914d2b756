"""Picking, naming and listening on TCP ports, over IPv4 and IPv6 alike."""

from __future__ import annotations

import socket
from collections.abc import Container

from neuroslot.errors import NeuroslotError

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def free_ports(count: int, reserved: Container[int | None] = ()) -> list[int]:
    """All different, and none of them among `reserved`."""
    ports: set[int] = set()
    while len(ports) < count:
        if (port := free_port()) not in reserved:
            ports.add(port)
    return list(ports)


def address_of(host: str, port: int) -> str:
    """HOST:PORT, as gRPC and URLs take it."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int, flag: str) -> socket.socket:
    """Raises NeuroslotError, naming the flag that picks another port, if this one cannot be had."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=512)
    except OSError as error:
        raise port_error(host, port, flag, error) from error


def port_error(host: str, port: int, flag: str, error: OSError | None = None) -> NeuroslotError:
    cause = str(error.strerror).partition(" (")[0] if error else "it is in use"
    return NeuroslotError(
        f"cannot listen on {host} port {port}: {cause}; stop what holds it or pick another with {flag}"
    )
