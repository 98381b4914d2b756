"""Policies, and which of them drives."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool

from neuroslot_registry import queries
from neuroslot_registry.api.common import BY_OPERATOR, Before, Limit, Show, TheRig, as_json, writing
from neuroslot_registry.rig import Rig
from neuroslot_registry.shapes import LARGEST_ID, Policy, Status
from neuroslot_registry.shelf import no_such_version

Version = Annotated[int, Path(ge=0, le=LARGEST_ID)]
_FILE = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}

router = APIRouter(tags=["policies"])


@router.get("/policies", response_model=list[Policy])
def list_policies(
    rig: TheRig,
    limit: Limit = queries.LARGEST_PAGE,
    before: Before = None,
    track_id: str | None = None,
) -> Response:
    """Policies with their record on the track, newest first."""
    database, pinned = rig.registry.database, rig.registry.view.roster.pinned
    return as_json(queries.page(database, "policies", limit, before, pinned=pinned, show=0, track_id=track_id))


_upload = writing(409, 413, 507)
_upload["responses"][200] = {"model": Policy, "description": "These bytes were uploaded before"}


@router.post(
    "/policies",
    response_model=Policy,
    status_code=201,
    openapi_extra={"requestBody": {"required": True, **_FILE}},
    **_upload,
)
async def upload(rig: TheRig, request: Request, show: Show = 0) -> Response:
    """Enter a `.safetensors` policy file as a candidate, once it is found whole, finite and made for this track."""

    def enter(content: bytes) -> Response:
        version, is_new = rig.registry.upload(content, show)
        return as_json(_describe(rig, version, show), 201 if is_new else 200)

    return await run_in_threadpool(enter, await request.body())


@router.get("/policies/{version}", response_model=Policy)
def get_policy(rig: TheRig, version: Version) -> Response:
    return as_json(_describe(rig, version, show=0))


@router.get("/policies/{version}/file", response_class=Response, responses={200: _FILE})
def download(rig: TheRig, version: Version) -> Response:
    """Exactly the bytes that were uploaded."""
    headers = {"Content-Disposition": f'attachment; filename="policy-{version}.safetensors"'}
    return Response(rig.registry.shelf.content(version), media_type="application/octet-stream", headers=headers)


@router.post("/policies/{version}/promote", **writing(409, 507))
def promote(rig: TheRig, version: Version) -> Status:
    """Make it champion without a trial. Refused while a policy is pinned."""
    rig.registry.promote(version, BY_OPERATOR)
    return rig.status()


@router.post("/policies/{version}/pin", **writing(409, 507))
def pin(rig: TheRig, version: Version) -> Status:
    """Let only this policy drive, without exploration, until it is unpinned."""
    rig.registry.pin(version, BY_OPERATOR)
    return rig.status()


@router.delete("/pin", **writing(507))
def unpin(rig: TheRig) -> Status:
    rig.registry.unpin(BY_OPERATOR)
    return rig.status()


@router.post("/rollback", **writing(409, 507))
def roll_back(rig: TheRig) -> Status:
    """Return to the previous champion. Refused while a policy is pinned."""
    rig.registry.roll_back(BY_OPERATOR)
    return rig.status()


def _describe(rig: Rig, version: int, show: int) -> bytes:
    pinned = rig.registry.view.roster.pinned
    if found := queries.page(rig.registry.database, "policies", pinned=pinned, version=version, show=show)[1:-1]:
        return found
    raise no_such_version(version)
