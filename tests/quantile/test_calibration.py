"""Bias and coverage over simulated data sets. `pytest -m long -s` prints the table in the manual."""

import numpy as np
import pandas as pd
import pytest

import stancens as sc

pytestmark = pytest.mark.filterwarnings("ignore::stancens.errors.ConvergenceWarning")


def simulate(censoring, rng, rows):
    """The errors are exponential, and their scale triples across x."""
    x, g = rng.uniform(0, 2, rows), rng.integers(0, 2, rows)
    y = 1 + 2 * x - 0.5 * g + (0.5 + 0.5 * x) * (rng.exponential(size=rows) - 0.7)
    left = 1.7 if censoring == "fixed" else -np.inf
    right = 1.5 * x + rng.exponential(3.5, rows) if censoring == "random" else np.inf
    code = 1 * (y > right) - (y < left)
    return pd.DataFrame({"x": x, "g": g, "y": y.clip(left, right), "code": code})


def study(censoring, tau, replicates, method):
    """For each coefficient, the bias over the sd, and the share of 90% intervals that hold the truth."""
    truth = np.array([1, 2, -0.5]) + (-np.log1p(-tau) - 0.7) * np.array([0.5, 0.5, 0])
    tables = []
    for seed in range(replicates):
        data = simulate(censoring, np.random.default_rng([seed, round(100 * tau)]), 1000)
        model = sc.Regression("censored(y, code) ~ x + g", data, family=sc.Quantile(tau))
        options = {} if method == "map" else {"seed": seed, "draws": 250}
        tables.append(model.fit(method, cores=1, progress=False, **options).summary(0.9))
    mean, lower, upper = (np.array([table[key] for table in tables]) for key in ("mean", "lower", "upper"))
    return (mean.mean(axis=0) - truth) / mean.std(axis=0), ((lower < truth) & (truth < upper)).mean(axis=0)


@pytest.mark.parametrize(("censoring", "tau"), [("fixed", 0.1), ("random", 0.9)])
def test_a_short_study_shows_no_gross_fault(censoring, tau):
    bias, coverage = study(censoring, tau, 60, "map")
    assert np.abs(bias).max() < 0.25 + 2.5 / np.sqrt(60)
    assert 0.8 < coverage.mean() < 0.98


@pytest.mark.long
@pytest.mark.parametrize("tau", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("censoring", ["fixed", "random"])
def test_estimates_are_unbiased_and_intervals_cover(censoring, tau):
    bias, coverage = study(censoring, tau, 500, "laplace")
    print(f"\n{censoring} {tau}: bias / sd {bias.round(2)}, coverage {coverage}", flush=True)
    assert np.abs(bias).max() < 0.25
    assert 0.85 <= coverage.min() <= coverage.max() <= 0.95
