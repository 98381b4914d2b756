"""Runs the registry as a process."""

from __future__ import annotations

import contextlib
import gc
import logging
import resource
import socket
import threading
from collections.abc import Callable, Iterator

import uvicorn
from fastapi import FastAPI

from neuroslot.data_folder import occupy
from neuroslot.locks import sole_use
from neuroslot.policies.kinds import warm_up_kinds
from neuroslot.ports import listen
from neuroslot.service import begin_service
from neuroslot_registry.api.app import build_app
from neuroslot_registry.service import Service
from neuroslot_registry.settings import RegistrySettings

Extension = Callable[[FastAPI, Service], None]

log = logging.getLogger(__name__)


def run(settings: RegistrySettings, extend: Extension) -> None:
    """Serve until a signal. `extend` may add routes of its own."""
    stopping = begin_service("registry")
    occupy(settings.data, stopping)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # Each rig holds about ten files and sockets open.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    with serving(settings, stopping, extend) as service:
        warm_up_kinds()  # while it already serves; otherwise the first upload would wait for the kernels, in mid-race
        gc.freeze()  # a full collection through everything imported would hold up a request for 50 ms
        log.info("serving on %s port %d", settings.host, settings.port)
        stopping.wait()
    service.crew.raise_if_failed()


@contextlib.contextmanager
def serving(settings: RegistrySettings, stopping: threading.Event, extend: Extension) -> Iterator[Service]:
    """The registry on background threads."""
    taken = f"another registry uses {settings.data}; stop it, or name another with --data"
    with (
        listen(settings.host, settings.port, "--port") as listener,
        sole_use(settings.data / "registry" / ".lock", 2, taken),
    ):
        # Connections inherit it. Without it a reply's body waits 40 ms for the acknowledgement of its header.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        service = Service(settings, stopping)
        app = build_app(service)
        extend(app, service)
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="websockets-sansio",
            ws_max_size=4096,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=2,
            ssl_certfile=settings.tls_files.certificate if settings.tls_files else None,
            ssl_keyfile=settings.tls_files.key if settings.tls_files else None,
        )
        server = uvicorn.Server(config)

        def serve(_: threading.Event) -> None:
            server.run([listener])

        service.work(serve)
        try:
            yield service
        finally:
            stopping.set()
            server.should_exit = True
            for thread in service.crew.threads:
                thread.join(timeout=3)
