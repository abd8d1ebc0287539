"""Forecasts against quadrature, against the exact posterior of a linear model, and against a refit."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from ode.models import QUIET, at, biphasic, decay, oral, rows
from scipy import stats

import stancens as sc
from stancens.engine.options import FitOptions
from stancens.engine.posterior import Diagnostics, Posterior

plt.switch_backend("agg")
SIZE, LN10 = 2000, np.log(10)


def fit_with(model, population, group_effects=None):
    """A fit whose population has these draws, on the unconstrained scale."""
    h = model.integrator.target.hierarchy
    effects = np.zeros((SIZE, 0, 0)) if group_effects is None else group_effects
    draws = h.draws(population[None], effects[None], h.unit_means(population, effects)[None])
    return sc.OdeModel.fit_class(model, Posterior(draws, Diagnostics("nuts", "given")), FitOptions(**QUIET))


def assert_moments(fit, names, mean, sd, transform=np.log):
    """Within four Monte Carlo errors."""
    found, error = transform(fit.draws()[names].to_numpy()), 4 / np.sqrt(fit.diagnostics.importance_ess)
    np.testing.assert_allclose((found.mean(axis=0) - mean) / sd, 0, atol=error)
    np.testing.assert_allclose(found.std(axis=0) / sd, 1, atol=error)


def test_censored_rows_covariates_and_correlations_agree_with_quadrature():
    data = pd.DataFrame({"subject": list("ABC"), "time": 2, "conc": [1, 4, 5], "kg": [50, 60, 70]})
    doses = pd.DataFrame({"subject": list("ABC"), "time": 0, "state": "gut", "amount": [4, 5, 6]})
    clearance = {"cl": sc.Random(0.05, formula="center(kg)")}
    model = oral(data, doses, outcome="limits(conc, left=1)", parameters=clearance, correlated=True)
    known = [0, np.log(0.1), np.log(0.05), 0.02, np.log(0.3), np.log(0.6), np.log(0.4), np.arctanh(0.8)]
    new = pd.DataFrame({"subject": "N", "time": [0.5, 20], "conc": [2.4, 1], "kg": 80})
    forecast = fit_with(model, np.tile(known, (SIZE, 1))).forecast(new, doses=doses[:1].assign(subject="N"))

    grid = np.stack(np.meshgrid(np.linspace(-2, 3, 301), np.linspace(-5, 0, 301)), axis=-1).reshape(-1, 2)
    ka, cl = np.exp(grid).T
    early, late = (0.4 * ka / (cl * (ka - 0.1)) * (np.exp(-0.1 * t) - np.exp(-ka * t)) for t in (0.5, 20))
    prior = stats.multivariate_normal([0, np.log(0.05) + 0.4], [[0.36, 0.192], [0.192, 0.16]])
    weights = prior.pdf(grid) * stats.norm.pdf(2.4, early, 0.3) * stats.norm.cdf(1, late, 0.3)
    mean = np.average(grid, axis=0, weights=weights)
    assert forecast.diagnostics.ok and forecast.diagnostics.importance_ess > SIZE / 2
    assert_moments(forecast, ["ka[N]", "cl[N]"], mean, np.sqrt(np.diag(np.cov(grid.T, aweights=weights))))
    area = forecast.exposure("C", (0, 500), samples=200).loc["N", "auc"]
    assert area["estimate"] == pytest.approx(4 / np.exp(mean[1]), rel=0.1)
    assert len(forecast.plot_trajectories().axes) == 1
    plt.close("all")


def test_one_precise_row_leaves_a_curved_ridge():
    data = pd.DataFrame({"subject": list("AB"), "time": 2, "conc": [4, 5]})
    doses = pd.DataFrame({"time": [0], "state": "gut", "amount": 4})
    medians, sds = np.log([1, 0.1, 0.05]), np.array([0.7, 0.5, 0.5])
    known = np.tile([*medians, np.log(0.2), *np.log(sds)], (SIZE, 1))
    fit = fit_with(oral(data, doses, parameters={"ke": sc.Random(0.1)}), known)
    forecast = fit.forecast(data[:1].assign(subject="N", conc=7), samples=1000)

    prior = medians + sds * np.random.default_rng(1).standard_normal((500_000, 3))
    ka, ke, cl = np.exp(prior).T
    weights = stats.norm.pdf(7, 4 * ka * ke / (cl * (ka - ke)) * (np.exp(-2 * ke) - np.exp(-2 * ka)), 0.2)
    mean, sd = np.average(prior, axis=0, weights=weights), np.sqrt(np.diag(np.cov(prior.T, aweights=weights)))
    assert_moments(forecast, ["ka[N]", "ke[N]", "cl[N]"], mean, sd)


class Linear:
    """log V = log P1 - k1 t + noise, since the second phase is 0. Every posterior is normal.

    Its unknowns are the population's log P1 and k1, two sites' effects on log P1, and each unit's on it.
    """

    mean, sd = np.array([0.7, 0.3, 0.2, 0]), np.array([0.15, 0.02, 0.1, 0.4])
    sigma, between_units = 0.2, 0.3

    def __init__(self):
        parameters = {
            "P1": sc.Random(2, group="site"),
            "P2": sc.Shared(1e-99),
            "k1": sc.Shared(0.3, lower=None),
            "k2": sc.Shared(1),
        }
        model = biphasic(
            pd.DataFrame({"id": [1, 2], "day": 1, "y": 1, "site": "Oslo"}), parameters=parameters
        )
        drawn = self.mean + self.sd * stats.norm.ppf(stats.qmc.Halton(4, seed=1).random(SIZE))
        vector = np.tile(
            np.log([1, 1e-99, 1, 1, self.sigma / LN10, self.between_units, self.sd[3]]), (SIZE, 1)
        )
        vector[:, [0, 2]] = drawn[:, :2]
        self.fit = fit_with(model, vector, drawn[:, 2:3, None])

    def rows(self, times, sites, k=0.3):
        new = rows(times, units=range(10, 10 + len(sites))).rename(columns={"time": "day"})
        rng, unit = np.random.default_rng(1), new["id"] - 10
        level = rng.normal(1, self.between_units, len(sites))[unit] + rng.normal(0, self.sigma, len(new))
        return new.assign(y=(level - k * new["day"]) / LN10, site=np.array(sites)[unit])

    def posterior(self, new):
        """The means and sds of k1, and of each unit's log P1."""
        sites = new.groupby("id")["site"].first()
        count, unit = len(sites), new["id"] - 10
        start = np.column_stack(
            [np.ones(count), np.zeros(count), sites == "Oslo", sites != "Oslo", np.eye(count)]
        )
        k = np.eye(4 + count)[1]
        X = (start[unit] - np.outer(new["day"], k)) / self.sigma
        mean, sd = np.r_[self.mean, [0] * count], np.r_[self.sd, [self.between_units] * count]
        covariance = np.linalg.inv(np.diag(sd**-2) + X.T @ X)
        centre, wanted = (
            covariance @ (mean / sd**2 + X.T @ new["y"] * LN10 / self.sigma),
            np.vstack([k, start]),
        )
        return wanted @ centre, np.sqrt(np.diag(wanted @ covariance @ wanted.T))


