"""Posteriors against independent answers: closed forms, and importance sampling in SciPy."""

import numpy as np
import pandas as pd
import pytest
import reference
from regression_data import TOBIT, every_kind, floored, predictors, tobit
from scipy import stats

import stancens as sc

QUIET = {"seed": 1, "progress": False}
ERRORS = {"normal": stats.norm, "weibull": stats.gumbel_l, "exponential": stats.gumbel_l}


def independent_posterior(model, data, terms, rough):
    """Weighted draws under the model's stated priors. `rough` only places a wide t proposal."""
    import formulaic

    x = formulaic.model_matrix(terms, data).to_numpy()
    error, k = ERRORS[model.family.name], x.shape[1]
    lower, upper = (np.log(data[end]) if model.family.positive else data[end] for end in ("lower", "upper"))
    free = rough.copy()
    free[:, k:] = np.log(rough[:, k:])
    proposal = stats.multivariate_t(free.mean(axis=0), 1.2 * np.cov(free.T), df=4, seed=1)
    points = proposal.rvs(60_000)
    beta, sigma = points[:, :k], np.exp(points[:, k:].sum(axis=1, keepdims=True))
    log_p = -proposal.logpdf(points)
    with np.errstate(over="ignore"):
        for row, low, high in zip(x, lower, upper, strict=True):
            z = ((high if np.isnan(low) else low) - beta @ row) / sigma[:, 0]
            tail = error.logcdf if np.isnan(low) else error.logsf
            log_p += error.logpdf(z) - np.log(sigma[:, 0]) if low == high else tail(z)
    priors = list(model.priors.values())
    for values, prior in zip([beta @ x.mean(axis=0), *beta.T[1:]], priors, strict=False):
        log_p += stats.norm.logpdf(values, prior.mu, prior.sigma)
    if isinstance(priors[-1], sc.priors.LogNormal):
        log_p += stats.norm.logpdf(points[:, k], priors[k].mu, priors[k].sigma)
    elif model.family.has_sigma:
        log_p += stats.t.logpdf(sigma[:, 0], priors[k].nu, scale=priors[k].sigma) + points[:, k]
    weights = np.exp(log_p - log_p.max())
    return np.hstack([beta, sigma])[:, : rough.shape[1]], weights / weights.sum()


def assert_same_posterior(fit, values, weights):
    """Within four Monte Carlo errors."""
    summary, draws = fit.summary(), fit.draws()
    for name, column in zip(summary.index, values.T, strict=True):
        mean, ess = weights @ column, summary.loc[name, ["ess_bulk", "ess_tail"]].min()
        variance = weights @ (column - mean) ** 2
        kurtosis = weights @ (column - mean) ** 4 / variance**2
        assert abs(draws[name].mean() - mean) < 4 * np.sqrt(variance / ess), name
        assert abs(draws[name].var() / variance - 1) < 4 * np.sqrt((kurtosis - 1) / ess), name
        for p in (0.05, 0.95):
            assert abs(weights @ (column < draws[name].quantile(p)) - p) < 4 * np.sqrt(p * (1 - p) / ess), (
                name
            )


@pytest.mark.filterwarnings("ignore:.*NUTS was run instead")
@pytest.mark.parametrize("method", ["nuts", "laplace", "pathfinder"])
@pytest.mark.parametrize("name", ["tobin_normal", "ovarian_exponential", "rossi_weibull", "simulated"])
def test_small_skewed_posteriors(name, method):
    if name == "simulated":
        data, terms, family = tobit(40), "x + arm", "normal"
        data = data.assign(lower=data["y"].where(data["code"] == 0), upper=data["y"])
    else:
        case = next(case for case in reference.answers("cases.json") if case["name"] == name)
        data, terms, family = reference.table(case["file"]), case["rhs"], case["family"]
    model = sc.Regression(f"interval(lower, upper) ~ {terms}", data, family)
    fit = model.fit(method, **QUIET)
    assert fit.diagnostics.ok
    assert_same_posterior(fit, *independent_posterior(model, data, terms, fit.draws().to_numpy()[:, 2:]))


def test_with_nothing_censored_it_is_ordinary_regression():
    data = tobit(25).assign(y=lambda d: 2 + d["x"] + np.random.default_rng(2).normal(size=25))
    line = stats.linregress(data["x"], data["y"])
    slope = sc.Regression("y ~ x", data, priors="flat").fit(**QUIET).draws()["x"]
    assert stats.kstest(slope[::2], stats.t(23, line.slope, line.stderr).cdf).pvalue > 0.001


