import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroslot.logs import read_steps, write_steps
from neuroslot.logs.sheet import LogError
from neuroslot.records import HUMAN, TICK_S
from support.random_driving import random_driving

STEPS = random_driving(600)
LEARNT_FROM = ["step", "position", "speed", "throttle", "next_position", "next_speed", "crashed"]
HEADER = "episode,time_s,position,speed,slip,on_track,throttle"
TINY = f"{HEADER}\n1,0.0,0.10,0.15,0,1,0.25\n1,0.067,0.11,0.15,0,1,0.5\n1,0.133,0.12,0.15,0,1,1\n1,0.2,0.13,0.1,1,0,0\n"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("logs") / "steps [1].csv"


@pytest.fixture(scope="module")
def clean(path):
    write_steps(path, STEPS)
    return pl.read_csv(path.read_bytes()).drop("driver")


def read(path, text):
    path.write_bytes(text.encode())
    return read_steps(path).transitions


def same(found, expected=STEPS, columns=LEARNT_FROM):
    return found[columns].tolist() == expected[columns].tolist()


def faster(table, rate, decimals=6):
    """Rows between the ticks, with a state of their own and the throttle held."""
    between = table.filter(pl.col("episode") == pl.col("episode").shift(-1))
    extra = [
        between.with_columns(
            pl.col("time_s") + TICK_S * part, (pl.col("position") + part / 200) % 1, pl.col("speed") + part / 100
        )
        for part in np.arange(15, rate, 15) / rate
    ]
    return pl.concat([table, *extra]).sort("episode", "time_s").with_columns(pl.col("time_s").round(decimals))


def percent(table, title="throttle", suffix=""):
    return table.with_columns((pl.col("throttle") * 100).cast(pl.String) + suffix).rename({"throttle": title})


