import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroslot.errors import NeuroslotError
from neuroslot_simulator.pieces import parse_pieces
from neuroslot_simulator.track import BUILT_IN, Track, load_track

OVAL = "straight 2\nleft R1 180\nstraight 2\nleft R1 180\n"


@pytest.fixture
def load(tmp_path):
    def load(content):
        (path := tmp_path / "mine.track").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_track(path)

    return load


def test_lanes_have_the_lengths_of_carreras_pieces(load):
    outer, inner = load(OVAL).lanes
    assert outer.length_m == pytest.approx(4 * 0.345 + math.tau * 0.3465, abs=0.001)
    assert inner.length_m == pytest.approx(4 * 0.345 + math.tau * 0.2475, abs=0.001)
    assert outer.curvature.min() == pytest.approx(-1 / 0.3465)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + OVAL.replace("\n", "\r\n"),
        OVAL.replace("\n", "\r"),
        OVAL.upper().replace(" ", "\t"),
        OVAL.replace(" ", "\xa0 "),
        "# mine\n\n" + OVAL.replace("\n", "  # a piece\n\n").replace("R1 180", "R1/180°"),
        OVAL.replace("straight 2", "straight\nstraight 2/3 1/3"),
        OVAL.replace("straight 2", "straight 1.5\nstraight 2/4"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_track(load, content):
    assert load(content).lanes[0].xy(50) == pytest.approx(load(OVAL).lanes[0].xy(50), abs=1e-4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing\n", "lists no pieces"),
        (OVAL + "left R5 60", "line 5, 'left R5 60': write a piece as in"),
        ("left R1 45", "line 1.*steps of 30 degrees"),
        ("straight 0", "line 1.*above 0"),
        ("straight 1/0", "line 1"),
        ("straight 1,5", "line 1"),
        ("straight 1 000", "line 1"),
        (OVAL + "left R1 30", "needs 30 degrees more to the right"),
        (OVAL + "straight 1", "ends 345 mm past its start"),
        ("straight 999", "within 60 m"),
        (BUILT_IN["eight"].read_text().replace(" bridge", ""), "lines 6 and 12 overlap"),
        (OVAL.replace("\n", " tunnel\n", 1), "start line is under cover"),
        (OVAL.encode("utf-16"), "save it as UTF-8"),
        ("#" * 200_000, "over 100 kB"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_a_bad_file_is_refused_with_the_cause(load, content, message):
    with pytest.raises(NeuroslotError, match=f"mine.track.*{message}"):
        load(content)


def test_an_unknown_name_lists_the_built_in_tracks():
    with pytest.raises(NeuroslotError, match="club, eight, oval, tunnel"):
        load_track("monza")


@given(st.lists(st.sampled_from([*OVAL.split(), "\n", "\n", "bridge", "1/3", "right", "R4", "15", "0", "#"])))
def test_any_jumble_of_words_is_a_track_or_a_clear_error(words):
    try:
        track = Track(parse_pieces(" ".join(words)))
    except NeuroslotError as error:
        assert "\n" not in str(error)
    else:
        assert track.length_m > 1


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_lanes_are_closed_and_evenly_spaced(name):
    for lane in load_track(name).lanes:
        assert np.abs(np.roll(lane.points, 1) - lane.points) == pytest.approx(0.005, rel=0.01)


def test_the_bridge_covers_the_road_beneath_it_and_not_its_own():
    lane = load_track("eight").lanes[0]
    assert lane.covered.sum() * 0.005 == pytest.approx(0.198, abs=0.02)
    assert not (lane.covered & lane.bridge).any()