@pytest.fixture(scope="module")
def linear():
    return Linear()


@pytest.mark.parametrize(
    ("times", "sites", "route"),
    [
        ([1, 4], ["Oslo", "Bergen", "Bergen"], "sampling"),
        (np.linspace(0, 20, 100), ["Bergen"], "from smoothed draws"),
    ],
)
def test_groups_and_many_rows_give_the_joint_posterior(linear, times, sites, route):
    new = linear.rows(times, sites, k=0.33)
    forecast, (mean, sd) = linear.fit.forecast(new), linear.posterior(new)
    assert forecast.diagnostics.ok and forecast.diagnostics.route.endswith(route)
    assert_moments(forecast, ["k1"], mean[:1], sd[:1], transform=np.asarray)
    assert_moments(forecast, [f"P1[{unit}]" for unit in new["id"].unique()], mean[1:], sd[1:])
    later = new.assign(day=5.0)
    expected = forecast.draws().eval("log(`P1[10]`) - 5 * k1").median() / LN10
    assert forecast.predict(later).median()["estimate"].iloc[0] == pytest.approx(expected, rel=1e-4)


def test_many_units_leave_the_population_as_it_was_fitted(linear):
    """Each is then forecast under the fitted k1, which together they would have moved far."""
    new = pd.concat(linear.rows([0, 3], ["Oslo"], k=0.5).assign(id=10 + unit) for unit in range(20))
    forecast = linear.fit.forecast(new, samples=200)
    assert forecast.diagnostics.ok and forecast.diagnostics.route.endswith("with the population as fitted")
    draws, first = forecast.draws(), new[:2]
    assert draws["k1"].mean() == pytest.approx(0.3, abs=0.005)
    rows_say = (first["y"].to_numpy() * LN10 + np.outer(draws["k1"], first["day"])).sum(
        axis=1
    ) / linear.sigma**2
    prior_says = (np.log(draws["P1"]) + draws["effect(P1 | site)[Oslo]"]) / linear.between_units**2
    precision = 2 / linear.sigma**2 + linear.between_units**-2
    own = np.log(draws.filter(like="P1[")).sub((rows_say + prior_says) / precision, axis=0).to_numpy()
    assert stats.kstest(own.ravel() * np.sqrt(precision), "norm").pvalue > 0.001


