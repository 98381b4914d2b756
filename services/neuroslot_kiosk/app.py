"""The kiosk's page and API, added to the registry's app."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Response, WebSocket, status
from fastapi import Path as PathParameter
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from neuroslot.venue import Venue
from neuroslot_kiosk.access import kiosk_key, kiosk_link
from neuroslot_kiosk.entries import Entries, Entry, Leaderboard
from neuroslot_kiosk.host import Host
from neuroslot_kiosk.names import LONGEST_NAME
from neuroslot_kiosk.screen import Screen
from neuroslot_kiosk.settings import KioskSettings

PAGE = Path(__file__).with_name("page")


class Link(BaseModel):
    path: str
    """Whoever opens this on the registry can take turns, so give it to the kiosk's screen alone."""


def add_kiosk(
    app: FastAPI,
    venue: Venue,
    settings: KioskSettings,
    require_token: Callable[..., Any],
    clock: Callable[[], float] = time.monotonic,
) -> None:
    """`require_token` is the dependency that guards what only the operator may do."""
    entries = Entries(settings.data / "kiosk" / "entries.sqlite")
    token = settings.api_token()
    host: Host

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        nonlocal host
        host = Host(venue, entries, settings, clock)
        running = asyncio.create_task(host.run())
        try:
            yield
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
            await host.car.close()
            entries.close()

    public = APIRouter(prefix="/api/v1/kiosk", tags=["kiosk"], lifespan=lifespan)
    operator = APIRouter(
        prefix="/api/v1/kiosk",
        tags=["kiosk"],
        dependencies=[Depends(require_token)],
        responses={401: {"description": "The token is missing or wrong."}},
    )

    @public.websocket("/screen")
    async def screen(socket: WebSocket) -> None:
        await Screen(socket, host, kiosk_key(token)).serve()

    @public.get("/leaderboard")
    async def leaderboard() -> Leaderboard:
        """Today's and all-time standings on the present track."""
        return host.leaderboard

    @operator.get("/link")
    async def link(response: Response) -> Link:
        """The address that unlocks the kiosk."""
        response.headers["Cache-Control"] = "no-store"
        return Link(path=kiosk_link("", token))

    @operator.get("/entries")
    def list_entries(
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
        name: Annotated[str, Query(max_length=LONGEST_NAME, description="Only names that contain this.")] = "",
    ) -> list[Entry]:
        """Visitors' turns on every track, newest first."""
        return entries.newest(limit, name)

    @operator.get("/entries.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
    def entries_as_csv() -> Response:
        """Every turn, for a spreadsheet."""
        headers = {"Content-Disposition": 'attachment; filename="visitors.csv"'}
        return Response(entries.as_csv(), media_type="text/csv", headers=headers)

    @operator.delete(
        "/entries/{entry_id}",
        status_code=status.HTTP_204_NO_CONTENT,
        responses={404: {"description": "There is no such entry."}},
    )
    async def remove_entry(entry_id: Annotated[int, PathParameter(ge=1, le=2**53)]) -> None:
        """Take a turn off the leaderboards and the screen. Its laps stay in the training data, which has no names."""
        if not await asyncio.to_thread(entries.remove, entry_id):
            raise HTTPException(status.HTTP_404_NOT_FOUND, f"there is no entry {entry_id}")
        if host.result and host.result.entry.id == entry_id:
            host.result = None

    @app.get("/kiosk", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(PAGE / "index.html", headers={"Cache-Control": "no-cache"})

    app.include_router(public)
    app.include_router(operator)
    app.mount("/kiosk/page", StaticFiles(directory=PAGE))
