"""What a learning method is given and what it gives back, live and in `neuroslot train` alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from neuroslot.policies.file import PolicyFile
from neuroslot.records import TRANSITION, Outcome, Transitions
from neuroslot.roster import Change, Roster


@dataclass(frozen=True)
class News:
    """What happened on the method's track since it was last called. After a restart, all that is stored."""

    roster: Roster
    """As it stands now. Read it only."""
    transitions: Transitions = field(default_factory=lambda: np.empty(0, TRANSITION))
    """Finite, each delivered once, by any driver. Rows may be missing: check `episode` and `step`."""
    outcomes: Sequence[Outcome] = ()
    changes: Sequence[Change] = ()
    """Verdicts and the operator's changes, with their reasons."""


class Policies(Protocol):
    def submit(self, policy: PolicyFile) -> int:
        """Enter a candidate and return its version. Raises PolicyError if it is refused."""

    def fetch(self, version: int) -> PolicyFile:
        """A policy that was registered for this track."""


class Method(Protocol):
    """Built for one lane, and free of I/O."""

    def learn(self, news: News, policies: Policies) -> dict[str, float] | None:
        """Take in the news and, if a round is due, fit and submit candidates.

        It is called about twice a second of driving, and before the first step. Returns the round's losses by name,
        or None, quickly, if no round was due. Live, the car drives on during a round, so news may be seconds old.
        """
