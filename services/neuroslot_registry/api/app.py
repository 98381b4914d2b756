"""The web application."""

from __future__ import annotations

from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, generate_latest
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.routing import compile_path

from neuroslot.errors import first_fault
from neuroslot.policies.file import PolicyError
from neuroslot_registry.api import policies, run, track
from neuroslot_registry.api.common import problems
from neuroslot_registry.api.guard import Guard
from neuroslot_registry.database import StorageError
from neuroslot_registry.metrics import Metrics
from neuroslot_registry.peers import PeerAway
from neuroslot_registry.registry import Conflict
from neuroslot_registry.service import Service
from neuroslot_registry.shelf import NotFound

CONSOLE = Path(__file__).parents[1] / "console"
_STATUS_CODES = {
    ClientDisconnect: 400,
    NotFound: 404,
    Conflict: 409,
    PolicyError: 422,
    PeerAway: 503,
    StorageError: 507,
}


def build_app(service: Service) -> FastAPI:
    app = FastAPI(
        title="neuroslot",
        summary="Policies, laps and the run of a slot car that teaches itself to race. Writes need the token.",
        version=metadata.version("neuroslot"),
        responses=problems(404, 422),
        docs_url=None,
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
    )
    app.state.service = service
    settings = service.settings
    app.add_middleware(Guard, names=[settings.public_name, urlsplit(settings.registry_url).hostname or ""])
    for kind in _STATUS_CODES:
        app.add_exception_handler(kind, _explain)
    app.exception_handler(RequestValidationError)(_explain_invalid)
    app.add_exception_handler(405, _list_methods)
    for routes in (run, policies, track):
        app.include_router(routes.router, prefix="/api/v1")
    app.mount("/swagger", StaticFiles(packages=[("fastapi_swagger", "resources")]))
    app.mount("/console", StaticFiles(directory=CONSOLE, check_dir=False))
    metrics = Metrics(service)

    @app.get("/", include_in_schema=False)
    async def console() -> Response:
        return FileResponse(CONSOLE / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return get_swagger_ui_html(
            openapi_url="/openapi.json",
            title="neuroslot API",
            swagger_js_url="/swagger/swagger-ui-bundle.js",
            swagger_css_url="/swagger/swagger-ui.css",
            swagger_favicon_url="/swagger/favicon-32x32.png",
            swagger_ui_parameters={"validatorUrl": None},  # it would ask a host on the internet
        )

    @app.get("/metrics", include_in_schema=False)
    def scrape() -> Response:
        content = generate_latest(metrics) + generate_latest(REGISTRY)
        return Response(content, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/health", tags=["run"])
    def health() -> dict[str, bool]:
        """Answers if the registry can read its database, whatever the other services do."""
        service.own.registry.database.rows("SELECT count(*) FROM documents")
        return {"healthy": True}

    return app


async def _explain(_: HTTPConnection, error: Exception) -> Response:
    code = next(code for kind, code in _STATUS_CODES.items() if isinstance(error, kind))
    return JSONResponse({"detail": _printable(str(error))}, code)


async def _explain_invalid(_: Request, error: RequestValidationError) -> Response:
    return JSONResponse({"detail": _printable(": ".join(first_fault(error.errors())))}, 422)


async def _list_methods(request: Request, _: Exception) -> Response:
    """FastAPI would name only the first of the routes that share the path."""
    paths = request.app.openapi()["paths"]
    methods = [method for path in paths if compile_path(path)[0].match(request.url.path) for method in paths[path]]
    allowed = ", ".join(methods).upper() or "GET"
    return JSONResponse({"detail": f"this path takes {allowed}"}, 405, {"Allow": allowed})


def _printable(detail: str) -> str:
    """It may quote what was sent, which need be neither short nor valid Unicode."""
    return detail[:500].encode(errors="replace").decode()
