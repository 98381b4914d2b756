import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroslot import nps

crash_lists = st.lists(st.floats(-2, 2), max_size=30)


def test_one_crash_adds_a_gaussian_to_its_bin_and_the_ten_before_it_across_the_start_line():
    expected = np.ones(100)
    expected[[3, 2, 1, 0, 99, 98, 97, 96, 95, 94, 93]] += np.exp(-(np.arange(11) ** 2) / 18)
    assert nps.failure_density([0.035]) == pytest.approx(expected / expected.sum())


def test_without_crashes_the_density_is_uniform():
    assert nps.failure_density([], bins=40) == pytest.approx(np.full(40, 1 / 40))


@given(crash_lists, st.integers(2, 300), st.floats(0.1, 50), st.integers(0, 400))
def test_the_density_is_a_distribution_that_leaves_no_bin_out(crashes, bins, sigma, window):
    density = nps.failure_density(crashes, bins, sigma, window)
    assert density.shape == (bins,)
    assert density.sum() == pytest.approx(1)
    assert density.min() > 0


@given(st.lists(st.integers(0, 99), max_size=30), st.integers(0, 99))
def test_the_density_does_not_depend_on_where_the_start_line_is(bins, shift):
    crashes = (np.array(bins) + 0.5) / 100
    assert nps.failure_density(crashes + shift / 100) == pytest.approx(np.roll(nps.failure_density(crashes), shift))


@given(crash_lists, st.integers(0, 99))
def test_another_crash_draws_more_patterns_to_itself_and_fewer_to_what_follows(crashes, place):
    before, after = nps.failure_density(crashes), nps.failure_density([*crashes, (place + 0.5) / 100])
    assert after[place] > before[place]
    assert after[(place + 1) % 100] < before[(place + 1) % 100]


def test_over_position_and_speed_a_crash_counts_most_at_its_own_speed():
    crashes = np.zeros((20, 100))
    crashes[17, 50] = 1
    density = nps.neuralgic_density(crashes, sigma=3, window=10)
    excess = density / density.min() - 1
    assert (excess[17, 50], excess[14, 47], excess[17, 51]) == pytest.approx((1, np.exp(-1), 0))
    assert excess[0, 50] < 1e-6, "speed does not wrap"


def test_cost_marks_the_dearest_bin_and_variance_the_least_certain():
    bins, costs = np.array([0, 0, 1, 1, 3, 3]), [0.3, 0.3, 0.9, 0.9, 0.2, 0.8]
    assert nps.cost_as_crashes(bins, costs, 4, "cost") == pytest.approx([0, 10, 0, 10 / 3])
    assert nps.cost_as_crashes(bins, costs, 4, "variance") == pytest.approx([0, 0, 0, 10])


@pytest.mark.parametrize("heavy", [3.0, 1e9])
def test_a_few_of_very_many_are_all_different_however_heavy_some_are(heavy):
    weights = np.where(np.arange(100_000) < 50, heavy, 1.0)
    drawn = nps.draw(weights, 2000, np.random.default_rng(0))
    assert len(set(drawn)) == len(drawn) == 2000
    assert (drawn < 50).sum() == 50 if heavy > 1e6 else (drawn < 50).sum() < 12


def test_drawn_patterns_follow_the_density_however_unevenly_the_car_visited():
    rng = np.random.default_rng(0)
    bins = rng.choice(4, 200_000, p=[0.6, 0.2, 0.1, 0.1])
    density = np.array([0.1, 0.2, 0.3, 0.4])
    drawn = nps.draw(nps.pattern_weights(bins, density), 4000, rng)
    assert np.bincount(bins[drawn]) / 4000 == pytest.approx(density, abs=0.025)


@given(st.lists(st.booleans(), min_size=1, max_size=60), st.integers(0, 80))
def test_draws_repeat_no_pattern_and_nps_neg_keeps_every_crash(flags, count):
    crashed, rng = np.array(flags), np.random.default_rng(0)
    weights = rng.uniform(0.1, 1, len(crashed))
    plain, negative = nps.draw(weights, count, rng), nps.draw_with_crashes(weights, crashed, count, rng)
    assert len(set(plain)) == len(plain) == min(count, len(crashed))
    assert len(set(negative)) == len(negative) == max(len(plain), crashed.sum())
    assert set(np.flatnonzero(crashed)) <= set(negative)


@pytest.mark.parametrize("share", [0.0, 0.01, 0.25, 1.0])
def test_a_set_share_of_crash_patterns_is_met_evenly(share):
    crashed = np.arange(5000) % 100 == 0
    drawn = nps.draw_with_crashes(np.ones(5000), crashed, 1000, np.random.default_rng(0), share)
    assert (len(drawn), crashed[drawn].mean()) == (1000, share)
    assert np.ptp(np.bincount(drawn, minlength=5000)[crashed]) <= 1
