"""A registry's surroundings: records as a controller writes them, and gRPC peers that say what a test wants."""

import itertools
import queue
import subprocess
import threading

import grpc
import httpx
import numpy as np

from neuroslot import rpc, wire
from neuroslot.policies.constant import constant_policy
from neuroslot.ports import free_port
from neuroslot.records import TRANSITION, CarState, Event, EventKind, Lap, Status
from neuroslot.settings import Keys, flag_name
from neuroslot.store import Entry, EntryId, Scope
from neuroslot.v1 import controller_pb2, controller_pb2_grpc, state_pb2, vision_pb2, vision_pb2_grpc
from neuroslot_cli.stack.invocation import invocation
from neuroslot_registry.service import Service
from neuroslot_registry.settings import RegistrySettings
from support.waiting import wait_until

TRACK = "oval"
TOKEN = "a-token-for-tests"


def policy(throttle=0.3, track_id=TRACK):
    return constant_policy(throttle, track_id).to_bytes()


def settings_for(data, redis_url=None, **others):
    """Every address is a free port on loopback, unless it is given."""
    port = free_port()
    defaults = {name: f"127.0.0.1:{free_port()}" for name in ("vision_address", "controller_address")}
    defaults |= {"port": port, "registry_url": f"http://127.0.0.1:{port}", "token": TOKEN}
    return RegistrySettings(data=data, redis_url=redis_url or f"redis://127.0.0.1:{free_port()}", **defaults | others)


def own_rig(settings):
    """That of a registry without threads, which a test steps by hand."""
    return Service(settings, threading.Event()).own


def client_for(settings):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    return httpx.Client(base_url=f"{settings.registry_url}/api/v1", headers=headers, trust_env=False, timeout=20)


class Recorder:
    """Writes the journal."""

    def __init__(self, store, session=1):
        self.store, self.session = store, session
        self.recorded = 0
        self._numbers, self._serials = itertools.count(1), itertools.count(session * 10**6)

    def lap(self, driver, time_s, lane=1):
        return Lap(next(self._serials), driver, time_s, lane, (time_s / 4, 3 * time_s / 4))

    def crash(self, driver, position=0.5):
        return Event(next(self._serials), driver, EventKind.CRASH, position)

    def entry(self, *outcomes, steps=8, driver=1, track_id=TRACK, show=0):
        """Steps count on through the session, a hundred to the lap, and their throttle is their position."""
        rows = np.zeros(steps, TRANSITION)
        rows["episode"], rows["driver"], rows["step"] = self.session, driver, self.recorded + np.arange(steps)
        rows["position"] = rows["throttle"] = (rows["step"] % 100 + 0.5) / 100
        name = EntryId(self.session, next(self._numbers))
        self.recorded += steps
        return Entry(name, Scope(track_id, show), self.recorded - steps, steps, wire.encode_batch(rows, outcomes))

    def write(self, *outcomes, entries=1, **options):
        self.store.append([self.entry(*outcomes, **options) for _ in range(entries)])


class Peers(controller_pb2_grpc.ControllerServiceServicer, vision_pb2_grpc.VisionServiceServicer):
    """The controller and vision, on one port."""

    def __init__(self):
        self.drive = controller_pb2.GetDriveResponse()
        self.stops = self.previews_opened = self.previews_open = 0
        self.start_line, self.mapped, self.pictures = 0.0, False, queue.Queue()
        port = free_port()
        self.address, self.server = f"127.0.0.1:{port}", rpc.bind_server("127.0.0.1", port, Keys(TOKEN))
        controller_pb2_grpc.add_ControllerServiceServicer_to_server(self, self.server)
        vision_pb2_grpc.add_VisionServiceServicer_to_server(self, self.server)
        self.server.start()

    def report(self, track_id=TRACK, **fields):
        state = wire.encode_state(CarState(0.0, Status.ON_TRACK, track_id=track_id))
        self.drive = controller_pb2.GetDriveResponse(state=state, **fields)

    def GetDrive(self, request, context):
        return self.drive

    def Stop(self, request, context):
        self.stops += 1
        return controller_pb2.StopResponse()

    def Steer(self, request, context):
        context.abort(grpc.StatusCode.FAILED_PRECONDITION, "no visitor")

    def WatchStates(self, request, context):
        yield from ()

    def GetCamera(self, request, context):
        return vision_pb2.GetCameraResponse(frames_per_s=30, width_px=640, height_px=480, warnings=["dim light"])

    def GetLane(self, request, context):
        if not self.mapped:
            context.abort(grpc.StatusCode.NOT_FOUND, "not mapped")
        lane = state_pb2.LaneMap(track_id=TRACK, x=[1, 2], y=[3, 4])
        return vision_pb2.GetLaneResponse(lane=lane, in_picture=lane, start_line=self.start_line)

    def MoveStartLine(self, request, context):
        rpc.require_token(context, TOKEN)
        self.start_line = request.position
        return vision_pb2.MoveStartLineResponse()

    def WatchPreview(self, request, context):
        self.previews_opened += 1
        self.previews_open += 1
        context.add_callback(lambda: self.pictures.put(None))
        while jpeg := self.pictures.get():
            state = wire.encode_state(CarState(0.0, Status.ON_TRACK, position=0.25))
            yield vision_pb2.WatchPreviewResponse(jpeg=jpeg, state=state, width_px=640, height_px=480)
        self.previews_open -= 1


class RegistryProcess:
    def __init__(self, settings, *flags):
        self.api = client_for(settings)
        names = "data", "port", "vision_address", "controller_address"
        flags += tuple(f"{flag_name(name)}={getattr(settings, name)}" for name in names)
        flags += f"--token={TOKEN}", f"--redis-url={settings.redis_url.get_secret_value()}"
        self._command = invocation("registry", *flags)
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, stderr=subprocess.PIPE, text=True)
        wait_until(self.status, "the registry to answer")

    def status(self):
        assert self.process.poll() is None, self.process.stderr.read()
        try:
            return self.api.get("/status").json()
        except httpx.TransportError:
            return None

    def kill(self):
        """Returns its log."""
        self.process.kill()
        return self.process.communicate()[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.kill()