SAVED = {
    "semicolons and decimal commas": lambda t: t.write_csv(separator=";", decimal_comma=True),
    "quoted decimal commas": lambda t: t.write_csv(decimal_comma=True),
    "tabs": lambda t: t.write_csv(separator="\t"),
    "byte-order mark and CRLF": lambda t: "\ufeff" + t.write_csv(line_terminator="\r\n"),
    "header case": lambda t: t.rename(str.upper).rename({"ON_TRACK": "On track", "TIME_S": "Time (s)"}).write_csv(),
    "column order": lambda t: t.select(t.columns[::-1]).write_csv(),
    "extra columns": lambda t: t.select(pl.lit('a "b", c').alias("note"), pl.all(), who=pl.lit("Zoë")).write_csv(),
    "blank rows": lambda t: t.write_csv().replace("\n", "\n\n,,,,,,\n  \n", 40),
    "title lines": lambda t: "Speed; position, and throttle\n\nsep=,\n" + t.write_csv(),
    "row of units": lambda t: t.write_csv().replace("\n", "\n-,s,laps,laps/s,rad,-,0..1\n", 1),
    "logs joined end to end": lambda t: t[:300].write_csv() + t[300:].write_csv(),
    "percent": lambda t: percent(t).write_csv(),
    "percent signs": lambda t: percent(t, suffix=" %").write_csv(),
    "percent in the title": lambda t: percent(t, "Throttle (%)").write_csv(),
    "true and false": lambda t: t.with_columns(pl.col("on_track") == 1).write_csv().replace("true", "TRUE"),
    "named episodes": lambda t: t.with_columns("run " + pl.col("episode").cast(pl.String)).write_csv(),
    "time from 0 in each episode": lambda t: t.with_columns(
        pl.col("time_s") - pl.col("time_s").first().over("episode")
    ).write_csv(),
    "wall-clock time": lambda t: t.with_columns(pl.col("time_s") + 1.7e9).write_csv(),
    "30 Hz": lambda t: faster(t, 30).write_csv(),
    "60 Hz": lambda t: faster(t, 60).write_csv(),
    "60 Hz in hundredths of a second": lambda t: faster(t, 60, decimals=2).write_csv(),
    "60 Hz with dropped frames": lambda t: (
        faster(t, 60).filter(pl.col("speed").is_in(t["speed"].implode()) | (pl.row_index() % 13 > 0)).write_csv()
    ),
    "no slip": lambda t: t.drop("slip").write_csv(),
    "everything at once": lambda t: (
        "\ufeffLauf 3\r\n"
        + percent(faster(t, 60).drop("slip")).rename(str.title).write_csv(separator=";").replace(".", ",")
    ),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_log_as_people_save_it_reads_like_a_clean_one(path, clean, how):
    assert same(read(path, SAVED[how](clean)))


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_what_is_written_is_read_back(tmp_path, suffix):
    write_steps(tmp_path / f"steps{suffix}", STEPS, "007")
    log = read_steps(tmp_path / f"steps{suffix}")
    assert STEPS["crashed"].sum() > 1
    assert same(log.transitions, columns=[*LEARNT_FROM, "slip_rad", "next_slip_rad", "driver"])
    assert log.transitions["duration_s"] == pytest.approx(STEPS["duration_s"], abs=2e-5)
    assert log.track_id == "007"


@given(st.sets(st.integers(0, 599), max_size=40))
def test_no_transition_is_invented_across_missing_ones(path, missing):
    kept = np.delete(STEPS, list(missing))
    write_steps(path, kept)
    assert same(read_steps(path).transitions, kept, LEARNT_FROM[1:])


def test_crashes_gaps_and_put_backs_break_an_episode(path):
    rows = [
        "0.000,0.10,0.15,0,1,0.25",
        "0.067,,,,0,",  # out of the picture
        "0.133,,,,0,",
        "0.200,0.10,0.15,0,1,0.5",
        "0.267,0.11,0.15,0,1,1",
        "0.333,0.60,0.15,0,1,0.75",  # carried
        "0.400,0.61,0.15,0,1,1",
        "3.000,0.62,0.15,0,1,0",  # after a pause
        "3.067,0.63,0.15,0,1,",
    ]
    found = read(path, "\n1,".join([HEADER, *rows]))
    assert found[["episode", "step", "throttle", "crashed", "driver"]].tolist() == [
        (1, 0, 0.25, True, HUMAN),
        (2, 0, 0.5, False, HUMAN),
        (3, 0, 0.75, False, HUMAN),
        (4, 0, 0.0, False, HUMAN),
    ]
    assert found["next_position"] == pytest.approx([0.10, 0.11, 0.61, 0.63])


def test_a_crash_between_two_ticks_is_kept(path):
    rows = [f"1,{frame / 60},{frame / 600},0.1,0,{int(frame < 22)},0.5" for frame in range(23)]
    found = read(path, "\n".join([HEADER, *rows]))
    assert found["crashed"].tolist() == [False] * 5 + [True]
    assert found["position"] * 600 == pytest.approx(range(0, 21, 4))


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ("0.11,0.15", "0.11,fast", "row 5, column speed: 'fast' is not a number"),
        ("0.11,0.15", "0.11,", "row 5, column speed: an empty cell"),
        ("0.11,0.15", "0.11,inf", "row 5, column speed: 'inf' is not a number"),
        ("0.11,0.15", "0.11,150", "row 5, column speed"),
        ("0.10,0.15", "0.10,1e39", "row 4, column speed"),
        ("0.11,0.15", "0,11,0,15", "row 5, column 8: the row has more cells"),
        ("0.11,", "11,", "row 5, column position: '11' is not from 0 to 1"),
        ("0.15,0,1,0.5", "0.15,30,1,0.5", "row 5, column slip: '30' is more than a full turn"),
        ("1,0.5\n", "2,0.5\n", "row 5, column on_track: '2' is neither"),
        ("1,0.5\n", "1,50\n", "row 5, column throttle: '50' is over 1, but most are not"),
        ("1,0.5\n", "1,-0.5\n", "row 5, column throttle: '-0.5' is negative"),
        ("0.133", "0.06", "row 6, column time_s: '0.06' is not later"),
        ("1,0.133", ",0.133", "row 6, column episode: an empty cell"),
        ("slip", "Speed", "row 2: columns 4 and 5 are both speed"),
        ("throttle", "pwm", "row 2: the header has no column throttle"),
        (HEADER, "a,b,c", "has no header with the columns"),
    ],
)
def test_a_broken_log_is_refused_by_row_and_column(path, good, bad, message):
    with pytest.raises(LogError, match=message):
        read(path, "A title\n" + TINY.replace("\n", "\n\n", 1).replace(good, bad, 1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.col("speed") * 8, r"row \d+, column speed: .* give speed in laps/s"),
        (pl.col("time_s") * 1000, r"row \d+, column time_s: .* in seconds"),
        (pl.col("time_s") * 1.5, r"row \d+, column time_s: .* 15 rows a second or more"),
        (pl.col("throttle") * 255, r"row \d+, column throttle: .* is over 100 %"),
        (pl.row_index("track_id") // 300, "row 302, column track_id: '1' is not 0"),
        (pl.lit("my track").alias("track_id"), "row 2, column track_id"),
        (pl.lit(0).alias("on_track"), "holds no step"),
    ],
)
def test_other_units_and_mixed_tracks_are_refused_and_not_guessed(path, clean, change, message):
    with pytest.raises(LogError, match=message):
        read(path, clean.with_columns(change).write_csv())


def test_a_parquet_file_that_is_cut_short_is_refused(tmp_path):
    path = tmp_path / "steps.parquet"
    write_steps(path, STEPS)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(LogError, match="not a whole table"):
        read_steps(path)


@given(st.integers(0, len(TINY)), st.integers(0, 12), st.text('019.,;-e%"\n\r\0 é', max_size=6))
def test_any_damage_gives_finite_transitions_or_a_clear_error(path, start, length, junk):
    try:
        found = read(path, TINY[:start] + junk + TINY[start + length :])
    except LogError as error:
        assert "\n" not in str(error)
    else:
        assert np.isfinite(found.tolist()).all()


def test_a_log_past_the_limits_is_refused_before_it_is_read(tmp_path):
    with (huge := tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**30 + 1)
    (long := tmp_path / "long.csv").write_text(HEADER + "\n" * 10_000_001)
    pl.select(episode=pl.repeat(1, 10_000_001)).write_parquet(packed := tmp_path / "packed.parquet")
    for log, words in ((huge, "over 1 GiB"), (long, "10,000,001 rows"), (packed, "10,000,001 rows")):
        with pytest.raises(LogError, match=words):
            read_steps(log)
