import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroslot_vision.service.timing import FrameClock, RateMeter


def journey(taken_s):
    """Arrival times: 10 ms, and a delay of 2 ms on average that now and then is much longer."""
    return np.maximum.accumulate(taken_s + 0.01 + np.random.default_rng(0).exponential(0.002, len(taken_s)))


def errors_ms(taken_s, claimed_s):
    clock = FrameClock()
    stamps = [clock.stamp(*times) for times in zip(journey(taken_s), claimed_s, strict=True)]
    return (np.array(stamps) - taken_s - 0.01)[100:] * 1000


@pytest.mark.parametrize(
    "claims",
    [
        lambda taken_s: taken_s * math.nan,
        lambda taken_s: taken_s * 0,
        lambda taken_s: np.arange(len(taken_s)) * 0.04,
        lambda taken_s: np.arange(len(taken_s)) * 0.01,
        lambda taken_s: taken_s + 1.7e9 - 3600 * (taken_s > 5),
    ],
    ids=["none", "zeros", "invented slow", "invented fast", "a wall clock that jumps"],
)
def test_jitter_is_removed_whatever_the_source_claims_and_though_frames_are_dropped(claims):
    taken_s = np.delete(np.arange(900) / 59.94, np.arange(50, 900, 37))
    assert np.percentile(np.abs(errors_ms(taken_s, claims(taken_s))), 95) < 1.5  # arrivals: 6


def test_true_timestamps_are_followed_when_frames_come_unevenly():
    taken_s = np.cumsum(np.random.default_rng(1).uniform(0.008, 0.03, 600))
    assert np.abs(errors_ms(taken_s, taken_s + 1234.5)).max() < 0.3


def test_no_grid_is_forced_on_uneven_frames_without_timestamps():
    taken_s, clock = np.cumsum(np.random.default_rng(1).uniform(0.008, 0.03, 600)), FrameClock()
    stamps_s = np.array([clock.stamp(time_s, math.nan) for time_s in taken_s])
    assert np.mean(stamps_s == taken_s) > 0.9


@pytest.mark.parametrize(("first", "then"), [(60, 30), (30, 60)])
def test_times_stay_right_when_the_rate_changes(first, then):
    taken_s = np.cumsum([1 / first] * 200 + [1 / then] * 300)
    assert np.percentile(np.abs(errors_ms(taken_s, taken_s * math.nan)), 90) < 2.5


def test_the_backlog_of_a_stall_is_dropped_and_never_passed_off_as_new():
    taken_s, clock = np.arange(400) / 60, FrameClock()
    held_up = (taken_s > 2) & (taken_s < 5)
    arrived_s = np.where(held_up, 5 + (taken_s - 5) / 1000, taken_s)
    stamps = [clock.stamp(time_s, math.nan) for time_s in arrived_s]
    passed = np.array([stamp is not None for stamp in stamps])
    assert not passed[held_up].any()
    assert passed[taken_s > 5.02].all()
    assert stamps[-1] == pytest.approx(taken_s[-1], abs=0.001)


def test_a_camera_that_turns_very_slow_is_not_taken_for_an_endless_stall():
    clock = FrameClock()
    stamps = [clock.stamp(time_s, math.nan) for time_s in np.cumsum([1 / 60] * 100 + [0.2] * 100)]
    assert stamps.count(None) < 4


@given(st.lists(st.tuples(st.floats(1e-5, 0.5), st.floats(-1e9, 1e9) | st.just(math.nan)), min_size=30, max_size=90))
def test_stamps_always_rise_and_are_neither_early_nor_in_the_future(frames):
    clock, now_s, last_s = FrameClock(), 0.0, -math.inf
    for gap_s, claimed_s in frames:
        now_s += gap_s
        if (stamp_s := clock.stamp(now_s, claimed_s)) is not None:
            assert max(last_s, now_s - 0.5) < stamp_s <= now_s + 1e-6
            last_s = stamp_s


@pytest.mark.parametrize(
    ("rates", "warning"),
    [
        ([60, 60, 60, 30, 30], "dropped from 60 to 30 fps"),
        ([60, 60, 60, 30, 30, 60], ""),
        ([60, 60, 60, 30], ""),
        ([30, 30, 200, 30, 30], ""),
        ([103, 60, 60, 60], ""),
        ([60, 60, 60, 0, 0, 4], ""),
        ([12, 12], "only 12 fps"),
    ],
)
def test_a_low_rate_is_shown_but_not_a_hiccup(rates, warning):
    meter = RateMeter(0.0)
    for second, frames in enumerate(rates):
        for index in range(1, frames + 1):
            meter.count(second + index / frames, 1)
        meter.count(second + 1, 0)
    assert warning in meter.warning
    assert bool(warning) == bool(meter.warning)
