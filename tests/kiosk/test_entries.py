import csv
import io
import shutil
import sqlite3
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroslot.errors import NeuroslotError
from neuroslot_kiosk.entries import Entries
from neuroslot_kiosk.names import clean_name
from support.fair import NOON, entry
from support.waiting import ROOT

NAMES = ["Zoë", "李小龍", "می\u200cرود", "श्रीदेवी", "👩\u200d🚀", "O'Brien", '<b>"x"</b>', "'); DROP TABLE entries;--"]


@pytest.fixture
def entries(tmp_path):
    return Entries(tmp_path / "entries.sqlite")


def ranking(standings):
    return [(best.name, best.lap_time_s) for best in standings.best], standings.winners, standings.visitors


def test_a_visitor_counts_once_with_their_best_lap_today_and_of_all_time(entries):
    entries.add(entry("Old hand", 3.8, driven_at=NOON - timedelta(days=1)))
    entries.add(entry("Elsewhere", 2.0, track_id="other"))
    turns = [("Ada", 4.5), ("Bo", 4.0), ("ADA", 3.9), ("Crasher", None), ("Cy", 4.0), ("ada", 4.8)]
    assert [entries.add(entry(*turn))[1] for turn in turns] == [1, 1, 1, None, 3, 3]
    leaderboard = entries.leaderboard("track", NOON.date())
    assert ranking(leaderboard.today) == ([("ADA", 3.9), ("Bo", 4.0), ("Cy", 4.0)], 1, 4)
    assert ranking(leaderboard.all_time) == ([("Old hand", 3.8), ("ADA", 3.9), ("Bo", 4.0), ("Cy", 4.0)], 2, 5)


def test_a_removed_name_is_gone_from_the_leaderboard_and_from_the_disk(entries, tmp_path):
    entries.add(entry("Ada", 4.5))
    rude, _ = entries.add(entry("Rude word", 3.0))
    assert (entries.remove(rude), entries.remove(rude)) == (True, False)
    assert ranking(entries.leaderboard("track", NOON.date()).today) == ([("Ada", 4.5)], 0, 1)
    assert not any(b"rude word" in path.read_bytes().lower() for path in tmp_path.iterdir())
    assert entries.next_guest() == "Driver 3"


def test_names_in_any_script_are_stored_and_found_as_they_were_typed(entries):
    for name in NAMES:
        entries.add(entry(clean_name(name), 4.5))
    assert [stored.name for stored in reversed(entries.newest())] == NAMES
    assert [[found.name for found in entries.newest(9, part)] for part in ("ZOË", "%")] == [["Zoë"], []]


def test_no_name_becomes_a_formula_or_a_number_in_the_csv(entries):
    risky = ["=1+1", "+49 511", "-2", "@SUM(A1)", "\uff1dcmd", "007", "1/2"]
    for name in [*risky, "Zoë, 李", 'a;=1"']:
        entries.add(entry(name, 4.5))
    rows = list(csv.DictReader(io.StringIO(entries.as_csv().decode("utf-8-sig"))))
    assert [row["name"] for row in rows] == [*(f"'{name}" for name in risky), "Zoë, 李", 'a;=1"']
    assert {row["lap_time_s"] for row in rows} == {"4.5"}


@pytest.mark.parametrize(
    ("typed", "kept"),
    [("  Ada \t\n L ", "Ada L"), ("Zoe\u0308", "Zoë"), ("\u202eadA\x00", "adA"), ("\u200b\u200d \u0301", "")],
)
def test_a_name_loses_what_cannot_be_seen(typed, kept):
    assert clean_name(typed) == kept


def test_a_name_that_is_too_long_is_refused():
    with pytest.raises(NeuroslotError, match="32 characters"):
        clean_name("x" * 33)


@given(st.text(max_size=10))
def test_a_clean_name_is_one_line_and_stays_as_it_is(typed):
    name = clean_name(typed)
    assert len(name.splitlines()) <= 1 and clean_name(name) == name


def test_the_first_format_opens(tmp_path):
    stored = Entries(shutil.copytree(ROOT / "tests/fixtures/format1/kiosk", tmp_path / "kiosk") / "entries.sqlite")
    assert ranking(stored.leaderboard("track", NOON.date()).today) == ([("李小龍", 3.9), ("Zoë", 4.5)], 1, 3)


def test_a_newer_or_damaged_file_is_refused_and_left_as_it_is(tmp_path):
    sqlite3.connect(tmp_path / "newer").execute("PRAGMA user_version = 2").connection.close()
    (tmp_path / "damaged").write_bytes(b"not a database" * 100)
    for name, remedy in (("newer", "upgrade"), ("damaged", "restore it")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(NeuroslotError, match=remedy):
            Entries(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
