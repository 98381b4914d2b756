"""What the registry tells the controller and the learner."""

from __future__ import annotations

from pydantic import BaseModel

from neuroslot.roster import Change, Mode, Roster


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


class Briefing(BaseModel):
    """The registry's answer to a learner that reports in."""

    assignment: Assignment
    changes: list[Change]
    """To the assignment's roster since the learner's `last_change`, oldest first."""
    last_change: int
