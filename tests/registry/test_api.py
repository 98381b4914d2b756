import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import TypeAdapter
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from neuroslot.policies.constant import constant_policy
from neuroslot.policies.file import LARGEST_BYTES, PolicyError, PolicyFile
from neuroslot.records import HUMAN, TRANSITION, Event, EventKind, Lap
from neuroslot.registry_client import RegistryClient
from neuroslot.store import Chunk, Cursor, Scope
from neuroslot_registry import shapes
from support.registry_rig import TOKEN, TRACK, policy
from support.waiting import wait_until


def upload(api, throttle):
    return api.post("/policies", content=policy(throttle)).json()["version"]


def happen(rig, *outcomes):
    rig.registry.take_in([Chunk(Scope(TRACK), np.empty(0, TRANSITION), list(outcomes), 0, Cursor())])


def test_the_operator_promotes_pins_and_rolls_back_and_the_history_says_so(api):
    first, second = upload(api, 0.2), upload(api, 0.3)
    assert api.post("/rollback").status_code == 409
    api.post(f"/policies/{first}/promote")
    assert api.post(f"/policies/{second}/promote").json()["champion_version"] == second
    assert api.post(f"/policies/{first}/pin").json()["pinned_version"] == first
    assert [(p["state"], p["pinned"]) for p in api.get("/policies").json()] == [("champion", False), ("retired", True)]
    for refused in (api.post(f"/policies/{first}/promote"), api.post("/rollback")):
        assert (refused.status_code, refused.json()) == (409, {"detail": "version 1 is pinned; unpin it first"})
    assert api.delete("/pin").json()["pinned_version"] is None
    assert api.post("/rollback").json()["champion_version"] == first
    assert [p["state"] for p in api.get("/policies").json()] == ["rolled_back", "champion"]
    assert api.post("/policies/99/pin").status_code == api.get("/policies/99").status_code == 404

    history = TypeAdapter(list[shapes.HistoryEntry]).validate_json(api.get("/history").content)
    kinds = ["track", "entered", "entered", "promoted", "promoted", "pinned", "unpinned", "rolled_back"]
    assert [entry.kind for entry in reversed(history)] == kinds
    assert all(entry.reason for entry in history)


def test_an_upload_comes_back_byte_for_byte_and_the_same_bytes_keep_their_version(api):
    replies = list(ThreadPoolExecutor(6).map(lambda _: api.post("/policies", content=policy()), range(6)))
    assert sorted(reply.status_code for reply in replies) == [200] * 5 + [201]
    assert {shapes.Policy.model_validate_json(reply.content).version for reply in replies} == {1}
    assert api.get("/policies/1/file").content == policy()


def test_a_policy_that_must_not_drive_is_refused_and_the_champion_stays(api):
    api.post(f"/policies/{upload(api, 0.2)}/promote")
    info = constant_policy(0.3, TRACK).info
    whole = PolicyFile(info, {"weights": np.ones(100, np.float32)}).to_bytes()
    for content, code, cause in [
        (b"", 422, "not a whole"),
        (whole[:-7], 422, "not a whole"),
        (whole[:-8] + bytes(8), 422, "checksum"),
        (PolicyFile(info, {"weights": np.array([np.nan])}).to_bytes(), 422, "NaN"),
        (PolicyFile(info.model_copy(update={"kind": "carracing"})).to_bytes(), 422, "cannot drive"),
        (PolicyFile(info.model_copy(update={"kind": "nfq"})).to_bytes(), 422, ""),
        (policy(1.5), 422, "throttle"),
        (policy(0.3, "another"), 409, "made for the track another"),
        (bytes(LARGEST_BYTES + 1), 413, "at most"),
        (iter([bytes(LARGEST_BYTES), b"more"]), 413, "at most"),
    ]:
        reply = api.post("/policies", content=content)
        assert reply.status_code == code and cause in reply.json()["detail"]
    assert [(p["version"], p["state"]) for p in api.get("/policies").json()] == [(1, "champion")]


