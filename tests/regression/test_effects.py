"""Group effects, splines and the horseshoe: against simulated truth, quadrature, and Stan's own rows."""

import numpy as np
import pandas as pd
import pytest
from regression_data import TOBIT, every_kind, floored, predictors
from scipy import special, stats

import stancens as sc
from stancens.engine.options import FitOptions
from stancens.engine.runner import open_runner
from stancens.random_effects import draw_correlation_root
from stancens.submodels.from_pilot import PilotFitter

QUIET = {"seed": 1, "progress": False}
EVERY_TERM = "s(z) + horseshoe(x + arm + x:z) + (1 | batch) + (1 + x | site)"


def grouped(groups, rows, seed=1, sds=(0.7, 0.0), correlation=0.0):
    rng = np.random.default_rng(seed)
    data = predictors(groups * rows, rng).assign(g=np.repeat(np.arange(groups), rows))
    effects = rng.multivariate_normal(
        [0, 0], np.outer(sds, sds) * [[1, correlation], [correlation, 1]], groups
    )
    intercept, slope = ([1, 0.5] + effects[data["g"]]).T
    return floored(data, intercept + slope * data["x"] + rng.normal(size=len(data)))


def assert_recovers(fit, truth):
    assert fit.diagnostics.ok
    assert fit.diagnostics.divergences == 0
    summary = fit.summary().loc[list(truth)]
    assert (np.abs(summary["mean"] - pd.Series(truth)) < 3 * summary["sd"]).all()


@pytest.fixture(scope="module")
def intercepts():
    data = grouped(12, 4)
    return data, sc.Regression(TOBIT + "1 + (1 | g)", data).fit(draws=2500, **QUIET)


@pytest.mark.parametrize(
    ("groups", "rows", "sd"), [(100, 2, 0.7), (40, 2, 3.0), (3, 200, 0.7), (10, 200, 0.0)]
)
def test_random_intercepts_in_small_and_large_groups(groups, rows, sd):
    fit = sc.Regression(TOBIT + "x + (1 | g)", grouped(groups, rows, sds=(sd, 0))).fit(**QUIET)
    assert_recovers(fit, {"Intercept": 1, "x": 0.5, "sigma": 1, "sd(Intercept | g)": sd})


def test_random_intercepts_match_the_marginal_likelihood_by_quadrature(intercepts):
    data, fit = intercepts
    names, priors = ["Intercept", "sd(Intercept | g)", "sigma"], list(fit.model.priors.values())
    means, sigmas, sds = np.linspace(-4, 6, 101), np.linspace(0.4, 2.5, 60), np.arange(0.05, 7, 0.1)
    grid = mean, sd, sigma = np.meshgrid(means, sds, sigmas, indexing="ij")
    log_p = stats.norm.logpdf(mean, priors[0].mu, priors[0].sigma) + stats.norm.logpdf(sd / priors[2].sigma)
    log_p += stats.t.logpdf(sigma / priors[1].sigma, 3)
    level = np.arange(-40, 40, 0.04)  # a group's own mean, which is integrated out
    density = stats.norm.pdf(level, means[:, None, None], sds[:, None])
    for _, rows in data.groupby("g"):
        z = (rows["y"].to_numpy()[:, None, None] - level[:, None]) / sigmas
        exact = (rows["code"] == 0).to_numpy()[:, None, None]
        log_p += np.log(
            density @ np.where(exact, stats.norm.pdf(z) / sigmas, stats.norm.cdf(z)).prod(axis=0) + 1e-300
        )
    log_p = log_p.ravel()
    mass, summary = special.softmax(log_p), fit.summary()
    for name, axis in zip(names, grid, strict=True):
        centre = mass @ axis.ravel()
        spread = np.sqrt(mass @ (axis.ravel() - centre) ** 2)
        assert abs(summary.loc[name, "mean"] - centre) < 4 * spread / np.sqrt(summary.loc[name, "ess_bulk"])
        assert summary.loc[name, "sd"] == pytest.approx(spread, rel=0.05)


def test_predictions_for_known_groups_new_groups_and_the_population(intercepts):
    _, fit = intercepts
    draws = fit.draws()

    def means(labels, **options):
        return (
            fit.predict(pd.DataFrame({"g": labels}), **options)
            .mean(draws=True)
            .values.reshape(len(draws), -1)
        )

    np.testing.assert_allclose(means(["3"])[:, 0], draws["Intercept"] + draws["(Intercept | g)[3]"])
    np.testing.assert_allclose(means([3], groups="population")[:, 0], draws["Intercept"])
    new = means(["a", "b", "a"], groups="new") - draws[["Intercept"]].to_numpy()
    assert (new[:, 0] == new[:, 2]).all()
    assert stats.kstest((new[:, :2] / draws[["sd(Intercept | g)"]].to_numpy()).ravel(), "norm").pvalue > 0.001
    with pytest.raises(sc.DataError, match=r"'a'.*groups='new'"):
        means(["a"])


@pytest.mark.parametrize("method", ["map", "laplace"])
def test_a_joint_mode_is_refused(intercepts, method):
    with pytest.raises(sc.ModelError, match=r"says nothing of the sd.*'sd\(Intercept \| g\)'"):
        intercepts[1].model.fit(method)


@pytest.mark.parametrize(("groups", "rows"), [(60, 15), (60, 2)])
def test_correlated_slopes(groups, rows):
    fit = sc.Regression(
        TOBIT + "x + (1 + x | g)", grouped(groups, rows, sds=(0.8, 0.5), correlation=-0.6)
    ).fit(**QUIET)
    assert_recovers(
        fit, {"x": 0.5, "sd(Intercept | g)": 0.8, "sd(x | g)": 0.5, "cor(Intercept, x | g)": -0.6}
    )


