"""What every route needs: the service, the token, and the ways to fail."""

from __future__ import annotations

import hmac
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Query, Request, Response
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBearer

from neuroslot.settings import RIG_NAME
from neuroslot_registry.queries import LARGEST_PAGE
from neuroslot_registry.rig import Rig
from neuroslot_registry.service import Service
from neuroslot_registry.shapes import LARGEST_ID, Problem

BY_OPERATOR = "by the operator"
_MEANINGS = {
    400: "The body cannot be read",
    401: "The token is missing or wrong",
    404: "There is no such rig or thing",
    409: "The present state forbids it",
    413: "The body is too large",
    422: "A parameter or the body will not do",
    503: "Vision does not answer",
    507: "The disk refuses; nothing was changed",
}


async def _service(connection: HTTPConnection) -> Service:
    service: Service = connection.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
RigName = Annotated[str | None, Query(pattern=RIG_NAME, description="Left out, the registry's own rig.")]


async def _rig(service: TheService, rig: RigName = None) -> Rig:
    return service.rig(rig)


async def _caller(request: Request) -> str:
    return request.client.host if request.client else ""


TheRig = Annotated[Rig, Depends(_rig)]
CallerHost = Annotated[str, Depends(_caller)]
Limit = Annotated[int, Query(ge=1, description=f"The most items to return. A page has {LARGEST_PAGE:,} at most.")]
Before = Annotated[int | None, Query(ge=0, le=LARGEST_ID, description="Only those with a lower id, to page back.")]
After = Annotated[int | None, Query(ge=0, le=LARGEST_ID, description="Only those with a higher id.")]
Show = Annotated[int, Query(ge=0, le=LARGEST_ID, description="The number of the show under way, or 0 for real life.")]
OfVersion = Annotated[int | None, Query(ge=1, le=2**31 - 1, description="Only this policy's.")]


async def require_token(
    request: Request, service: TheService, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]
) -> None:
    """A browser never sends this header by itself, so another site cannot make it write."""
    # Compared as the bytes that were sent, since a token may be in any script.
    scheme, _, given = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), service.token.encode()):
        raise HTTPException(
            401,
            "this needs `Authorization: Bearer TOKEN`, with NEUROSLOT_TOKEN or the data folder's `token` file",
            {"WWW-Authenticate": "Bearer"},
        )


def problems(*codes: int) -> dict[int | str, dict[str, Any]]:
    return {code: {"model": Problem, "description": _MEANINGS[code]} for code in codes}


def writing(*codes: int) -> dict[str, Any]:
    """The options of a route that needs the token, and may also fail with these codes."""
    return {"dependencies": [Depends(require_token)], "responses": problems(401, *codes)}


def as_json(content: bytes, status_code: int = 200) -> Response:
    return Response(content, status_code, media_type="application/json")
