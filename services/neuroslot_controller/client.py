"""Stopping the car from another process."""

from __future__ import annotations

import grpc

from neuroslot.rpc import open_channel
from neuroslot.settings import Keys
from neuroslot.v1 import controller_pb2, controller_pb2_grpc


def stop_controller(address: str, keys: Keys) -> bool:
    """Whether the controller has cut power and ended the run. Blocks for a second at most."""
    with open_channel(address, keys) as channel:
        try:
            controller_pb2_grpc.ControllerServiceStub(channel).Stop(controller_pb2.StopRequest(), timeout=1)
        except grpc.RpcError:
            return False
    return True
