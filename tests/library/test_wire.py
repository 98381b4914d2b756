import numpy as np

from neuroslot import wire
from neuroslot.records import TRANSITION, CarState, Event, EventKind, Lap, Rival, Status
from neuroslot.v1 import state_pb2
from support.fakes import circle, row


def test_every_status_and_field_of_a_state_survives():
    for status in Status:
        for rival in (None, Rival(status, 0.4, 0.1, 3.0, 4.0)):
            state = CarState(1.5, status, 0.2, 0.3, -0.1, "abc", 0.7, 5.0, True, "dark", 9, 10.0, 11.0, rival)
            assert (
                wire.decode_state(state_pb2.CarState.FromString(wire.encode_state(state).SerializeToString())) == state
            )


def test_an_unknown_status_reads_as_lost():
    assert wire.decode_state(state_pb2.CarState(status=99)).status is Status.LOST


def test_joined_batches_read_as_one_in_order():
    steps = np.array([row(step) for step in range(6)], TRANSITION)
    outcomes = [*(Event(i, -1, kind, 0.5, "é") for i, kind in enumerate(EventKind)), Lap(8, 2, 4.5, 1, (2.0, 2.5))]
    outcomes.append(Event(9, 0, EventKind.SWAP))
    read = wire.decode_batch(wire.encode_batch(steps[:2], outcomes[:3]) + wire.encode_batch(steps[2:], outcomes[3:]))
    assert (read[0].tolist(), read[1]) == (steps.tolist(), outcomes)


def test_a_lane_survives_and_knows_its_bends():
    lane = wire.decode_lane(wire.encode_lane(circle()))
    assert np.array_equal(lane.xy, circle().xy)
    assert np.allclose(lane.curvature(), 2 * np.pi)
    assert np.allclose(lane.point([0.25, 1.5]), [[0, 1], [-1, 0]])