@pytest.mark.long  # a program of its own
@pytest.mark.parametrize(("terms", "inner"), [("(1 | g) + (1 | h)", "g"), ("(1 | h/g)", "h:g")])
def test_crossed_and_nested_groups(terms, inner):
    rng = np.random.default_rng(2)
    data = pd.DataFrame(
        {"g": rng.integers(6 if "/" in terms else 40, size=600), "h": rng.integers(10, size=600)}
    )
    cell = data["g"] + 6 * data["h"] * ("/" in terms)
    data = floored(
        data, rng.normal(0, 0.5, 60)[cell] + rng.normal(0, 1, 10)[data["h"]] + rng.normal(size=600)
    )
    fit = sc.Regression(TOBIT + terms, data).fit(**QUIET)
    assert_recovers(fit, {"Intercept": 0, f"sd(Intercept | {inner})": 0.5, "sd(Intercept | h)": 1})


def test_a_spline_follows_a_curve_and_continues_straight():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.uniform(0, 10, 500)})
    fit = sc.Regression(
        TOBIT + "s(x)", floored(data, np.sin(data["x"]) + 0.3 * rng.normal(size=500), 0.2)
    ).fit(**QUIET)
    assert_recovers(fit, {"sigma": 0.3})
    inside = pd.DataFrame({"x": np.linspace(0.2, 9.8, 50)})
    assert np.sqrt(np.mean((fit.predict(inside).mean()["estimate"] - np.sin(inside["x"])) ** 2)) < 0.07
    end = data["x"].max()
    beyond = fit.predict(pd.DataFrame({"x": end + np.array([-1e-3, 0, 10, 1e4])})).mean(draws=True).values
    slopes = np.diff(beyond) / [1e-3, 10, 1e4 - 10]
    np.testing.assert_allclose(slopes, slopes[..., :1] * np.ones(3), atol=1e-4)


def test_the_horseshoe_finds_a_few_effects_among_more_predictors_than_rows():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(80, 100))).add_prefix("x")
    data = floored(data, 2 * data["x3"] - 1.5 * data["x50"] + 0.5 * rng.normal(size=80), 0.2)
    fit = sc.Regression(TOBIT + "horseshoe(.)", data).fit(**QUIET)
    assert_recovers(fit, {"x3": 2, "x50": -1.5, "sigma": 0.5})
    assert fit.summary()["mean"].filter(regex=r"^x").drop(["x3", "x50"]).abs().max() < 0.15


@pytest.fixture(scope="module")
def every_term():
    return sc.Regression(
        f"interval(lower, upper) ~ {EVERY_TERM}", every_kind(150), "lognormal", sigma="(1 | site)"
    )


def test_every_term_gives_stans_rows_and_survives_saving(every_term, tmp_path):
    fit = every_term.fit(**QUIET)
    assert fit.diagnostics.divergences == 0
    np.testing.assert_allclose(fit.log_lik(source="stan"), fit.log_lik(), rtol=1e-6, atol=1e-7)
    fit.save(tmp_path / "fit.nc")
    loaded, new = sc.load(tmp_path / "fit.nc"), every_kind(20, seed=2).assign(site=[0, 99] * 10)
    pd.testing.assert_frame_equal(
        *(f.predict(new, groups="new").median() for f in (fit, loaded)), check_exact=True
    )
    assert fit.effects().notna().all().all()


def test_whitening_leaves_the_prior_unchanged(every_term):
    """With every row's weight at 0, the tuned program must sample the prior, however wrong its tuning."""
    options = FitOptions(seed=1, progress=False, draws=1500)
    inference = PilotFitter(every_term._submodel, options).for_nuts()
    data = every_term.stan_data | {"with_outputs": 0, "weight": np.zeros(len(every_term.data))}
    rng = np.random.default_rng(1)
    for key in [name for name in data if name.endswith(("_H", "_h", "_shares"))]:
        noise = rng.uniform(0, 1, np.shape(data[key]))
        data[key] = (
            noise * np.eye(2)[:, :, None] + 0.2 if noise.ndim == 3 else noise / (20 if "horse" in key else 1)
        )
    with open_runner(every_term.stan_code, data, options) as runner:
        sampled = inference.to_draws(runner.sample("", 400, adapt_delta=0.9).variables)
    expected = every_term.sample_prior(seed=1).draws()
    for name in (*every_term.population_names, "(x | site)[2]", "log_sigma:(Intercept | site)[1]"):
        k = sampled.names.index(name)
        error = np.sqrt(1 / sampled.convergence.ess_bulk[k] + 1 / len(expected))
        assert stats.ks_2samp(sampled.values[..., k].ravel(), expected[name]).statistic < 2.2 * error, name


def test_simulate_draws_the_groups():
    model = sc.Regression(TOBIT + "1 + (1 + x | g)", grouped(400, 2))
    truth = {
        "Intercept": 0,
        "sigma": 1e-9,
        "sd(Intercept | g)": 2,
        "sd(x | g)": 0.5,
        "cor(Intercept, x | g)": 0.8,
    }
    rows = model.simulate(truth, censoring={}, seed=1)
    slopes, intercepts = np.transpose(
        [np.polyfit(part["x"], part["truth"], 1) for _, part in rows.groupby("g")]
    )
    found = [intercepts.std(), slopes.std(), np.corrcoef(slopes, intercepts)[0, 1]]
    np.testing.assert_allclose(found, [2, 0.5, 0.8], rtol=0.1)


def test_lkj_draws_have_the_known_marginal():
    root = draw_correlation_root(np.random.default_rng(1), 2, 4000, 3)
    correlations = root @ root.swapaxes(1, 2)
    for pair in ((1, 0), (2, 0), (2, 1)):
        assert stats.kstest(correlations[:, *pair], stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 0.001
