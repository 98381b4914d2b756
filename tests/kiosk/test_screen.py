"""The kiosk's WebSocket and routes, with a real web server and a controller that answers over gRPC."""

import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx
import pytest
import uvicorn
from fastapi import FastAPI, Header, HTTPException
from prometheus_client import REGISTRY
from websockets.sync.client import connect

from neuroslot import rpc, wire
from neuroslot.ports import free_port
from neuroslot.records import HUMAN, CarState, Status
from neuroslot.v1 import controller_pb2, controller_pb2_grpc
from neuroslot_cli.bench.feeders import even_lap
from neuroslot_kiosk import host, screen
from neuroslot_kiosk.access import kiosk_key
from neuroslot_kiosk.app import add_kiosk
from neuroslot_kiosk.entries import Entries
from neuroslot_kiosk.settings import KioskSettings
from support.fair import FakeVenue
from support.waiting import wait_until

TOKEN = "the-token"
OPERATOR = {"Authorization": f"Bearer {TOKEN}"}


class Fair(controller_pb2_grpc.ControllerServiceServicer):
    """The kiosk's clock moves only when a test moves it."""

    def __init__(self):
        self.venue, self.steered, self.now_s, self.port = FakeVenue(), [], 0.0, free_port()

    def GetDrive(self, request, context):
        state = wire.encode_state(CarState(0.0, Status.ON_TRACK))
        return controller_pb2.GetDriveResponse(state=state, driver=HUMAN if self.venue.visitor else 7)

    def Steer(self, request, context):
        rpc.require_token(context, TOKEN)
        self.steered.append(request.throttle)
        return controller_pb2.SteerResponse()

    def open(self):
        return connect(f"ws://127.0.0.1:{self.port}/api/v1/kiosk/screen", proxy=None, max_queue=None)

    def green(self, socket, name="Ada"):
        send(socket, {"kind": "unlock", "key": kiosk_key(TOKEN)})
        view(socket, lambda view: not view["obstacle"])
        send(socket, {"kind": "begin", "name": name})
        view(socket, lambda view: view["turn"] and view["turn"]["phase"] == "lights")
        self.now_s += 5
        view(socket, lambda view: view["turn"]["phase"] == "driving")

    def finish(self, socket, lap_time_s):
        self.now_s += 6
        self.venue.record(even_lap(HUMAN, lap_time_s))
        view(socket, lambda view: view["turn"]["phase"] == "stopping")
        self.now_s += 2
        return view(socket, lambda view: view["result"])


def send(socket, message):
    socket.send(json.dumps(message))


def receive(socket, field):
    return wait_until(lambda: field in (message := json.loads(socket.recv(30))) and message, field, every_s=0)[field]


def view(socket, condition):
    return wait_until(lambda: condition(newest := receive(socket, "view")) and newest, "a view", every_s=0)


def throttle(value, asked_s):
    return {"kind": "throttle", "throttle": value, "control": "touch", "asked_s": asked_s}


def drive(fair, socket, value):
    def answer():
        send(socket, throttle(value, receive(socket, "asked_s")))
        return value in fair.steered

    wait_until(answer, "the throttle to reach the controller", every_s=0)


def require_token(authorization: str = Header("")):
    if authorization != OPERATOR["Authorization"]:
        raise HTTPException(401)


