"""Values known only to wide intervals, or rounded. `pytest -m long -s` prints the tables in the manual."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stancens as sc
from stancens.censoring import Censored, Observed
from stancens.estimators.quantile.algebra import mixture_quantile, weighted_quantile
from stancens.estimators.quantile.rounding import unrounded

pytestmark = pytest.mark.filterwarnings("ignore::stancens.errors.ConvergenceWarning")
FORMULA = "interval(lower, upper) ~ x + g"
SKEWED = stats.expon(-0.7)


def binned(seed, width, tau, errors=SKEWED, shifted=False, groups=0):
    """The manual's model, and its true coefficients. A `shifted` grid starts anywhere on each row."""
    rng = np.random.default_rng([seed, 1])
    x, g, site = rng.uniform(0, 2, 1000), rng.integers(0, 2, 1000), np.arange(1000) % max(groups, 1)
    mean = 1 + 2 * x - 0.5 * g + (rng.normal(0, 0.5, groups)[site] if groups else 0)
    y, start = mean + (0.5 + 0.5 * x) * errors.rvs(1000, random_state=rng), shifted * width * rng.random(1000)
    lower = width * np.floor((y - start) / width) + start if width else y
    columns = {"lower": lower, "upper": lower + width, "mu": mean + (0.5 + 0.5 * x) * errors.ppf(tau)}
    truth = np.array([1, 2, -0.5]) + errors.ppf(tau) * np.array([0.5, 0.5, 0])
    return pd.DataFrame({"x": x, "g": g, "site": site, **columns}), truth


def table(formula, data, tau, log=False):
    return sc.Regression(formula, data, sc.Quantile(tau, log)).fit("map").summary(0.9)


def study(replicates, width, tau, **options):
    """For each coefficient: the bias over the sd, the usual standard error over the sd, and the coverage."""
    cases = [binned(seed, width, tau, **options) for seed in range(replicates)]
    errors, sds = np.array([table(FORMULA, data, tau)[["mean", "sd"]] for data, _ in cases]).T
    errors -= cases[0][1][:, None]
    spread = errors.std(axis=1)
    return (
        errors.mean(axis=1) / spread,
        np.median(sds, axis=1) / spread,
        (abs(errors) < 1.645 * sds).mean(axis=1),
    )


def grouped_study(replicates, width, groups):
    """The coverage of the three coefficients, of the groups' sd, and of the rows' quantiles."""
    found = []
    for seed in range(replicates):
        data, truth = binned(seed, width, 0.1, groups=groups)
        model = sc.Regression(f"{FORMULA} + (1 | site)", data, sc.Quantile(0.1))
        fit = model.fit(seed=seed, chains=1, warmup=100, draws=200, cores=1, progress=False)
        own = fit.summary(0.9).loc[["Intercept", "x", "g", "sd(Intercept | site)"]]
        rows = fit.predict(data[:200]).quantile(0.1, prob=0.9)
        held = (own.lower < [*truth, 0.5]) & (own.upper > [*truth, 0.5])
        found.append([*held, data.mu[:200].between(rows.lower, rows.upper).mean()])
    return np.mean(found, axis=0)


def test_intervals_cover_near_an_edge_that_the_sets_do_not_resolve():
    _, width, coverage = study(40, 2, 0.1, shifted=True)
    assert coverage.mean() >= 0.85 and width.max() < 1.5


def test_groups_keep_their_spread_under_wide_sets():
    *coefficients, sd, rows = grouped_study(8, 2, 20)
    assert np.mean([*coefficients, sd]) >= 0.8 and rows >= 0.85


@pytest.mark.long
@pytest.mark.parametrize(
    ("width", "tau", "options"),
    [
        (1, 0.1, {}),
        (2, 0.1, {}),
        (2, 0.1, {"shifted": True}),
        (2, 0.9, {}),
        (1, 0.1, {"errors": stats.lognorm(1, -1)}),
        (2, 0.1, {"errors": stats.norm()}),
    ],
)
def test_intervals_cover(width, tau, options):
    found = study(200, width, tau, **options)
    print(f"\n{width} {tau} {list(options)}: bias, error, coverage {np.round(found, 3).tolist()}", flush=True)
    assert found[2].min() >= 0.85


@pytest.mark.long
@pytest.mark.parametrize(("width", "groups"), [(0, 20), (1, 20), (2, 20), (0, 100), (1, 100)])
def test_intervals_cover_with_groups(width, groups):
    coverage = grouped_study(60, width, groups)
    print(f"\n{width} {groups}: coverage {coverage.round(2)}", flush=True)
    assert coverage[:3].mean() >= 0.85 and coverage[-1] >= 0.85


def test_rounded_values_are_the_intervals_that_they_came_from():
    data = binned(0, 1, 0.1)[0].eval("y = lower + 0.5")
    fit = sc.Regression("y ~ x + g", data, sc.Quantile(0.1)).fit("map")
    found, expected = fit.summary(), table(FORMULA, data, 0.1)
    assert "rounded" in fit.diagnostics.notes[-1]
    assert (abs(found["mean"] - expected["mean"]) < 0.05 * expected.sd).all()
    np.testing.assert_allclose(found.sd, expected.sd, rtol=0.05)


@pytest.mark.parametrize(("outcome", "log"), [("y", False), ("limits(y, left=9)", False), ("y", True)])
def test_the_median_of_rounded_values_is_not_one_of_them(outcome, log):
    data = pd.DataFrame({"y": np.random.default_rng(0).normal(10.3, 2, 2000).round()})
    lower, upper = table(f"{outcome} ~ 1", data, 0.5, log).loc["Intercept", ["lower", "upper"]]
    lower, upper = np.exp([lower, upper]) if log else (lower, upper)
    assert lower < 10.3 < upper < lower + 1  # as exact values they give 10, with no error


def test_fine_rounding_and_a_heap_at_one_value_are_left_alone():
    y = np.random.default_rng(0).normal(size=2000)
    for values in (y.round(2), np.where(y > 0.5, y + 10, 0)):
        fit = sc.Regression("y ~ 1", pd.DataFrame({"y": values}), sc.Quantile(0.8)).fit("map")
        assert not fit.diagnostics.notes


def test_rounded_values_tile_the_line_up_to_their_limits():
    lower, upper = np.repeat([[-np.inf, 1, 2, 3, 4], [0, 1, 2, 3, np.inf]], 2, axis=1)
    everywhere = Censored(np.full(10, -np.inf), np.full(10, np.inf))
    observed = Observed("y", Censored(lower, upper), everywhere, np.ones(10), pd.RangeIndex(10))
    edges = [-np.inf, 0.5, 1.5, 2.5, 3.5, np.inf]
    np.testing.assert_allclose(unrounded(observed, False)[:, ::2], [edges[:-1], edges[1:]])


def test_quantiles_of_pieces_allow_for_their_lengths():
    levels, values = np.array([0.1, 0.5, 0.8]), np.arange(9.0) ** 2
    found = mixture_quantile(np.array([0.5, 0.5, 2]), np.array([1, 1, 2.0]), np.ones(3), levels)
    np.testing.assert_allclose(found, [0.15, 0.75, 1.8])
    points = mixture_quantile(values, np.zeros(9), np.ones(9), levels)
    np.testing.assert_allclose(points, weighted_quantile(values, np.ones(9), levels))
