"""Maximum-likelihood estimates against SciPy's and statsmodels', on models that they can also fit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import stancens as sc


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"x": rng.normal(size=500), "arm": rng.choice(["a", "b"], 500)})
    table["time"] = np.exp(0.5 * table["x"] - 0.4 * (table["arm"] == "b")) * rng.weibull(1.4, 500)
    return table.assign(visit=rng.lognormal(-0.3, 0.8, 500))


def maximum_likelihood(formula, data, family):
    return sc.Regression(formula, data, family, priors="flat").fit("map").summary()


@pytest.mark.parametrize(
    ("family", "theirs", "as_ours"),
    [
        ("normal", stats.norm, lambda location, scale: [location, scale]),
        ("logistic", stats.logistic, lambda location, scale: [location, scale]),
        ("lognormal", stats.lognorm, lambda sd, _, median: [np.log(median), sd]),
        ("weibull", stats.weibull_min, lambda shape, _, scale: [np.log(scale), 1 / shape]),
        ("loglogistic", stats.fisk, lambda shape, _, scale: [np.log(scale), 1 / shape]),
        ("gamma", stats.gamma, lambda shape, _, scale: [np.log(scale), shape]),
    ],
)
def test_every_kind_of_censoring_against_scipy(data, family, theirs, as_ours):
    y, rounded = data["time"].to_numpy(), data.index % 3 == 0
    lower = np.select([y < 0.2, y > 2, rounded], [-np.inf, 2, np.floor(5 * y) / 5], y)
    upper = np.select([y < 0.2, y > 2, rounded], [0.2, np.inf, np.ceil(5 * y) / 5], y)
    fixed = {"floc": 0} if sc.family(family).positive else {}
    expected = as_ours(*theirs.fit(stats.CensoredData.interval_censored(lower, upper), **fixed))
    found = maximum_likelihood("interval(lower, upper) ~ 1", {"lower": lower, "upper": upper}, family)
    np.testing.assert_allclose(found["mean"], expected, atol=1e-3)


def test_exponential_survival_is_a_poisson_regression(data):
    data = data.assign(end=np.minimum(data["time"], data["visit"]), died=1 * (data["time"] <= data["visit"]))
    theirs = smf.glm("died ~ x + arm", data, family=sm.families.Poisson(), exposure=data["end"]).fit()
    ours = maximum_likelihood("survival(end, died) ~ x + arm", data, "exponential").loc[theirs.params.index]
    np.testing.assert_allclose(ours["mean"], -theirs.params, atol=1e-4)
    np.testing.assert_allclose(ours["sd"], theirs.bse, rtol=1e-3)


@pytest.mark.parametrize(
    ("family", "link"), [("lognormal", "Probit"), ("loglogistic", "Logit"), ("weibull", "CLogLog")]
)
def test_current_status_data_are_a_binary_regression(data, family, link):
    data = data.assign(failed=1 * (data["time"] <= data["visit"]), log_visit=np.log(data["visit"]))
    binomial = sm.families.Binomial(getattr(sm.families.links, link)())
    theirs = smf.glm("failed ~ x + arm + log_visit", data, family=binomial).fit().params
    ours = maximum_likelihood("censored(visit, code) ~ x + arm", data.eval("code = 1 - 2 * failed"), family)
    expected = pd.concat([-theirs.drop("log_visit"), pd.Series({"sigma": 1})]) / theirs["log_visit"]
    np.testing.assert_allclose(ours["mean"], expected[ours.index], atol=1e-3)


def test_group_effects_against_a_mixed_model(data):
    site = np.arange(500) % 50
    data = data.assign(site=site, y=np.log(data["time"]) + np.random.default_rng(2).normal(size=50)[site])
    theirs = smf.mixedlm("y ~ x + arm", data, groups="site").fit()
    ours = sc.Regression("y ~ x + arm + (1 | site)", data).fit(seed=1, progress=False).summary()
    spreads = {"sigma": theirs.scale**0.5, "sd(Intercept | site)": theirs.cov_re.iloc[0, 0] ** 0.5}
    expected = pd.concat([theirs.fe_params, pd.Series(spreads)])
    ours = ours.loc[expected.index]
    assert (np.abs(ours["mean"] - expected) < 0.3 * ours["sd"]).all()
    np.testing.assert_allclose(ours["sd"][:3], theirs.bse_fe, rtol=0.1)