@pytest.fixture
def fair(tmp_path, monkeypatch):
    for module in (host, screen):
        monkeypatch.setattr(module, "STEP_S", 0.02)
    fair, app, server = Fair(), FastAPI(), grpc.server(ThreadPoolExecutor(2))
    controller_pb2_grpc.add_ControllerServiceServicer_to_server(fair, server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    settings = KioskSettings(data=tmp_path, token=TOKEN, controller_address=address, kiosk_laps=1)
    add_kiosk(app, fair.venue, settings, require_token, lambda: fair.now_s)
    web = uvicorn.Server(uvicorn.Config(app, port=fair.port, log_config=None, ws="websockets-sansio"))
    thread = threading.Thread(target=web.run, daemon=True)
    thread.start()
    wait_until(lambda: web.started, "the server")
    with httpx.Client(base_url=f"http://127.0.0.1:{fair.port}", trust_env=False, verify=False) as fair.client:
        yield fair
    web.should_exit = True
    thread.join(30)
    server.stop(None)


def test_a_turn_reaches_the_leaderboard_and_the_metrics_and_the_operator_can_remove_it(fair):
    with fair.open() as socket:
        fair.green(socket, "李小龍")
        drive(fair, socket, 0.5)
        result = fair.finish(socket, 3.9)["result"]
        assert (result["entry"]["name"], result["place_today"], fair.venue.visitor) == ("李小龍", 1, False)
        today = fair.client.get("/api/v1/kiosk/leaderboard").json()["today"]
        assert (today["best"], today["winners"], today["visitors"]) == ([result["entry"]], 1, 1)
        assert REGISTRY.get_sample_value("neuroslot_kiosk_record_lap_seconds") == 3.9

        path = f"/api/v1/kiosk/entries/{result['entry']['id']}"
        assert [fair.client.delete(path, headers=OPERATOR).status_code for _ in range(2)] == [204, 404]
        view(socket, lambda view: not view["result"] and not view["leaderboard"]["all_time"]["best"])


@pytest.mark.parametrize("key", [None, "", "wrong", "é", TOKEN])
def test_a_stranger_can_watch_but_not_begin_drive_or_end_a_turn(fair, key):
    with fair.open() as visitor, fair.open() as stranger:
        fair.green(visitor)
        if key is not None:
            send(stranger, {"kind": "unlock", "key": key})
            assert receive(stranger, "unlocked") is False
        asked_s = receive(visitor, "asked_s")
        for message in (throttle(1.0, asked_s), {"kind": "begin", "name": ""}, {"kind": "quit"}):
            send(stranger, message)
            assert "can only watch" in receive(stranger, "refused")
        assert view(stranger, lambda view: view["turn"])["turn"]["name"] == "Ada"
        assert fair.steered == []


def test_a_second_kiosk_cannot_take_over_a_turn(fair):
    with fair.open() as visitor, fair.open() as other:
        fair.green(visitor)
        send(other, {"kind": "unlock", "key": kiosk_key(TOKEN)})
        for message in (throttle(1.0, receive(visitor, "asked_s")), {"kind": "quit"}, {"kind": "begin", "name": ""}):
            send(other, message)
        assert receive(other, "refused") == "Someone else is driving."
        drive(fair, visitor, 0.5)
        assert set(fair.steered) == {0.5}


def test_a_late_or_impossible_throttle_never_reaches_the_car(fair):
    with fair.open() as socket:
        fair.green(socket)
        asked_s = receive(socket, "asked_s")
        send(socket, throttle(0.9, asked_s - 0.1))
        send(socket, throttle(0.8, asked_s + 1000))
        for value in (1.5, -0.1, float("nan"), "fast"):
            send(socket, throttle(value, asked_s))
            assert "not understood" in receive(socket, "refused")
        drive(fair, socket, 0.5)
        assert set(fair.steered) == {0.5}


def test_a_page_that_goes_away_loses_its_turn(fair):
    with fair.open() as watcher:
        with fair.open() as socket:
            fair.green(socket, name=" ")
            drive(fair, socket, 0.5)
        assert (
            view(watcher, lambda view: view["turn"] and view["turn"]["phase"] == "stopping")["turn"]["name"]
            == "Driver 1"
        )
        fair.now_s += 2
        assert view(watcher, lambda view: not view["turn"])["leaderboard"]["today"]["visitors"] == 0
        assert not fair.venue.visitor


def test_a_result_that_cannot_be_stored_is_shown_and_stored_later(fair, monkeypatch):
    def full_disk(self, entry):
        raise sqlite3.OperationalError("database or disk is full")

    with fair.open() as socket:
        with monkeypatch.context() as patch:
            patch.setattr(Entries, "add", full_disk)
            fair.green(socket)
            drive(fair, socket, 0.5)
            assert fair.finish(socket, 4.4)["leaderboard"]["today"]["visitors"] == 0
            assert not fair.venue.visitor
        view(socket, lambda view: view["leaderboard"]["today"]["visitors"] == 1)


def test_a_show_is_begun_and_ended_at_the_venue(fair):
    with fair.open() as socket:
        send(socket, {"kind": "unlock", "key": kiosk_key(TOKEN)})
        view(socket, lambda view: view["can_show"])
        for kind, showing in (("begin_show", True), ("end_show", False)):
            send(socket, {"kind": kind})
            view(socket, lambda view, showing=showing: bool(view["lesson"]) == showing)
            assert fair.venue.showing == showing


def test_the_kiosks_key_opens_none_of_the_operators_routes(fair):
    kiosk = {"Authorization": f"Bearer {kiosk_key(TOKEN)}"}
    for method, path in (("GET", "link"), ("GET", "entries"), ("GET", "entries.csv"), ("DELETE", "entries/1")):
        assert fair.client.request(method, f"/api/v1/kiosk/{path}", headers=kiosk).status_code == 401
    assert fair.client.get("/api/v1/kiosk/link", headers=OPERATOR).json() == {"path": f"/kiosk#key={kiosk_key(TOKEN)}"}
