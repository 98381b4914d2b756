"""What has happened on the track, and what the camera sees of it."""

from __future__ import annotations

import asyncio
import contextlib
from typing import Annotated

from fastapi import APIRouter, Query, Response, WebSocket, WebSocketDisconnect

from neuroslot.records import EventKind
from neuroslot_registry import queries
from neuroslot_registry.api.common import After, Before, Limit, OfVersion, Show, TheRig, as_json, problems, writing
from neuroslot_registry.live import Broadcast
from neuroslot_registry.profile import profile
from neuroslot_registry.shapes import HistoryEntry, Lane, Profile, StartLine, StoredEvent, StoredLap

MOST_VIEWERS = 100

router = APIRouter(tags=["track"])


@router.get("/laps", response_model=list[StoredLap])
def laps(
    rig: TheRig,
    limit: Limit = 100,
    lane: Annotated[int, Query(ge=1, le=2, description="1 is the controlled car, 2 the one beside it.")] = 1,
    version: OfVersion = None,
    track_id: str | None = None,
    before: Before = None,
    after: After = None,
    show: Show = 0,
) -> Response:
    """Flying laps, newest first."""
    where = {"show": show, "lane": lane, "driver": version, "track_id": track_id}
    return as_json(queries.page(rig.registry.database, "laps", limit, before, after, None, **where))


@router.get("/events", response_model=list[StoredEvent])
def events(
    rig: TheRig,
    limit: Limit = 100,
    kind: EventKind | None = None,
    before: Before = None,
    after: After = None,
    show: Show = 0,
) -> Response:
    """Crashes, stalls, put-backs, faults and swaps, newest first."""
    return as_json(queries.page(rig.registry.database, "events", limit, before, after, show=show, kind=kind))


@router.get("/history", response_model=list[HistoryEntry], tags=["policies"])
def history(rig: TheRig, limit: Limit = 1000, before: Before = None, after: After = None) -> Response:
    """Every change to the run and to which policy drives, with its reason, newest first."""
    return as_json(queries.page(rig.registry.database, "history", limit, before, after, show=0))


@router.get("/profile")
def lap_profile(rig: TheRig, version: OfVersion = None, show: Show = 0) -> Profile:
    """Throttle, speed and failures by position. Without a version, the champion's."""
    return profile(rig.registry, rig.follower.steps, version, show)


@router.get("/lane", responses=problems(503))
def lane(rig: TheRig) -> Lane:
    """The lane as the camera sees it now."""
    return rig.vision.lane()


@router.put("/start-line", status_code=204, **writing(400, 503))
def move_start_line(rig: TheRig, line: StartLine) -> None:
    """Time laps at another position. The track, its data and its policies stay as they are."""
    rig.vision.move_start_line(line.position)


@router.websocket("/live")
async def live(rig: TheRig, viewer: WebSocket) -> None:
    if rig.broadcast.viewers >= MOST_VIEWERS:
        await viewer.close(1013, f"{MOST_VIEWERS} viewers are watching already")
        return
    await viewer.accept()
    async with asyncio.TaskGroup() as tasks:
        sending = tasks.create_task(_send_pictures(rig.broadcast, viewer))
        while (await viewer.receive())["type"] != "websocket.disconnect":
            pass
        sending.cancel()


async def _send_pictures(broadcast: Broadcast, viewer: WebSocket) -> None:
    # Starlette raises RuntimeError on a send that follows the viewer's goodbye.
    with contextlib.suppress(WebSocketDisconnect, RuntimeError):
        async with broadcast.watching() as messages:
            async for sighting, jpeg in messages:
                await viewer.send_text(sighting)
                if jpeg:
                    await viewer.send_bytes(jpeg)
