"""`neuroslot track`."""

import csv
import itertools
from dataclasses import replace

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from neuroslot.errors import NeuroslotError
from neuroslot_cli.main import app
from support.films import PLAIN, film


def record(path, shots):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, (PLAIN.width_px, PLAIN.height_px))
    truths = []
    for shot in shots:
        writer.write(shot.frame)
        truths.append(shot.car)
    writer.release()
    return truths


def track(*arguments):
    return CliRunner().invoke(app, ["track", *map(str, arguments)], catch_exceptions=False)


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def race(tmp_path_factory):
    path, racing = tmp_path_factory.mktemp("film") / "race 100%d é.avi", film(11)
    return path, record(path, racing), racing.lap_times_s


def test_every_frame_gets_a_row_and_every_lap_a_time(race, tmp_path):
    path, truths, lap_times_s = race
    result = track(path, "--out", tmp_path, "--annotate")
    assert f"laps: {len(lap_times_s)}" in result.stdout
    states = rows(tmp_path / "states.csv")
    assert list(states[0]) == ["frame", "time_s", "x_px", "y_px", "position", "speed", "slip_rad", "status"]
    assert [(int(row["frame"]), row["status"]) for row in states] == [(n, "on_track") for n in range(len(truths))]
    pins = np.array([(float(row["x_px"]), float(row["y_px"])) for row in states])
    assert np.abs(pins - [(truth.x_px, truth.y_px) for truth in truths]).max() < 3
    assert len(lap_times_s) >= 2
    assert [float(row["time_s"]) for row in rows(tmp_path / "laps.csv")] == pytest.approx(lap_times_s, abs=0.01)
    assert cv2.imread(str(tmp_path / "track.png")).shape == (800, 1280, 3)
    assert cv2.VideoCapture(str(tmp_path / "annotated.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == len(truths)


def test_positions_count_from_a_given_start_line(race, tmp_path):
    path, truths, _ = race
    track(path, "--out", tmp_path, "--start-line", f"{truths[60].x_px:.0f},{truths[60].y_px:.0f}")
    position = float(rows(tmp_path / "states.csv")[60]["position"])
    assert min(position, 1 - position) < 0.006


@pytest.mark.parametrize(
    ("line", "message"), [("12", "as X,Y"), ("a,b", "as X,Y"), ("900,9", "outside"), ("nan,1", "outside")]
)
def test_a_bad_start_line_is_refused(race, tmp_path, line, message):
    with pytest.raises(NeuroslotError, match=message):
        track(race[0], "--out", tmp_path, "--start-line", line)


@pytest.mark.parametrize(
    ("shots", "message"),
    [
        (lambda: film(2, still_s=9), "no moving car"),
        (lambda: film(2.5), "no closed lap"),
        (lambda: (replace(shot, frame=shot.frame // 30) for shot in film(0.5)), "dark"),
        (lambda: itertools.islice(film(1), 0), "not a video"),
    ],
)
def test_a_film_without_laps_says_what_is_missing(tmp_path, shots, message):
    record(tmp_path / "film.avi", shots())
    with pytest.raises(NeuroslotError, match=message):
        track(tmp_path / "film.avi", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_file_that_is_no_video_is_refused(tmp_path):
    (tmp_path / "notes.mp4").write_text("lap times\n" * 500)
    with pytest.raises(NeuroslotError, match="not a video"):
        track(tmp_path / "notes.mp4", "--out", tmp_path)