def test_a_file_damaged_on_the_disk_is_neither_served_nor_promoted_until_it_is_uploaded_again(api, tmp_path):
    upload(api, 0.3)
    (tmp_path / "registry/default/policies/1.safetensors").write_bytes(policy()[:50])
    for reply in (api.get("/policies/1/file"), api.post("/policies/1/promote"), api.post("/policies/1/pin")):
        assert reply.status_code == 404 and "damaged" in reply.json()["detail"]
    assert upload(api, 0.3) == 1
    assert api.post("/policies/1/promote").json()["champion_version"] == 1


def test_laps_and_events_are_listed_newest_first_and_counted_everywhere(api, served):
    version = upload(api, 0.3)
    laps = [Lap(1, 0, 9.0), Lap(2, version, 6.0, 1, (2.5, 3.5)), Lap(3, version, 5.0), Lap(4, HUMAN, 4.0, 2)]
    happen(served, *laps, Lap(5, HUMAN, 7.0), Event(6, version, EventKind.CRASH, 0.52))

    listed = TypeAdapter(list[shapes.StoredLap]).validate_json(api.get("/laps").content)
    expected = [(7.0, None, "human"), (5.0, 1, "policy"), (6.0, 1, "policy"), (9.0, None, "creep")]
    assert [(lap.time_s, lap.policy_version, lap.driver) for lap in listed] == expected
    assert listed[2].splits_s == [2.5, 3.5]
    for query, times_s in [
        ("limit=1", [7]),
        ("lane=2", [4]),
        ("version=1", [5, 6]),
        (f"before={listed[1].id}", [6, 9]),
        (f"after={listed[1].id}", [7]),
        ("track_id=' OR 1 --", []),
    ]:
        assert [lap["time_s"] for lap in api.get(f"/laps?{query}").json()] == times_s
    assert shapes.StoredEvent(**api.get("/events?kind=crash").json()[0]).position == 0.52
    record = api.get("/policies/1").json()
    assert [record[name] for name in ("laps", "crashes", "best_lap_s", "mean_lap_s")] == [2, 1, 5.0, 5.5]
    status = api.get("/status").json()
    assert (status["laps"], status["crashes"], status["champion_version"]) == (4, 1, 1)
    assert status["records"] == {"best_s": 5.0, "champion_s": 5.5, "constant_s": 5.0, "human_s": 7.0}
    density = api.get("/profile").json()["failure_density"]
    assert np.argmax(density) == 52 and sum(density) == pytest.approx(1)

    families = text_string_to_metric_families(api.get(f"{served.settings.registry_url}/metrics").text)
    samples = {
        (
            sample.name.removeprefix("neuroslot_registry_"),
            *(value for label, value in sample.labels.items() if label != "rig"),
        ): sample.value
        for family in families
        for sample in family.samples
    }
    assert samples["last_lap_seconds", "candidate"] == 5.0
    assert (samples["lap_seconds_count", "candidate"], samples["lap_seconds_sum", "candidate"]) == (2, 11.0)
    assert samples["record_lap_seconds", "human"] == 7.0
    assert samples["crashes_by_sector", "10"] == samples["changes_total", "promoted"] == 1
    assert samples[("failure_ratio",)] == pytest.approx(1 / 3)


def test_a_start_outranks_the_controllers_last_stop_and_either_side_can_end_the_run(api, peers):
    peers.report(stopped_run=41, driver=3)
    status = api.post("/run/start").json()
    assert (status["running"], status["driving_version"]) == (True, 3)
    assert api.get("/assignment").json()["run"] == 42

    peers.report(stopped_run=42)
    wait_until(lambda: not api.get("/status").json()["running"], "the controller's stop to show")
    api.post("/run/start")
    assert api.post("/run/stop").json()["running"] is False
    assert peers.stops == 1
    assert api.get("/assignment").json()["run"] == 43


def test_every_service_says_what_it_waits_for(api, served, peers):
    peers.report(waiting_for="the car to be put back")
    RegistryClient(served.settings).report_in("more laps", 0)

    def waits():
        return {name: health["waiting_for"] for name, health in api.get("/status").json()["services"].items()}

    expected = {"controller": "the car to be put back", "learner": "more laps", "redis": "Redis to answer"}
    wait_until(lambda: waits() == expected | {"vision": "", "registry": ""}, "each service's word")
    assert api.get("/status").json()["services"]["vision"]["warnings"] == ["dim light"]
    peers.server.stop(0)
    wait_until(lambda: all(peers.address in waits()[name] for name in ("vision", "controller")), "their absence")
    assert api.get("/lane").status_code == 503
    assert api.post("/run/stop").status_code == api.get(f"{served.settings.registry_url}/health").status_code == 200


