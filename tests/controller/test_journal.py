import shutil
import threading

import numpy as np
import pytest

from neuroslot.records import Lap
from neuroslot.store import Cursor, Scope, StoreError
from neuroslot_controller.journal import Journal
from support.fakes import TRACK, circle, row

SCOPE = Scope(TRACK)


def record(journal, steps):
    for step in steps:
        journal.record(SCOPE, row(step))
    journal.flush()


def stored(store, cursor=Cursor()):  # noqa: B008
    chunks = list(store.read_all(cursor))
    return np.concatenate([chunk.transitions["step"] for chunk in chunks]).tolist(), sum(c.missed for c in chunks)


def test_records_wait_out_a_restart_of_redis_and_are_stored_once(redis_server):
    store = redis_server.store()
    journal = Journal(store, 1, circle)
    record(journal, range(5))
    redis_server.kill()
    journal.record(SCOPE, Lap(1, 1, 4.0))
    record(journal, range(5, 9))
    assert "4 transitions wait" in journal.warnings[0]
    redis_server.start()
    record(journal, [9])
    assert stored(store) == (list(range(10)), 0)
    assert [lap for chunk in store.read_all() for lap in chunk.outcomes] == [Lap(1, 1, 4.0)]
    assert (journal.warnings, store.transitions_stored()) == ([], 10)


def test_an_entry_whose_answer_was_lost_is_not_stored_twice(redis_server, monkeypatch):
    store = redis_server.store()
    journal, append = Journal(store, 1, circle), store.append

    def unanswered(entries):
        append(entries)
        raise StoreError("timed out")

    with monkeypatch.context() as patch:
        patch.setattr(store, "append", unanswered)
        record(journal, range(3))
    record(journal, [3])
    assert stored(store) == ([0, 1, 2, 3], 0)


def test_a_redis_that_comes_back_empty_gets_the_lane_again_and_readers_count_the_gap(redis_server, tmp_path):
    store = redis_server.store()
    journal = Journal(store, 1, circle)
    journal.track_id = TRACK
    record(journal, range(5))
    redis_server.kill()
    shutil.rmtree(next(tmp_path.glob("*/appendonlydir")))
    redis_server.start()
    record(journal, [5])
    assert stored(store) == ([5], 5)
    assert np.array_equal(store.lane(TRACK).xy, circle().xy)


def test_a_full_buffer_drops_the_oldest_and_says_so(redis_server):
    store = redis_server.store()
    journal = Journal(store, 1, circle, capacity=2)
    store.client.config_set("maxmemory", 1)
    for step in range(5):
        record(journal, [step])
    assert "out of memory" in journal.warnings[0]
    store.client.config_set("maxmemory", 0)
    journal.flush()
    assert stored(store) == ([3, 4], 3)
    assert journal.warnings == ["3 transitions were lost while Redis was away"]


def test_a_clock_that_jumped_back_loses_nothing(redis_server):
    store = redis_server.store()
    record(Journal(store, 5000, circle), [0, 1])
    record(Journal(store, 7, circle), [2, 3])
    assert stored(store) == ([0, 1, 2, 3], 0)


def test_a_reader_whose_entries_were_trimmed_goes_on_and_counts_them(redis_server):
    store = redis_server.store()
    journal = Journal(store, 1, circle)
    record(journal, [0])
    cursor = store.read(Cursor())[-1].cursor
    for step in (1, 2, 3):
        record(journal, [step])
    store.client.xtrim(store.stream_key, maxlen=1, approximate=False)
    assert stored(store, cursor) == ([3], 2)


@pytest.mark.parametrize("tail", [bytes(4096), b"*3\r\n$4\r\nXA" + bytes(100)])
def test_redis_starts_after_a_power_cut_in_mid_write(redis_server, tmp_path, tail):
    store = redis_server.store()
    record(Journal(store, 1, circle), range(3))
    redis_server.kill()
    with next(tmp_path.glob("**/*.incr.aof")).open("ab") as log:
        log.write(tail)
    redis_server.start()
    assert stored(store) == ([0, 1, 2], 0)


def test_a_restart_under_the_same_session_number_loses_nothing(redis_server):
    """As when the clock is not set and a full disk kept the number from being noted."""
    store = redis_server.store()
    record(Journal(store, 7, circle), [0, 1])
    record(Journal(store, 7, circle), [2, 3])
    assert stored(store) == ([0, 1, 2, 3], 0)


def test_what_redis_never_took_is_counted_when_the_controller_ends(redis_server, caplog):
    journal, finished = Journal(redis_server.store(), 1, circle), threading.Event()
    redis_server.kill()
    journal.record(SCOPE, Lap(1, 1, 4.0))
    record(journal, range(3))
    finished.set()
    journal.run(finished)
    assert "3 transitions and 1 laps are lost" in caplog.text
