import sqlite3
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from neuroslot.archive import read_everything
from neuroslot.data_folder import UNFINISHED_RESTORE, occupy
from neuroslot.errors import NeuroslotError
from neuroslot.lane import LaneMap
from neuroslot.offline import open_store
from neuroslot.roster import Mode
from neuroslot.settings import StackSettings
from neuroslot_registry.backup.create import back_up
from neuroslot_registry.backup.restore import restore
from neuroslot_registry.registry import Registry
from support.redis_server import RedisServer
from support.registry_rig import TRACK, RegistryProcess, own_rig, policy, settings_for
from support.waiting import program

FIXTURE = Path(__file__).parents[1] / "fixtures/format1/registry/backup.zip"
LANE = LaneMap(TRACK, np.arange(16.0).reshape(8, 2))


@pytest.fixture
def stocked(rig, recorder):
    """A running registry with something in every store."""
    registry, data = rig.registry, rig.settings.data
    for throttle in (0.2, 0.3):
        registry.promote(registry.upload(policy(throttle))[0], "by a test")
    registry.pin(1, "by a test")
    registry.set_mode(Mode.RACE, "by a test")
    registry.start("by a test")
    recorder.store.put_lane(LANE)
    for _ in range(12):
        recorder.write(recorder.lap(1, 6.0), steps=100)
    rig.follower.journals.step()
    assert rig.retention.archive()
    for name in ("vision/map", "controller/memory.json"):
        (data / name).parent.mkdir()
        (data / name).write_text(name)
    return rig


def everything(settings):
    chunks = list(read_everything(settings))
    return b"".join(chunk.transitions.tobytes() for chunk in chunks), [o for chunk in chunks for o in chunk.outcomes]


def assert_is_the_stocked_registry(data):
    ledger, roster, assignment = (registry := Registry(data / "registry/default")).view
    assert (roster.champion, roster.pinned, ledger.mode, ledger.laps) == (2, 1, Mode.RACE, 12)
    assert not assignment.running
    assert registry.shelf.content(2) == policy(0.3)
    assert (data / "vision/map").read_text() == "vision/map"
    assert not (data / "controller").exists()


def test_a_backup_goes_from_redis_to_valkey_and_back_with_the_stack_down(stocked, tmp_path_factory):
    program("redis-server")
    files, valkey, redis = (tmp_path_factory.mktemp(name) for name in ("files", "valkey", "redis"))
    (valkey / "valkey").mkdir()
    source = stocked.settings
    for target in (StackSettings(data=valkey), StackSettings(data=redis)):
        assert str(back_up(source, files / "backup.zip")) == "2 policies, 12 laps and 1,200 transitions"
        assert restore(target, files / "backup.zip", replace=False).replaced is None
        source = target
    assert (redis / "redis").is_dir() and not (valkey / "redis").exists()
    assert_is_the_stocked_registry(redis)
    assert everything(source) == everything(stocked.settings)
    with open_store(source) as store:
        assert np.array_equal(store.lane(TRACK).xy, LANE.xy)
    with zipfile.ZipFile(files / "backup.zip") as bundle:
        secret = (valkey / "redis-password").read_bytes()
        assert not any(secret in bundle.read(name) for name in bundle.namelist())


def test_a_backup_taken_while_the_car_drives_is_consistent(stocked, recorder, tmp_path_factory):
    done, target = threading.Event(), tmp_path_factory.mktemp("restored")

    def drive():
        while not done.is_set():
            version, _ = stocked.registry.upload(policy(recorder.recorded / 10**7))
            recorder.write(recorder.lap(version, 6.0))
            stocked.follower.journals.step()

    driving = ThreadPoolExecutor(1).submit(drive)
    try:
        back_up(stocked.settings, target / "backup.zip")
    finally:
        done.set()
    driving.result()
    server = RedisServer(target)
    try:
        settings = settings_for(target, server.url, start=True)
        restore(settings, target / "backup.zip", replace=False)
        (restored := own_rig(settings)).follower.journals.step()
        status, laps = restored.status(), everything(settings)[1]
    finally:
        server.kill()
    assert (status.running, status.laps, status.transitions_lost) == (False, len(laps), 0)
    assert all(restored.registry.shelf.content(lap.driver) for lap in laps)