def test_an_outcome_far_from_zero():
    data = pd.DataFrame({"y": np.random.default_rng(1).normal(100, 15, 500)})
    summary = sc.Regression("limits(y, right=106) ~ 1", data).fit(**QUIET).summary()
    assert (np.abs(summary["mean"] - [100, 15]) < 3 * summary["sd"]).all()


def test_draws_near_a_million_keep_their_fractions():
    data = pd.DataFrame({"y": np.random.default_rng(1).normal(1e6, 10, 100)})
    draws = sc.Regression("y ~ 1", data).fit(**QUIET).draws()["Intercept"]
    assert np.diff(np.unique(draws)).min() < 1e-4
    assert draws.std() == pytest.approx(data["y"].sem(), rel=0.08)


def test_only_intervals():
    rng = np.random.default_rng(1)
    data = predictors(400, rng)
    visit = np.floor(np.exp(1 + 0.5 * data["x"]) * rng.weibull(2, 400))
    data = data.assign(lower=np.minimum(visit, 4), upper=np.where(visit < 4, visit + 1, np.inf))
    fit = sc.Regression("interval(lower, upper) ~ x", data, "weibull").fit(**QUIET)
    assert fit.diagnostics.ok
    assert (np.abs(fit.summary()["mean"] - [1, 0.5, 0.5]) < 3 * fit.summary()["sd"]).all()


def test_default_priors_leave_nearly_collinear_terms_to_the_data():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"year": rng.uniform(1990, 2020, 300)})
    data = floored(data, 0.02 * (data["year"] - 2005) ** 2 + rng.normal(size=300))
    formula = TOBIT + "year + I(year**2)"
    best = sc.Regression(formula, data, priors="flat").fit("map").summary()
    mean = sc.Regression(formula, data).fit(**QUIET).summary()["mean"]
    assert (np.abs(mean - best["mean"]) < 0.4 * best["sd"]).all()


def test_default_priors_follow_the_outcome_without_an_intercept():
    data = tobit().assign(y=lambda d: d["y"] + 1e4)
    cells = sc.Regression(TOBIT + "0 + arm", data).fit("laplace", seed=1).summary()
    usual = sc.Regression(TOBIT + "arm", data).fit("laplace", seed=1).summary()
    assert cells["mean"].iloc[0] == pytest.approx(usual["mean"].iloc[0], abs=0.1 * usual["sd"].iloc[0])


def test_a_nearly_perfect_fit():
    rng = np.random.default_rng(1)
    data = predictors(200, rng)
    fit = sc.Regression(TOBIT + "x", floored(data, 3 * data["x"] + 1e-5 * rng.normal(size=200))).fit(**QUIET)
    assert fit.diagnostics.ok
    assert fit.summary().loc["sigma", "mean"] == pytest.approx(1e-5, rel=0.2)


def test_a_second_mode_is_not_hidden():
    # A tight prior far from the data: either the prior is wrong, or sigma is large.
    data = pd.DataFrame({"y": stats.norm.ppf(np.linspace(0.02, 0.98, 30))})
    model = sc.Regression("y ~ 1", data, priors={"Intercept": sc.priors.Normal(60, 4), "sigma": "flat"})
    with pytest.warns(sc.ConvergenceWarning):
        fit = model.fit(**QUIET)
    assert "more than one mode" in str(fit.diagnostics)
    assert not fit.diagnostics.ok


def test_a_poor_approximation_gives_way_to_nuts():
    data = pd.DataFrame({"y": [0.3, 1.1, 0, 0, 0, 0, 0], "x": [1, 2, 3, 4, 5, 6, 0]})
    with pytest.warns(sc.ConvergenceWarning, match="NUTS was run instead"):
        fit = sc.Regression("limits(y, left=0) ~ x", data).fit("laplace", **QUIET)
    assert fit.diagnostics.method == "nuts"
    assert "failed its check" in fit.diagnostics.notes[0]
    assert fit.summary()["r_hat"].notna().all()


