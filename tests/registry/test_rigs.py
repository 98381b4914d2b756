"""Several rigs on one registry and one Redis."""

import threading

import pytest

from neuroslot.archive import read_everything
from neuroslot.assignment import Enrolment
from neuroslot.policies.constant import constant_policy
from neuroslot.policies.file import PolicyError
from neuroslot.registry_client import RegistryClient, RegistryRefusal
from neuroslot.settings import StackSettings
from neuroslot.store import Scope, Store
from neuroslot_registry.backup.create import back_up
from neuroslot_registry.backup.restore import restore
from neuroslot_registry.registry import Conflict
from neuroslot_registry.service import Service
from support.registry_rig import TRACK, Peers, Recorder, policy, settings_for
from support.waiting import wait_until


@pytest.fixture
def service(tmp_path, redis_server):
    return Service(settings_for(tmp_path, redis_server.url, retention=100), threading.Event())


def join(service, name, **enrolment):
    rig = service.enrol(name, Enrolment(**enrolment), "127.0.0.1")
    return rig, Recorder(Store(service.journals.store.client, name))


def test_a_second_rig_has_its_own_run_pin_and_controller(api, served, peers):
    theirs, settings = Peers(), served.settings.model_copy(update={"rig": "attic"})
    theirs.report(track_id="eight", driver=1)
    with pytest.raises(RegistryRefusal, match=r"no rig attic .*: default"):
        RegistryClient(settings).assignment()
    client = RegistryClient(settings, Enrolment(controller_port=int(theirs.address.partition(":")[2])))
    wait_until(lambda: client.assignment().track_id == "eight", "its track")

    api.post("/policies", content=policy(0.2))
    with pytest.raises(PolicyError, match="made for the track oval"):
        client.upload(constant_policy(0.3, TRACK), Scope(TRACK))
    assert client.upload(constant_policy(0.3, "eight"), Scope("eight")) == 1
    client.request("POST", "/policies/1/pin")
    assert client.request("POST", "/run/start").json()["driving_version"] == 1
    assert [(rig["name"], rig["running"]) for rig in api.get("/rigs").json()] == [("default", False), ("attic", True)]
    assert (api.get("/status").json()["pinned_version"], api.get("/policies/1/file").content) == (None, policy(0.2))
    assert 'neuroslot_registry_running{rig="attic"} 1' in api.get(f"{settings.registry_url}/metrics").text
    api.post("/run/stop?rig=attic")
    assert (theirs.stops, peers.stops) == (1, 0)
    assert api.put("/rig?rig=../up", json={}).status_code == 422
    theirs.server.stop(0)


def test_a_second_controller_cannot_take_a_rig_that_is_being_driven(service, monkeypatch):
    def enrol_from(host):
        service.own.enrol(Enrolment(controller_port=50052), host)

    monkeypatch.setattr("neuroslot_registry.rig.CLAIM_S", 0.0)
    enrol_from("127.0.0.2")
    enrol_from("127.0.0.3")
    monkeypatch.setattr("neuroslot_registry.rig.CLAIM_S", 1000.0)
    service.own.hear_from("127.0.0.3")
    with pytest.raises(Conflict, match="--rig"):
        enrol_from("127.0.0.2")
    enrol_from("127.0.0.3")


def test_a_rig_with_a_damaged_journal_holds_up_no_other(service, recorder):
    broken, theirs = join(service, "broken")
    theirs.store.append([theirs.entry()._replace(batch=b"\xff no batch")])
    recorder.write(recorder.lap(0, 9.0))
    service.journals.step()
    assert service.own.status().laps == 1
    assert "damaged" in broken.status().services["redis"].warnings[0]


def test_a_carracing_rig_takes_no_slot_car_policy_and_no_rig_changes_its_game(service):
    other = Enrolment(game="carracing", track_id="CarRacingV3")
    arcade = service.enrol("arcade", other, "127.0.0.1")
    for track_id in (TRACK, "CarRacingV3"):
        with pytest.raises((PolicyError, Conflict)):
            arcade.registry.upload(policy(0.3, track_id))
    assert "controller" not in arcade.status().services
    for name, enrolment in (("arcade", Enrolment()), ("default", other), ("Arcade", other)):
        with pytest.raises(Conflict):
            service.enrol(name, enrolment, "127.0.0.1")


def test_every_rig_survives_a_restart_and_goes_into_a_backup(service, recorder, tmp_path_factory):
    attic, theirs = join(service, "attic")
    recorder.write(recorder.lap(0, 9.0))
    theirs.write(entries=20)
    service.journals.step()
    assert attic.retention.archive()
    attic.registry.start("by a test")
    restarted = Service(service.settings, threading.Event()).rigs.values()
    assert [(rig.status().transitions, rig.status().running) for rig in restarted] == [(8, False), (160, True)]

    target = tmp_path_factory.mktemp("restored")
    back_up(service.settings, target / "backup.zip")
    restore(StackSettings(data=target), target / "backup.zip", replace=False)
    assert sum(len(chunk.transitions) for chunk in read_everything(StackSettings(data=target, rig="attic"))) == 160
    assert not Service(settings_for(target), threading.Event()).rig("attic").status().running
