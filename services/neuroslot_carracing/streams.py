"""How CarRacing uses the store. Scores go into the rig's journal, and each actor's steps into a stream beside it.

The registry follows the journal alone, so it is spared the pictures.
"""

from __future__ import annotations

from neuroslot.policies.carracing import TRACK_ID
from neuroslot.store import Scope, Store

SCOPE = Scope(TRACK_ID)
MOST_UNREAD = 8
"""An actor waits while so many of its entries are unread. That is how the learner sets the pace."""
POINTS_PER_S = 5.0


def steps_store(journal: Store, rig: str, actor: int) -> Store:
    return Store(journal.client, f"{rig}:actor{actor}")


def lap_time_s(score: float) -> float:
    """A finished lap's score is 1000 less 5 a second, so the promotion rule for lap times also judges scores."""
    return (1000 - score) / POINTS_PER_S


def score_of(time_s: float) -> float:
    return 1000 - POINTS_PER_S * time_s
