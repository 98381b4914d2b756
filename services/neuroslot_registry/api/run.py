"""The run: its status, start and stop, and what the other services are told."""

from __future__ import annotations

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query

from neuroslot.assignment import Assignment, Briefing, Enrolment
from neuroslot_registry.api.common import BY_OPERATOR, CallerHost, RigName, TheRig, TheService, writing
from neuroslot_registry.shapes import LearnerReport, ModeChoice, RigSummary, Status

LONG_POLL_S = 1.0

router = APIRouter(tags=["run"])


@router.get("/rigs")
async def rigs(service: TheService) -> list[RigSummary]:
    """Every rig that this registry serves, its own first."""
    return [rig.summary() for rig in service.rigs.values()]


@router.put("/rig", **writing(400, 409, 507))
def enrol(service: TheService, host: CallerHost, enrolment: Enrolment, rig: RigName = None) -> RigSummary:
    """Make a rig known. Its controller does this by itself."""
    return service.enrol(rig or service.own.name, enrolment, host).summary()


@router.get("/status")
def status(rig: TheRig) -> Status:
    """The run, the stored totals, and each service's health."""
    return rig.status()


@router.post("/run/start", **writing(507))
def start(rig: TheRig) -> Status:
    """Let the car move. On a run that is on, this tries again with a car that was stuck."""
    rig.controller.start(BY_OPERATOR)
    return rig.status()


@router.post("/run/stop", **writing())
async def stop(rig: TheRig) -> Status:
    """Cut the car's power until the run is started again."""
    # Not on the threads that serve reads, where a stop could stand in a queue.
    await asyncio.to_thread(rig.controller.stop, BY_OPERATOR)
    return await asyncio.to_thread(rig.status)


@router.put("/mode", **writing(400, 507))
def set_mode(rig: TheRig, choice: ModeChoice) -> Status:
    """`train` gives candidates trial laps, in `race` only the champion drives, and `kiosk` lets visitors drive."""
    rig.registry.set_mode(choice.mode, BY_OPERATOR)
    return rig.status()


@router.get("/token", status_code=204, **writing())
async def check_token() -> None:
    """Check a token without changing anything."""


@router.get("/assignment")
async def assignment(
    rig: TheRig,
    host: CallerHost,
    after: Annotated[int | None, Query(description="Wait up to 1 s for another revision.")] = None,
) -> Assignment:
    """What the controller should do."""
    if after is not None:
        rig.hear_from(host)
    await rig.new_assignment.wait_while(lambda: rig.registry.view.assignment.revision == after, LONG_POLL_S)
    return rig.registry.view.assignment


@router.put("/learner", **writing(400))
def report_in(rig: TheRig, report: LearnerReport) -> Briefing:
    """The learner's heartbeat."""
    rig.learner.hear(report.waiting_for)
    return rig.registry.briefing(report.last_change)
