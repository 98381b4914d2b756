import numpy as np
import pytest

from neuroslot.archive import read_everything
from neuroslot.store import StoreError
from neuroslot_registry.database import StorageError
from neuroslot_registry.shelf import NotFound
from support.registry_rig import own_rig, policy


def steps_of(chunks):
    return np.concatenate([chunk.transitions["step"] for chunk in chunks]).tolist()


def catch_up(rig):
    while rig.follower.journals.step() or rig.retention.archive():
        pass
    return rig.status()


def test_old_records_move_to_the_archive_and_all_can_still_be_read_once(rig, recorder):
    outcomes = [recorder.lap(1, 6.0), recorder.crash(1)]
    recorder.write(*outcomes, track_id="former")
    for _ in range(3):
        recorder.write(entries=100)
        status = catch_up(rig)
    held = len(steps_of(recorder.store.read_all()))
    assert 850 <= held <= 1000
    assert (status.transitions, status.transitions_archived) == (2408, 2408 - held)
    assert catch_up(own_rig(rig.settings)).transitions_lost == 0

    chunks = list(read_everything(rig.settings))
    assert steps_of(chunks) == list(range(2408))
    assert (chunks[0].scope.track_id, chunks[0].outcomes) == ("former", outcomes)


def test_nothing_is_trimmed_until_the_archive_is_written(rig, recorder):
    recorder.write(entries=20, steps=100)
    rig.follower.journals.step()
    obstacle = rig.settings.data / "registry/default/archive"
    obstacle.touch()
    with pytest.raises(OSError):
        rig.retention.archive()
    assert len(steps_of(recorder.store.read_all())) == 2000
    obstacle.unlink()
    assert catch_up(rig).transitions_archived == 1100


@pytest.mark.parametrize("cut", ["before the ledger is written", "before Redis is trimmed"])
def test_archiving_that_is_cut_short_doubles_nothing(rig, recorder, monkeypatch, cut):
    def fail(*_):
        raise StorageError(cut)

    recorder.write(entries=20, steps=100)
    rig.follower.journals.step()
    monkeypatch.setattr(*((rig.registry, "edit") if "ledger" in cut else (type(recorder.store), "trim")), fail)
    with pytest.raises(StorageError):
        rig.retention.archive()
    monkeypatch.undo()
    assert steps_of(read_everything(rig.settings)) == list(range(2000))

    restarted = own_rig(rig.settings)
    status = catch_up(restarted)
    restarted.retention.tidy()
    assert (status.transitions, status.transitions_lost) == (2000, 0)
    assert steps_of(recorder.store.read_all()) == list(range(1100, 2000))
    assert steps_of(read_everything(rig.settings)) == list(range(2000))


def test_a_redis_out_of_memory_is_reported_and_relieved_by_archiving(rig, recorder):
    rig = own_rig(rig.settings.model_copy(update={"retention": 10**6}))
    recorder.write(entries=100, steps=500)
    recorder.store.client.config_set("maxmemory", recorder.store.memory()[0] - 200_000)
    waiting = recorder.entry()
    with pytest.raises(StoreError, match="out of memory"):
        recorder.store.append([waiting])
    rig.follower.journals.step()
    assert "out of memory" in rig.status().services["redis"].warnings[0]

    catch_up(rig)
    recorder.store.append([waiting])
    assert steps_of(read_everything(rig.settings)) == list(range(50_008))


def test_old_rows_and_rejected_files_go_but_totals_and_former_champions_stay(rig, recorder):
    for throttle in (0.1, 0.2, 0.3, 0.4):
        rig.registry.upload(policy(throttle))
    rig.registry.promote(1, "by a test")
    rig.registry.promote(4, "by a test")
    recorder.write(recorder.crash(2), recorder.crash(3), *(recorder.lap(4, 5.0) for _ in range(10)))
    rig.follower.journals.step()
    rig.registry.shelf.prune(keep=2)
    rig.retention.tidy(kept_rows=3)

    with pytest.raises(NotFound, match="no longer kept"):
        rig.registry.shelf.content(2)
    assert [rig.registry.shelf.content(version) for version in (1, 3)] == [policy(0.1), policy(0.3)]
    assert (rig.registry.database.value("SELECT count(*) FROM laps"), rig.status().laps) == (3, 10)