def test_a_restore_on_a_running_stack_keeps_what_it_replaces_and_reuses_no_version(stocked, recorder, tmp_path):
    settings, file = stocked.settings, tmp_path / "backup.zip"
    back_up(settings, file)
    before = everything(settings)
    stocked.registry.database.close()
    with RegistryProcess(settings, "--start") as registry:
        assert registry.api.post("/policies", content=policy(0.9)).json()["version"] == 3
        recorder.write(recorder.lap(1, 5.0))
        with pytest.raises(NeuroslotError, match="--replace"):
            restore(settings, file, replace=False)
        replaced = restore(settings, file, replace=True).replaced
        assert registry.process.wait(20) == 0
    assert_is_the_stocked_registry(tmp_path)
    assert everything(settings) == before
    assert Registry(tmp_path / "registry/default").upload(policy(0.8)) == (4, True)
    assert "registry/default/policies/3.safetensors" in zipfile.ZipFile(replaced).namelist()


def test_a_damaged_backup_is_refused_and_changes_nothing(stocked, recorder, tmp_path):
    settings, file = stocked.settings, tmp_path / "backup.zip"
    back_up(settings, file)
    whole, before = file.read_bytes(), everything(settings)
    with zipfile.ZipFile(file, "a") as bundle:
        ends = [member.header_offset for member in bundle.infolist()[1:]] + [bundle.start_dir]
        middles = [end - member.compress_size // 2 for member, end in zip(bundle.infolist(), ends, strict=True)]
        bundle.writestr("token", "a backup has no say in this")
    flipped = [whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :] for at in middles]
    for content in (file.read_bytes(), b"", b"some text", whole[: len(whole) // 2], *flipped):
        file.write_bytes(content)
        with pytest.raises(NeuroslotError, match="not a whole neuroslot backup"):
            restore(settings, file, replace=True)
    assert everything(settings) == before
    assert Registry(tmp_path / "registry/default").view.assignment.running
    assert recorder.store.client.keys("*restore*") == []


def test_a_backup_overwrites_no_other_file_and_needs_data(stocked, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(NeuroslotError, match="is not a backup"):
        back_up(stocked.settings, tmp_path / "notes")
    with pytest.raises(NeuroslotError, match="holds no neuroslot data"):
        back_up(StackSettings(data=tmp_path / "typo"), tmp_path / "backup.zip")


def test_a_damaged_database_is_named_and_a_backup_mends_it(stocked, tmp_path):
    back_up(stocked.settings, tmp_path / "backup.zip")
    stocked.registry.database.close()
    (tmp_path / "registry/default/registry.sqlite").write_bytes(b"scrambled" * 1000)
    with pytest.raises(NeuroslotError, match=r"is damaged; .* restore"):
        Registry(tmp_path / "registry/default")
    restore(stocked.settings, tmp_path / "backup.zip", replace=True)
    assert_is_the_stocked_registry(tmp_path)


def test_no_service_starts_on_a_half_restored_folder(tmp_path):
    (tmp_path / UNFINISHED_RESTORE).touch()
    with pytest.raises(NeuroslotError, match="cut short"):
        occupy(tmp_path, threading.Event())


def test_format_1_still_opens_and_a_later_one_is_refused(tmp_path):
    """The fixture holds the database, a policy file, a part of the archive and the journal."""
    settings = StackSettings(data=tmp_path)
    restore(settings, FIXTURE, replace=False)
    assert_is_the_stocked_registry(tmp_path)
    assert [lap.time_s for lap in everything(settings)[1]] == [6.0] * 12
    sqlite3.connect(tmp_path / "registry/default/registry.sqlite").execute("PRAGMA user_version = 2")
    with pytest.raises(NeuroslotError, match="upgrade"):
        Registry(tmp_path / "registry/default")