def test_the_controller_and_the_learner_hear_of_each_change_once(served):
    client = RegistryClient(served.settings)
    before = client.assignment()
    waiting = ThreadPoolExecutor(1).submit(
        wait_until, lambda: (now := client.assignment(before.revision)).revision != before.revision and now, "a change"
    )
    version = client.upload(constant_policy(0.3, TRACK), Scope(TRACK))
    assert waiting.result().roster.driver(before.mode) == version
    assert client.fetch(version).to_bytes() == policy()
    briefing = client.report_in("", 0)
    assert [change.kind for change in briefing.changes] == ["entered"]
    assert client.report_in("", briefing.last_change).changes == []
    with pytest.raises(PolicyError, match="show 7 is not under way"):
        client.upload(constant_policy(0.3, TRACK), Scope(TRACK, 7))


def test_the_start_line_moves_once_the_lane_is_mapped(api, peers):
    assert api.get("/lane").status_code == 404
    peers.mapped = True
    assert api.put("/start-line", json={"position": 0.25}).status_code == 204
    assert api.put("/start-line", content='{"position": NaN}').status_code == 422
    lane = api.get("/lane").json()
    assert (lane["points"], lane["start_line"], lane["width_px"]) == ([[1, 3], [2, 4]], 0.25, 640)


def test_twenty_viewers_share_one_preview_that_is_open_only_while_they_watch(api, served, peers):
    api.get("/status")
    assert peers.previews_opened == 0
    with ExitStack() as stack:
        url = f"ws://127.0.0.1:{served.settings.port}/api/v1/live"
        viewers = [stack.enter_context(connect(url, proxy=None)) for _ in range(20)]
        assert all(json.loads(viewer.recv(20))["car"] is None for viewer in viewers)
        peers.pictures.put(b"a picture")
        for viewer in viewers:
            car = wait_until(lambda viewer=viewer: json.loads(viewer.recv(20))["car"], "a sighting", every_s=0)
            assert (car["position"], car["x_px"], viewer.recv(20)) == (0.25, None, b"a picture")
    wait_until(lambda: peers.previews_open == 0, "the preview to close")
    assert peers.previews_opened == 1


def test_every_write_needs_the_token_and_no_read_gives_it_away(api, served):
    upload(api, 0.3)
    stranger = httpx.Client(base_url=served.settings.registry_url, trust_env=False)
    history = api.get("/history").json()
    for path, methods in stranger.get("/openapi.json").json()["paths"].items():
        for method in methods:
            for header in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é".encode()}):
                reply = stranger.request(method, path.replace("{version}", "1"), headers=header)
                assert TOKEN not in reply.text
                assert (reply.status_code == 401) == (method != "get" or path.endswith("/token")), path
    assert api.get("/history").json() == history
    assert api.get("/token").status_code == 204


def test_another_sites_page_can_neither_read_nor_watch(api, served):
    port = served.settings.port
    for host in ("localhost", "registry", "pitlane.local", "[::1]", "192.168.1.20"):
        assert api.get("/status", headers={"Host": f"{host}:{port}"}).status_code == 200
    for host in ("rebound.example", "127.0.0.1.rebound.example"):
        assert api.get("/status", headers={"Host": host}).status_code == 421
    with pytest.raises(InvalidStatus):
        connect(f"ws://127.0.0.1:{port}/api/v1/live", origin="http://elsewhere.example", proxy=None)
    assert api.put("/mode", json={"mode": "race", "padding": "x" * 100_000}).status_code == 413


def test_the_console_and_the_docs_need_no_other_host(api, served):
    for page in ("/", "/docs"):
        html = api.get(served.settings.registry_url + page).text
        assets = re.findall(r'<(?:script|link)[^>]* (?:src|href)="(?!data:)([^"]+)"', html)
        assert assets and all(re.match("/[^/]", asset) for asset in assets)
        assert all(api.get(served.settings.registry_url + asset).status_code == 200 for asset in assets)
