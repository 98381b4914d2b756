"""The run: its status, start and stop, and what the other services are told."""

from __future__ import annotations

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query

from neuroslot.assignment import Assignment, Briefing
from neuroslot_registry.api.common import BY_OPERATOR, Parts, writing
from neuroslot_registry.shapes import LearnerReport, ModeChoice, Status

LONG_POLL_S = 1.0

router = APIRouter(tags=["run"])


@router.get("/status")
def status(service: Parts) -> Status:
    """The run, the stored totals, and each service's health."""
    return service.status()


@router.post("/run/start", **writing(507))
def start(service: Parts) -> Status:
    """Let the car move. On a run that is on, this tries again with a car that was stuck."""
    service.controller.start(BY_OPERATOR)
    return service.status()


@router.post("/run/stop", **writing())
async def stop(service: Parts) -> Status:
    """Cut the car's power until the run is started again."""
    # Not on the threads that serve reads, where a stop could stand in a queue.
    await asyncio.to_thread(service.controller.stop, BY_OPERATOR)
    return await asyncio.to_thread(service.status)


@router.put("/mode", **writing(400, 507))
def set_mode(service: Parts, choice: ModeChoice) -> Status:
    """`train` gives candidates trial laps, in `race` only the champion drives, and `kiosk` lets visitors drive."""
    service.registry.set_mode(choice.mode, BY_OPERATOR)
    return service.status()


@router.get("/token", status_code=204, **writing())
async def check_token() -> None:
    """Check a token without changing anything."""


@router.get("/assignment")
async def assignment(
    service: Parts, after: Annotated[int | None, Query(description="Wait up to 1 s for another revision.")] = None
) -> Assignment:
    """What the controller should do."""
    if service.registry.view.assignment.revision == after:
        await service.new_assignment.wait(LONG_POLL_S)
    return service.registry.view.assignment


@router.put("/learner", **writing(400))
def report_in(service: Parts, report: LearnerReport) -> Briefing:
    """The learner's heartbeat."""
    service.learner.hear(report.waiting_for)
    return service.registry.briefing(report.last_change)
