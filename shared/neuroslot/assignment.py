"""What the registry and the services of a rig tell each other."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, Field

from neuroslot.roster import Change, Mode, Roster

Game = Literal["slotcar", "carracing"]


class Enrolment(BaseModel):
    """How a rig makes itself known to a registry that it shares with others."""

    game: Game = "slotcar"
    """It cannot change once the rig has a track."""
    track_id: str = Field("", pattern=r"^[A-Za-z0-9]{0,64}$")
    """For a game whose track is always the same."""
    controller_port: int = Field(0, ge=0, le=65535, strict=True)
    """On the host that the request comes from; 0 if there is none."""
    vision_port: int = Field(0, ge=0, le=65535, strict=True)


class Assignment(BaseModel):
    format_version: int = 1
    revision: int = 0
    """Differs after anything below has changed."""
    running: bool = False
    run: int = 0
    """Rises with every start. A run that was stopped at the controller stays stopped there."""
    mode: Mode = Mode.TRAIN
    """How the roster picks its driver: `train` during a show, whatever the registry's own mode."""
    visitor: bool = False
    """A person has the car: no policy drives, and the controller obeys `Steer`."""
    track_id: str = ""
    """The track that the roster is for."""
    show: int = 0
    """0, or the number of a "learn from nothing" show, which has records, policies and a roster of its own."""
    roster: Roster = Roster()

    @property
    def learning_awaits(self) -> str:
        """What must come before anything is learnt or explored. Empty if nothing."""
        if self.roster.pinned is not None:
            return "the pin to be lifted"
        return "" if self.mode is Mode.TRAIN else "train mode"


class Briefing(BaseModel):
    """The registry's answer to a learner that reports in."""

    assignment: Assignment
    changes: list[Change]
    """To the assignment's roster since the learner's `last_change`, oldest first."""
    last_change: int
