"""One track's records, from Redis and the archive."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from pydantic import Field

from neuroslot.archive import read_everything
from neuroslot.errors import NeuroslotError
from neuroslot.records import TRACK_ID_PATTERN, Lap, Transitions
from neuroslot.runs import finite
from neuroslot.settings import StackSettings
from neuroslot.store import Chunk


class StoredSettings(StackSettings):
    track_id: str | None = Field(None, pattern=TRACK_ID_PATTERN)
    """The track that the records are from. Left out, the one driven last, or the one that a log names."""


class Stored(NamedTuple):
    track_id: str
    transitions: Transitions
    laps: list[Lap]
    other_tracks: list[str]


def read_stored(settings: StoredSettings) -> Stored:
    """Raises NeuroslotError if the track has no records. The stack may be running or not."""
    tracks: dict[str, list[Chunk]] = {}
    latest = ""
    for chunk in read_everything(settings):
        if chunk.scope.track_id:
            latest = chunk.scope.track_id
            tracks.setdefault(latest, []).append(chunk)
    if not tracks:
        raise NeuroslotError(f"nothing is stored for the rig {settings.rig!r}; drive first, or check --data and --rig")
    track_id = settings.track_id or latest
    if track_id not in tracks:
        raise NeuroslotError(f"nothing is stored for the track {track_id}; --track-id may be {', '.join(tracks)}")
    chunks = tracks.pop(track_id)
    transitions = finite(np.concatenate([chunk.transitions for chunk in chunks]))
    laps = [outcome for chunk in chunks for outcome in chunk.outcomes if isinstance(outcome, Lap)]
    return Stored(track_id, transitions, laps, list(tracks))
