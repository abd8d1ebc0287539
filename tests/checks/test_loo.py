import numpy as np
import pandas as pd
import pytest
from censored_samples import censored_sample
from scipy import special, stats

import stancens as sc


def fit_of(data, formula="limits(y, left=0) ~ x", method="laplace", draws=500, **options):
    draws = None if method == "map" else draws
    return sc.Regression(formula, data, **options).fit(method, seed=1, draws=draws, progress=False)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    y = np.maximum(0.5 + x + rng.normal(size=60), 0)
    y[4] = np.nan
    return pd.DataFrame({"x": x, "y": y}, index=[f"s{i}" for i in range(60)])


@pytest.fixture(scope="module")
def fit(data):
    return fit_of(data)


def test_log_lik_matches_scipy_in_the_users_order(data, fit):
    draws, y = fit.draws(), data.y.to_numpy()
    mu = draws[["Intercept"]].to_numpy() + draws[["x"]].to_numpy() * data.x.to_numpy()
    normal = stats.norm(mu, draws[["sigma"]].to_numpy())
    expected = np.where(np.isnan(y), 0, np.where(y == 0, normal.logcdf(0), normal.logpdf(y)))
    log_lik = fit.log_lik()
    assert log_lik.dims == ("chain", "draw", "row")
    assert list(log_lik.row.values) == list(data.index)
    np.testing.assert_allclose(log_lik.values.reshape(expected.shape), expected, rtol=1e-9)
    np.testing.assert_allclose(fit.log_lik(draws=40), log_lik[:, ::50], rtol=1e-12)


def test_stans_log_lik_is_the_same(fit):
    np.testing.assert_allclose(fit.log_lik("stan", draws=20), fit.log_lik(draws=20), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("options", [{"source": "r"}, {"draws": 0}, {"draws": 2.5}])
def test_log_lik_refuses_bad_options(fit, options):
    with pytest.raises(sc.ModelError, match=next(iter(options))):
        fit.log_lik(**options)


def exact_loo(x, y):
    """Under flat priors on the coefficients and on log sigma, a left-out row's prediction is Student's t."""
    design, scores = np.column_stack([np.ones(len(x)), x]), []
    for row in range(len(x)):
        rest, values = np.delete(design, row, 0), np.delete(y, row)
        beta, (squares,), *_ = np.linalg.lstsq(rest, values)
        df = len(values) - 2
        variance = squares / df * (1 + design[row] @ np.linalg.solve(rest.T @ rest, design[row]))
        scores.append(stats.t.logpdf(y[row], df, design[row] @ beta, np.sqrt(variance)))
    return np.array(scores)


def test_psis_agrees_with_brute_force_under_censoring():
    data, options = censored_sample("mixed", 80, seed=3)
    fit = fit_of(data, family="weibull", draws=1000, **options)
    loo, brute = fit.loo(), fit.kfold(len(data))
    assert np.abs(loo.elpd_i - brute.elpd_i).max() < 0.1
    assert loo.elpd == pytest.approx(brute.elpd, abs=0.3)


def test_an_influential_row_is_named_and_refitted_exactly():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(100, 2)), columns=["x", "y"], index=[f"s{i}" for i in range(100)])
    data.loc["s7"] = 60, -3
    fit, exact = fit_of(data, "y ~ x", priors="flat", draws=2000), exact_loo(data.x, data.y.to_numpy())
    with pytest.warns(sc.ConvergenceWarning, match=r"row 's7'.*refit=True"):
        rough = fit.loo()
    refitted = fit.loo(refit=True)
    assert rough.warning
    assert not refitted.warning
    assert "Refitted exactly without row 's7'" in str(refitted)
    assert abs(refitted.elpd_i[7] - exact[7]) < 0.25 < abs(rough.elpd_i[7] - exact[7])
    np.testing.assert_allclose(np.delete(refitted.elpd_i.values, 7), np.delete(exact, 7), atol=0.05)
    assert refitted.elpd == pytest.approx(float(refitted.elpd_i.sum()))


def test_missing_rows_are_left_out(data, fit):
    loo = fit.loo()
    assert list(loo.elpd_i.row.values) == list(data.dropna().index)
    assert loo.n_data_points == 59


def test_weighted_and_expanded_data_score_alike(data):
    weighted = data.assign(n=np.arange(len(data)) % 4)
    first = fit_of(weighted, weights="n")
    # The same draws under both models, so that no Monte Carlo error hides a difference.
    model = sc.Regression("limits(y, left=0) ~ x", weighted.loc[weighted.index.repeat(weighted.n)])
    one, other = first.loo(), sc.Fit(model, first._posterior, first.options).loo()
    assert (one.elpd, one.se, one.p) == pytest.approx((other.elpd, other.se, other.p), rel=1e-9)
    assert one.n_data_points == other.n_data_points
    assert model.fit("laplace", seed=2).loo().elpd == pytest.approx(one.elpd, abs=0.3)


def test_a_mode_or_a_prior_refuses_with_the_reason(data, fit):
    with pytest.raises(sc.ModelError, match="single point"):
        fit_of(data, method="map").loo()
    with pytest.raises(sc.ModelError, match="from the prior"):
        fit.model.sample_prior(10).kfold()
    with pytest.raises(sc.ModelError, match="at least 25 draws"):
        fit_of(data, draws=2).loo()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_non_finite_log_lik_names_its_row(data, fit, monkeypatch, value):
    family = type(fit.model.family)
    original, target = family.log_lik, data.y.idxmax()

    def faulty(self, lower, upper, *args, **params):
        return np.where(upper == data.y[target], value, original(self, lower, upper, *args, **params))

    monkeypatch.setattr(family, "log_lik", faulty)
    with pytest.raises(sc.DataError, match=f"row '{target}'"):
        fit.loo()
    with pytest.warns(sc.StancensWarning, match=f"row '{target}'"):
        assert not hasattr(fit.to_arviz(), "log_likelihood")


def test_log_score_on_new_rows(data, fit):
    new = pd.DataFrame({"x": [0.0, 1.0, 2.0], "y": [0.0, np.nan, 3.0]}, index=[7, 8, 9])
    draws = fit.draws()
    low = stats.norm.logcdf(0, draws.Intercept, draws.sigma)
    high = stats.norm.logpdf(3, draws.Intercept + 2 * draws.x, draws.sigma)
    expected = special.logsumexp([low, high], axis=1) - np.log(len(draws))
    score = fit.log_score(new)
    assert score.elpd_i.to_series().to_dict() == pytest.approx({7: expected[0], 9: expected[1]})
    assert score.elpd == pytest.approx(expected.sum())
    with pytest.raises(sc.DataError, match="no column 'y'"):
        fit.log_score(new[["x"]])
    with pytest.raises(sc.DataError, match="nothing to score"):
        fit.log_score(new.loc[[8]])


def test_what_cannot_fit_in_memory_is_refused_with_the_remedy(fit, monkeypatch):
    memory = pytest.importorskip("psutil").virtual_memory()
    monkeypatch.setattr("psutil.virtual_memory", lambda: memory._replace(available=10**8))
    large = sc.Regression(fit.model.formula, pd.concat([fit.model.data] * 200))
    large = sc.Fit(large, fit._posterior, fit.options)
    for method in (large.log_lik, large.to_arviz):
        with pytest.raises(sc.DataError, match=r"GB.*draws=100"):
            method()
    assert large.log_lik(draws=8).shape == (4, 2, 12_000)
