"""Records as protobuf messages, and back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from neuroslot.lane import LaneMap
from neuroslot.records import TRANSITION, CarState, Event, EventKind, Lap, Outcome, Rival, Status, Transitions
from neuroslot.v1 import journal_pb2, state_pb2

COLUMNS = TRANSITION.names or ()
_STATUSES = {state_pb2.Status.Value(f"STATUS_{status.name}"): status for status in Status}
_KINDS = {journal_pb2.EventKind.Value(f"EVENT_KIND_{kind.name}"): kind for kind in EventKind}


def _shared_fields(record: Any, source: object, /, **converted: object) -> dict[str, Any]:
    """A record and its message have the same field names."""
    return {field.name: getattr(source, field.name) for field in fields(record)} | converted


def encode_state(state: CarState) -> state_pb2.CarState:
    rival = state.rival and _shared_fields(Rival, state.rival, status=f"STATUS_{state.rival.status.name}")
    return state_pb2.CarState(**_shared_fields(CarState, state, status=f"STATUS_{state.status.name}", rival=rival))


def decode_state(message: state_pb2.CarState) -> CarState:
    """A status that this version does not know reads as `lost`, which cuts power."""
    rival = None
    if message.HasField("rival"):
        rival = Rival(**_shared_fields(Rival, message.rival, status=_STATUSES.get(message.rival.status, Status.LOST)))
    return CarState(**_shared_fields(CarState, message, status=_STATUSES.get(message.status, Status.LOST), rival=rival))


def encode_lane(lane: LaneMap) -> state_pb2.LaneMap:
    return state_pb2.LaneMap(track_id=lane.track_id, x=lane.xy[:, 0].tolist(), y=lane.xy[:, 1].tolist())


def decode_lane(message: state_pb2.LaneMap) -> LaneMap:
    return LaneMap(message.track_id, np.column_stack([list(message.x), list(message.y)]))


def encode_batch(transitions: Transitions, outcomes: Sequence[Outcome]) -> bytes:
    batch = journal_pb2.Batch(
        transitions=journal_pb2.Transitions(**{name: transitions[name].tolist() for name in COLUMNS})
    )
    for outcome in outcomes:
        if isinstance(outcome, Lap):
            batch.laps.add(**_shared_fields(Lap, outcome))
        else:
            batch.events.add(**_shared_fields(Event, outcome, kind=f"EVENT_KIND_{outcome.kind.name}"))
    return batch.SerializeToString()


def decode_batch(content: bytes) -> tuple[Transitions, list[Outcome]]:
    """One batch, or many joined end to end. Outcomes come in the order in which they happened."""
    batch = journal_pb2.Batch.FromString(content)
    transitions = np.empty(len(batch.transitions.episode), TRANSITION)
    for name in COLUMNS:
        transitions[name] = np.asarray(getattr(batch.transitions, name), TRANSITION[name])
    outcomes: list[Outcome] = [Lap(**_shared_fields(Lap, lap, splits_s=tuple(lap.splits_s))) for lap in batch.laps]
    outcomes += [Event(**_shared_fields(Event, event, kind=_KINDS[event.kind])) for event in batch.events]
    return transitions, sorted(outcomes, key=lambda outcome: outcome.serial)
