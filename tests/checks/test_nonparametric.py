import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import stancens as sc
from stancens.censoring import Observed
from stancens.checks.nonparametric import nonparametric_survival

pytestmark = pytest.mark.filterwarnings("error")

GRID = np.arange(-0.5, 12, 0.5)


def estimate(outcome, entry=-inf, end=inf, weights=1.0):
    ones = np.ones(len(outcome))
    window = sc.Censored(entry * ones, end * ones)
    return nonparametric_survival(Observed("y", outcome, window, weights * ones, pd.RangeIndex(len(ones))))


def visits(rng, truth, exact_share):
    """Each value between two of its own visits, or else seen exactly."""
    seen = np.cumsum(rng.exponential(0.5, (len(truth), 5)), axis=1)
    before, exact = seen < truth[:, None], rng.random(len(truth)) < exact_share
    lower, upper = np.where(before, seen, -inf).max(axis=1), np.where(before, inf, seen).min(axis=1)
    return sc.interval(np.where(exact, truth, lower), np.where(exact, truth, upper))


def test_integer_times():
    curve = estimate(sc.survival([1, 2, 3, 4], True))
    assert_array_equal(curve.times, [1, 2, 3, 4])
    assert_allclose(curve.survival, [0.75, 0.5, 0.25, 0])
    assert_allclose(curve([0, 1, 1.5, inf, nan]), [1, 0.75, 0.75, 0, nan])


@pytest.mark.parametrize("seed", range(5))
def test_kaplan_meier_and_its_mirror_equal_scipy(seed):
    rng = np.random.default_rng(seed)
    time, event = rng.integers(1, 11, 40), rng.random(40) < 0.6
    expected = stats.ecdf(stats.CensoredData.right_censored(time, ~event)).sf
    assert_allclose(estimate(sc.survival(time, event))(GRID), expected.evaluate(GRID), atol=1e-12)
    inside = np.arange(0.5, time.max())
    assert_allclose(1 - estimate(sc.nondetect(-time, ~event))(-inside), expected.evaluate(inside))


def test_delayed_entry_by_hand():
    # At risk: rows 0 and 1 at time 2, since row 2 only enters then; rows 1, 2 and 3 at time 4.
    curve = estimate(sc.survival([2, 5, 4, 6], [1, 0, 1, 1]), entry=np.array([0, 1, 2, 3]))
    assert_allclose(curve([2, 4, 5, 6]), [1 / 2, 1 / 3, 1 / 3, 0])


def test_an_event_at_entry_is_at_risk():
    assert_allclose(estimate(sc.survival([1, 2], 1), entry=np.array([1, 0]))([1, 2]), [0.5, 0])


def test_turnbull_by_hand():
    # The likelihood is p * p * 1 * (1 - p), with p the mass in (1, 2].
    curve = estimate(sc.interval([0, 1, 1, 3], [2, 3, 4, 5]))
    assert_array_equal([curve.starts, curve.times], [[1, 3], [2, 4]])
    assert_allclose(curve.survival, [1 / 3, 0])


def test_current_status_is_isotonic_regression():
    from scipy.optimize import isotonic_regression

    rng = np.random.default_rng(0)
    seen = np.sort(rng.exponential(size=300))
    happened = rng.exponential(size=300) < seen
    curve = estimate(sc.censored(seen, np.where(happened, -1, 1)))
    assert_allclose(1 - curve(seen), isotonic_regression(happened.astype(float)).x, atol=1e-7)


@pytest.mark.parametrize("truncated", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_no_added_mass_raises_the_likelihood(seed, truncated):
    rng = np.random.default_rng(seed)
    truth, entry = rng.exponential(size=300), rng.uniform(-2, 2, 300)
    # Some rows are not truncated, so that the maximum exists.
    cut = rng.random(300) < 0.8 * truncated
    entry, end = np.where(cut, entry, -inf), np.where(cut, entry + 3, inf)
    kept = (truth > entry) & (truth < end)
    outcome, entry, end = visits(rng, truth, 0.3)[kept], entry[kept], end[kept]
    curve = estimate(outcome, entry, end)
    sets = outcome.within(entry, end)
    lower = np.where(sets.code == 0, np.nextafter(sets.lower, -inf), sets.lower)
    points = np.concatenate([curve.times, np.linspace(0, 9, 2000)])[:, None]

    def slope(low, high):
        probability = curve(low) - np.where(high == inf, 0, curve(high))
        return (((points > low) & (points <= high)) / probability).mean(axis=1)

    assert (slope(lower, sets.upper) - slope(entry, end)).max() < 1e-5


def test_intervals_under_double_truncation_recover_the_truth():
    rng = np.random.default_rng(0)
    truth, end = rng.exponential(size=20_000), rng.uniform(0, 7, 20_000)
    entry = np.maximum(end - 2, 0)
    kept = (truth > entry) & (truth < end)
    curve, times = (
        estimate(visits(rng, truth, 0.3)[kept], entry[kept], end[kept]),
        np.array([0.5, 1, 2]),
    )
    assert_allclose(curve(times), np.exp(-times), atol=0.03)


@pytest.mark.parametrize("form", ["survival", "visits"])
def test_weights_are_copies_and_order_units_and_missing_rows_change_nothing(form):
    rng = np.random.default_rng(0)
    truth, weights = rng.exponential(size=80), rng.integers(0, 4, 80)
    outcome = sc.survival(truth, rng.random(80) < 0.6) if form == "survival" else visits(rng, truth, 0.3)
    copies = outcome[rng.permutation(np.repeat(np.arange(80), weights))]
    other = sc.interval(np.append(copies.lower, nan) * 1e6, np.append(copies.upper, nan) * 1e6)
    assert_allclose(estimate(outcome, weights=weights)(GRID), estimate(other)(GRID * 1e6), atol=1e-7)


def test_a_maximum_that_does_not_exist_warns():
    # Only the last row can reach past 4, and it gains from any mass there.
    outcome = sc.interval([1, 2, 3, 1, 2.5], [1, 2, 3, 2.2, inf])
    with pytest.warns(sc.ConvergenceWarning, match="do not rely"):
        estimate(outcome, entry=np.array([0, 0, 0, 0, 1.5]), end=np.array([4, 4, 4, 4, 9]))


def test_degenerate_data():
    assert_array_equal(estimate(sc.survival([1, 2], 0))([0, 9]), [1, 1])
    assert_array_equal(estimate(sc.nondetect([1, 2], 1))([0, 1]), [1, 0])
    with pytest.raises(sc.DataError, match="not missing"):
        estimate(sc.interval([nan], [nan]))