@pytest.mark.filterwarnings("ignore::stancens.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(6))
def test_laplace_on_a_curved_posterior_has_the_tails_of_nuts_or_gives_way(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"time": rng.weibull(1.4, 30)})
    model = sc.Regression("time ~ 1", data, "gengamma")
    fit = model.fit("laplace", **QUIET)
    if fit.diagnostics.method == "laplace":
        exact, summary = model.fit(draws=10_000, adapt_delta=0.95, **QUIET).draws(), fit.summary()
        for name, row in summary.iterrows():
            assert (exact[name] < row["lower"]).mean() < 0.04
            assert (exact[name] > row["upper"]).mean() < 0.04
    else:
        assert "failed its check" in fit.diagnostics.notes[0]


@pytest.mark.parametrize("method", ["laplace", "pathfinder"])
def test_an_approximation_reports_its_importance_ess(method):
    fit = sc.Regression(TOBIT + "x + z", tobit(1000)).fit(method, **QUIET)
    summary = fit.summary()
    assert fit.diagnostics.method == method
    assert fit.diagnostics.pareto_k < 0.7
    assert (summary["ess_bulk"] == fit.diagnostics.importance_ess).all()
    assert summary["r_hat"].isna().all()
    assert len(fit.draws()) == 4000


def test_maximum_likelihood_that_does_not_exist_is_not_passed_off():
    data = tobit().assign(code=lambda d: np.where(d["arm"] == "drug", -1, d["code"]))
    with pytest.warns(sc.DataWarning, match=r"Only the prior holds 'arm\[T.drug\]'"):
        model = sc.Regression(TOBIT + "x + arm", data, priors="flat")
    with pytest.warns(sc.ConvergenceWarning, match="not reliable"):
        assert model.fit("map").summary()["sd"].isna().all()


def test_cure_fractions_are_recovered():
    rng = np.random.default_rng(1)
    data = predictors(800, rng)
    cured = rng.random(800) < np.where(data["arm"] == "drug", 0.5, 0.2)
    time = np.where(cured, np.inf, np.exp(0.4 * data["x"]) * rng.weibull(2, 800))
    end = rng.uniform(2, 8, 800)
    data = data.assign(time=np.minimum(time, end), event=time <= end)
    fit = sc.Regression("survival(time, event) ~ x", data, "weibull", cure="arm").fit(**QUIET)
    truth = [0, 0.4, 0.5, np.log(0.25), np.log(4)]
    assert fit.diagnostics.ok
    assert (np.abs(fit.summary()["mean"] - truth) < 3 * fit.summary()["sd"]).all()
    share = sc.Regression("survival(time, event) ~ x", data, "weibull", cure="1").fit("laplace", seed=1)
    assert share.summary().loc["cure", "mean"] == pytest.approx(cured.mean(), abs=0.02)


def test_prior_draws_follow_the_priors():
    priors = {
        "Intercept": sc.priors.Normal(3, 2),
        "x": sc.priors.Cauchy(0, 1),
        "sigma": sc.priors.Normal(1, 2),
    }
    draws = sc.Regression(TOBIT + "x", tobit(), priors=priors).sample_prior(seed=1).draws()
    expected = [stats.norm(3, 2), stats.cauchy(), stats.truncnorm(-0.5, np.inf, 1, 2)]
    for name, distribution in zip(priors, expected, strict=True):
        assert stats.kstest(draws[name], distribution.cdf).pvalue > 0.001
    with pytest.raises(sc.ModelError, match="flat"):
        sc.Regression(TOBIT + "x", tobit(), priors="flat").sample_prior()


def test_simulate_gives_rows_that_the_same_formula_reads():
    truth = {"Intercept": 1, "x": -0.5, "sigma": 2}
    model = sc.Regression(TOBIT + "x", tobit(2000))
    rows = model.simulate(truth, censoring={"left": 0}, seed=1)
    assert stats.kstest((rows["truth"] - 1 + 0.5 * rows["x"]) / 2, "norm").pvalue > 0.001
    assert (rows["y"] == rows["truth"].clip(lower=0)).all()
    assert (rows["code"] == -(rows["truth"] <= 0).astype(int)).all()
    with pytest.raises(sc.ModelError, match="censoring"):
        model.simulate(truth)
    with pytest.raises(sc.ModelError, match="have none: sigma"):
        model.simulate({"Intercept": 1, "x": 0}, censoring={"left": 0})


def test_simulate_stays_inside_the_truncation_window():
    data = every_kind()
    model = sc.Regression("interval(lower, upper) ~ 1", data, "weibull", truncation=("entry", "exit"))
    rows = model.simulate({"Intercept": 3, "sigma": 1}, censoring={}, seed=1)
    assert ((rows["truth"] > data["entry"]) & (rows["truth"] <= data["exit"])).all()
