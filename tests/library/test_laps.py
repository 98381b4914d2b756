import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroslot.laps import SECTORS, LapTimer
from neuroslot.records import CarState, Status


def timed(samples, start_line=0.0):
    timer = LapTimer()
    states = (
        CarState(time_s, *status or [Status.ON_TRACK], distance % 1, start_line=start_line)
        for time_s, distance, *status in samples
    )
    return [crossing for state in states if (crossing := timer.update(state.time_s, state)) and crossing.splits_s]


def steady(start, end, begin_s=0.0, speed=0.25):
    times = np.arange(0, (end - start) / speed, 1 / 60)
    return [(begin_s + time_s, start + speed * time_s) for time_s in times]


@given(st.floats(1.5, 20), st.floats(0, 0.999), st.sampled_from([15, 30, 60, 120]), st.integers(0, 999))
def test_lap_times_are_exact_at_any_rate_and_start_line(lap_s, start_line, rate, seed):
    times = np.cumsum(np.random.default_rng(seed).uniform(0.5, 1.5, int(3.6 * lap_s * rate)) / rate)
    laps = timed(zip(times, start_line + 0.7 + times / lap_s, strict=True), start_line)
    assert len(laps) >= 2
    for lap in laps:
        assert lap.lap_time_s == pytest.approx(lap_s)
        assert lap.splits_s == pytest.approx([lap_s / SECTORS] * SECTORS)


@given(st.integers(0, 999))
def test_a_car_trembling_on_the_line_earns_no_lap(seed):
    positions = np.random.default_rng(seed).normal(0, 0.003, 300)
    assert timed(zip(np.arange(300) / 60, positions, strict=True)) == []


@given(st.floats(0.1, 0.9))
def test_a_short_cut_earns_no_lap(cut):
    before = steady(0.9, 1.04)
    assert timed(before + steady(1.04 + cut, 2.1, before[-1][0] + 1 / 60)) == []


def test_a_car_put_back_behind_the_line_earns_no_lap():
    assert timed([*steady(0.9, 1.05), (0.61, 1.05, Status.OFF_TRACK), *steady(0.97, 1.5, 0.62)]) == []


def test_a_car_pushed_back_over_the_line_starts_its_lap_again():
    back = [(1 + i / 60, 1.15 - i * 0.005) for i in range(60)]
    (lap,) = timed(steady(0.9, 1.15) + back + steady(0.85, 2.1, 2.0))
    assert lap.lap_time_s == pytest.approx(4.0)


def test_a_line_in_a_tunnel_is_timed_from_the_sightings_around_it():
    samples = [(t, d) if 0.05 < d % 1 < 0.95 else (t, d - 0.02, Status.HIDDEN) for t, d in steady(0.8, 3.2)]
    assert [lap.lap_time_s for lap in timed(samples)] == pytest.approx([4.0, 4.0])


def test_a_gap_in_the_states_voids_the_lap():
    assert timed([sample for sample in steady(0.9, 2.1) if not 2 < sample[0] < 2.5]) == []
