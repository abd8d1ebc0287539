"""Under sampling weights, standard errors are the spread of the estimate over samples."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import stancens as sc

FORMULA = "limits(y, left=0.5) ~ x"
SAMPLING = {"weights": "w", "weight_kind": "sampling"}


def survey(seed, rows=500):
    """In the population, the mean and the median are 1 + x. Its noisy fifth is half of the sample."""
    rng = np.random.default_rng(seed)
    x, noisy = rng.uniform(0, 2, rows), rng.random(rows) < 0.5
    y = 1 + x + rng.normal(0, np.where(noisy, 1.5, 0.5))
    return pd.DataFrame({"x": x, "y": y, "w": np.where(noisy, 500, 2000) * rng.lognormal(0, 0.6, rows)})


def quantile(data):
    return sc.Regression(FORMULA, data, sc.Quantile(0.5), **SAMPLING).fit("map").summary()[["mean", "sd"]]


def least_squares(data, replicates=30):
    fit = sc.buckley_james(FORMULA, data, log=False, replicates=replicates, **SAMPLING)
    return fit.summary()[["mean", "sd"]]


@pytest.mark.parametrize("estimate", [quantile, least_squares])
def test_errors_match_the_spread_over_samples(estimate):
    means, sds = np.array([estimate(survey(seed)) for seed in range(100)]).T
    np.testing.assert_allclose(sds.mean(axis=1), means.std(axis=1), rtol=0.2)
    assert 0.85 < np.mean(np.abs(means[1] - 1) < 1.645 * sds[1]) < 0.97


@pytest.mark.parametrize("estimate", [quantile, least_squares])
def test_the_weights_scale_does_not_matter(estimate):
    data = survey(0)
    np.testing.assert_allclose(estimate(data.assign(w=data.w / 1e6)), estimate(data), rtol=1e-4)


def test_the_bootstrap_of_least_squares_is_the_sandwich():
    data = survey(0, 2000)
    found = sc.buckley_james("y ~ x", data, log=False, replicates=1000, **SAMPLING).summary()
    design, weights = np.c_[np.ones(2000), data.x], data.w.to_numpy()
    projection = np.linalg.solve(design.T * weights @ design, design.T * weights)
    residuals = data.y.to_numpy() - design @ (projection @ data.y)
    np.testing.assert_allclose(found.sd, np.linalg.norm(projection * residuals, axis=1), rtol=0.07)


def test_a_weight_that_a_whole_group_shares_does_not_change_its_error():
    y = special.ndtri(np.r_[np.arange(0.5, 3600) / 3600, np.arange(0.5, 400) / 400])
    data = pd.DataFrame({"y": y, "g": np.arange(4000) >= 3600}).eval("w = 1 + 19 * g")
    fit = sc.Regression("y ~ 0 + C(g)", data, sc.Quantile(0.5), **SAMPLING).fit("map")
    np.testing.assert_allclose(fit.summary().sd, np.sqrt(np.pi / 2 / np.array([3600, 400])), rtol=0.1)


def test_fractional_weights_must_say_what_they_are():
    with pytest.raises(sc.DataError, match="weight_kind="):
        sc.buckley_james(FORMULA, survey(0), log=False, weights="w")
