"""A short calibration, and errors planted to show that it can fail."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from regression_data import every_kind, tobit
from scipy import stats

import stancens as sc
from stancens.checks.ranks import RankTest

QUIET = {"seed": 1, "progress": False}
PRIORS = {"Intercept": sc.priors.Normal(0, 1), "sigma": sc.priors.LogNormal(0, 0.3)}


def truncated_rows(parameters, rng):
    mu, sigma = parameters["Intercept"], parameters["sigma"]
    return pd.DataFrame({"y": stats.truncnorm.rvs(-mu / sigma, np.inf, mu, sigma, 30, random_state=rng)})


def test_default_nuts_is_calibrated_under_default_priors():
    model = sc.Regression("limits(y, left=0.5, right=3) ~ x", tobit(40))
    result = sc.calibrate(model, 60, **QUIET)
    assert result.ok
    assert list(result.ranks) == ["Intercept", "x", "sigma", "log-likelihood"]
    assert sum(result.routes.values()) == pytest.approx(1)
    assert len(result.plot().axes) == 4
    plt.close("all")


@pytest.mark.parametrize("truncation", [(0, None), None])
def test_a_dropped_truncation_term_is_caught(truncation):
    model = sc.Regression(
        "y ~ 1", pd.DataFrame({"y": np.arange(1.0, 31)}), truncation=truncation, priors=PRIORS
    )
    result = sc.calibrate(model, 100, simulate=truncated_rows, method="laplace", **QUIET)
    assert result.ok == (truncation is not None)
    assert ("FAILED" in repr(result)) == (truncation is None)


def test_weighted_rows_are_simulated_one_by_one():
    model = sc.Regression(
        "interval(lower, upper) ~ 1", every_kind(20), "weibull", weights="count", priors=PRIORS
    )
    assert sc.calibrate(model, 100, censoring={"right": 3}, method="laplace", **QUIET).ok


@pytest.mark.parametrize("seed", range(4))
def test_replicates_that_cannot_be_fitted_are_counted(seed):
    def sometimes_infinite(parameters, rng):
        return pd.DataFrame({"y": rng.normal(parameters["Intercept"], parameters["sigma"], 30)}).map(
            lambda y: np.inf if parameters["Intercept"] > 0 else y
        )

    model = sc.Regression("y ~ 1", tobit(30), priors=PRIORS)
    result = sc.calibrate(model, 30, simulate=sometimes_infinite, method="laplace", seed=seed)
    assert result.failures
    assert len(result.failures) + len(result.ranks) == 30
    assert not result.ok


def test_censoring_is_refused_where_it_would_not_be_used():
    with pytest.raises(sc.ModelError, match="Leave out censoring="):
        sc.calibrate(sc.Regression("y ~ 1", tobit(30)), simulate=truncated_rows, censoring={"left": 0})


def test_the_rank_test_has_its_stated_size():
    test, rng = RankTest(80, 100), np.random.default_rng(1)
    samples = rng.integers(100, size=(2000, 80))
    rejected = np.array([test.p_value(ranks) <= 0.05 for ranks in samples])
    assert rejected.mean() == pytest.approx(0.05, abs=0.015)
    low, high = test.band(0.05)
    outside = np.array(
        [((test.totals(ranks) < low) | (test.totals(ranks) > high)).any() for ranks in samples]
    )
    assert (outside == rejected).mean() > 0.995


def test_a_fault_in_one_replicate_does_not_end_the_study():
    def fragile(parameters, rng):
        if parameters["Intercept"] > 1.2:
            raise FloatingPointError("too far out")
        return pd.DataFrame({"y": rng.normal(parameters["Intercept"], parameters["sigma"], 30)})

    model = sc.Regression("y ~ 1", tobit(30), priors=PRIORS)
    result = sc.calibrate(model, 30, simulate=fragile, method="laplace", **QUIET)
    assert set(result.failures.values()) == {"FloatingPointError('too far out')"}


def test_no_prior_follows_a_replicates_outcome():
    """A replicate's model is rebuilt as a saved one is, so only its outcome may reach Stan anew."""
    formula, data = "y ~ s(z) + horseshoe(x + x:z + arm) + (1 + x | g)", tobit().assign(g=np.arange(200) % 7)
    model = sc.Regression(formula, data)
    rebuilt = sc.Regression.from_dict(model.to_dict(), data.assign(y=50 + 1000 * data["y"]))
    assert rebuilt.priors == model.priors
    ours, theirs = (one.sample_prior(seed=1).draws() for one in (model, rebuilt))
    pd.testing.assert_frame_equal(ours, theirs)
    assert rebuilt.stan_data["mu_horseshoe2_slab"] == model.priors["slab(horseshoe)"].sigma