def test_rows_at_odds_with_the_population_are_a_problem(linear):
    new = linear.rows([0, 1, 2], ["Oslo"]).assign(y=lambda frame: 3 + frame["y"])
    with pytest.warns(sc.ConvergenceWarning, match="unit '10'"):
        forecast = linear.fit.forecast(new, samples=200)
    assert forecast.diagnostics.route.endswith("with the population as fitted")


def test_a_seed_repeats_and_a_forecast_is_not_saved(linear, tmp_path):
    new = linear.rows([1], ["Oslo"])
    one, again, other = (linear.fit.forecast(new, samples=100, seed=seed) for seed in (1, 1, 2))
    assert one.draws().equals(again.draws()) and not one.draws().equals(other.draws())
    with pytest.raises(sc.ModelError, match="Save the fit that it came from"):
        one.save(tmp_path / "forecast.nc")


def test_what_cannot_be_forecast(linear):
    new = linear.rows([1], ["Oslo"])
    unequal = pd.DataFrame({"id": [1, 2], "time": 0, "state": "x", "amount": [1, 2]})
    dosed = at(decay(rows([1], units=(1, 2)), doses=unequal))
    for fit, given, options, message in (
        (linear.fit, new.assign(id=1), {}, "already holds unit '1'"),
        (linear.fit, new.drop(columns="y"), {}, "no column 'y'"),
        (linear.fit, new.drop(columns="site"), {}, "no column 'site'"),
        (linear.fit, new, {"samples": 20}, "needs 100 draws"),
        (dosed, rows([1], [10]), {}, "doses of unit '10' are not known"),
        (dosed, rows([1], [10]), {"doses": unequal}, "doses of unit '10' are not known"),
        (at(decay(rows([1]), parameters={"k": sc.Individual(1)})), new, {}, "'k' is Individual"),
        (at(decay(rows([1]).drop(columns="id"))), new, {}, "has no unit="),
    ):
        with pytest.raises(sc.StancensError, match=message):
            fit.forecast(given, **options)


@pytest.mark.long
@pytest.mark.parametrize("count", [3, 200])
@pytest.mark.parametrize("seed", [2, 3, 4])
def test_a_forecast_is_the_refit_with_the_unit_included(count, seed):
    """Seed 1 draws a unit over four sds from the other twelve, which is reported as a problem."""

    def build(data):
        doses = pd.DataFrame({"time": [0], "state": "gut", "amount": 4, "every": 12, "repeats": 1})
        return oral(data, doses, outcome="limits(conc, left=1)", correlated=True)

    design = [(unit, time) for unit in "ABCDEFGHIJKL" for time in (0.5, 1, 2, 6, 12, 14, 24, 48)]
    design += [("N", time) for time in np.linspace(1, 40, count)]
    empty = pd.DataFrame(design, columns=["subject", "time"]).assign(conc=np.nan)
    data = build(empty).simulate({"sd(ka)": 0.5, "sigma": 0.5, "cor(ka, cl)": 0.6}, seed=seed)
    is_new, names = data["subject"] == "N", ["ka[N]", "cl[N]", "ke", "sigma"]
    forecast = build(data[~is_new]).fit(**QUIET).forecast(data[is_new])
    refit = np.log(build(data).fit(**QUIET).draws()[names].to_numpy())
    assert forecast.diagnostics.ok
    assert_moments(forecast, names, refit.mean(axis=0), refit.std(axis=0))
