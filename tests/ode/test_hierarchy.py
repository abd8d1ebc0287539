"""Covariates, correlations, groups, bounds and priors, against SciPy's densities."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from ode.models import QUIET, at, biphasic, curve, decay, log_density, rows
from scipy import linalg, special, stats

import stancens as sc
from stancens.engine.options import FitOptions
from stancens.ode.fitting.linearise import Quadratics
from stancens.ode.fitting.marginal import Marginal
from stancens.ode.solving import Solver
from stancens.priors import Exponential, LogNormal, Normal

UNITS, SITE = 6, np.array([0, 0, 1, 1, 2, 2])
WEIGHT = np.array([50.0, 62, 71, 80, 95, 66])
DAYS = np.array([0.0, 3, 10, 30])
SETTINGS = {
    "parameters": {
        "P1": sc.Random(1e5, formula="kg", group="site"),
        "P2": sc.Random(2e3, lower=100),
        "k1": sc.Random(0.4, upper=2),
        "k2": sc.Individual(0.03, lower=None, upper=1),
        "sigma": sc.Shared(0.3, group="site"),
    },
    "priors": {"k1": LogNormal(-1, 0.5), "sd(P2)": Exponential(2), "k2": Normal(0, 0.1)},
    "correlated": True,
    "lkj": 3,
}


@pytest.fixture(scope="module")
def model():
    unit = np.repeat(np.arange(UNITS), len(DAYS))
    y = np.random.default_rng(0).normal(np.tile([5, 4.5, 3.5, 3], UNITS), 0.3)
    data = pd.DataFrame(
        {"id": unit, "day": np.tile(DAYS, UNITS), "y": y, "kg": WEIGHT[unit], "site": SITE[unit]}
    )
    return biphasic(data, **SETTINGS)


def centred_log_density(model, point):
    """The density of Stan's parameters in the centred form, written out by hand."""
    (P1, slope, P2, k1, sigma), log_sds, partial, sites, eta = np.split(point, [5, 10, 13, 19])
    sds, sites, eta = np.exp(log_sds), sites.reshape(3, 2), eta.reshape(UNITS, 4)

    def correlations(partial):
        a, b, c = np.tanh(partial)
        return np.array([a, b, a * b + c * np.sqrt((1 - a**2) * (1 - b**2))])

    matrix = np.eye(3)
    matrix[[0, 0, 1], [1, 2, 2]] = matrix[[1, 2, 2], [0, 0, 1]] = correlations(partial)
    jacobian = [(correlations(partial + d) - correlations(partial - d)) / 2e-6 for d in 1e-6 * np.eye(3)]
    means = np.column_stack([P1 + slope * WEIGHT + sites[SITE, 0], np.full(UNITS, P2), np.full(UNITS, k1)])
    rate, k2 = 2 * special.expit(k1), 1 - np.exp(-eta[:, 3:])
    load = np.exp(eta[:, :1] - 2 * special.expit(eta[:, 2:3]) * DAYS) + (100 + np.exp(eta[:, 1:2])) * np.exp(
        -k2 * DAYS
    )
    terms = [
        stats.norm.logpdf(P1 + slope * WEIGHT.mean(), np.log(1e5), 1.5),
        stats.norm.logpdf(slope, 0, 1 / WEIGHT.std()),
        stats.norm.logpdf([P2, sigma], np.log([1900, 0.3]), 1.5),
        stats.lognorm.logpdf(rate, 0.5, scale=np.exp(-1)) + np.log(rate * (2 - rate)),
        stats.halfnorm.logpdf(sds[[0, 2, 3, 4]]),
        stats.expon.logpdf(sds[1], scale=0.5),
        log_sds,
        (3 - 1) * np.linalg.slogdet(matrix)[1] + np.linalg.slogdet(jacobian)[1],
        stats.norm.logpdf(k2, 0, 0.1) - eta[:, 3:],
        stats.norm.logpdf(sites, 0, sds[3:]),
        stats.multivariate_normal.logpdf(eta[:, :3] - means, cov=matrix * np.outer(sds[:3], sds[:3])),
        stats.norm.logpdf(
            model.data["y"].to_numpy().reshape(UNITS, -1), np.log10(load), np.exp(sigma + sites[SITE, 1:])
        ),
    ]
    return sum(np.sum(term) for term in terms)


def test_the_centred_density_is_scipys(model):
    middle = np.r_[
        11.5, 0, 7.5, -1.4, -1.2, np.full(5, -1), np.zeros(9), np.tile([11.5, 7.5, -1.4, 0.03], UNITS)
    ]
    spread = np.r_[0.3, 0.003, np.full(17, 0.4), np.tile([0.3, 0.3, 0.3, 0.02], UNITS)]
    points = middle + spread * np.random.default_rng(1).standard_normal((6, len(middle)))
    no_pilot = {f"{level}_{name}": [] for level in ("unit", "group") for name in ("H", "h", "precision")}
    found = log_density(model, points, whitened=0, centre=np.zeros(13), factor=np.eye(13), **no_pilot)[0]
    difference = found - [centred_log_density(model, point) for point in points]
    assert difference == pytest.approx(difference[0], abs=1e-6)


@pytest.mark.parametrize("form", ["whitened", "non-centred"])
def test_every_form_is_the_same_posterior_however_poor_the_pilot(model, form):
    target, rng = model.integrator.target, np.random.default_rng(2)
    coordinates, solver = target.around(target.hierarchy.guess()), Solver("ckrk", 1e-6, 1e-6, 100)
    if form == "whitened":
        roots = rng.normal(0, 2, (UNITS, 5, 5))
        H = roots @ roots.mT
        h = H @ target.hierarchy.link_guesses + rng.normal(0, 0.1, (UNITS, 5))
        coordinates = replace(coordinates, form=form, H=H, h=h)
    differences = []
    for point in rng.normal(0, 0.1, (3, target.size)):
        moved = np.vstack([point, point + 1e-4 * np.eye(target.size)])
        with target.open(
            coordinates, solver, FitOptions(chains=len(moved), draws=1, progress=False)
        ) as runner:
            inits = [target.split(one) for one in moved]
            output = runner.sample("", 0, inits=inits, adapt_engaged=False, step_size=1e-14, max_treedepth=1)
            density = runner.log_density(point[None])[0][0]
        centred = target.centred(target.draws(output))[1]
        log_jacobian = np.linalg.slogdet((centred[1:] - centred[0]) / 1e-4)[1]
        differences.append(density - log_jacobian - centred_log_density(model, centred[0]))
    assert differences == pytest.approx([differences[0]] * 3, abs=2e-3)


def test_effects_are_integrated_out_of_quadratics_exactly(model):
    """Against one normal distribution for all the effects of units and sites together."""
    target, rng = model.integrator.target, np.random.default_rng(5)
    h, roots = target.hierarchy, rng.normal(0, 2, (UNITS, 5, 5))
    at, slope, H = (
        h.link_guesses + rng.normal(0, 0.3, (UNITS, 5)),
        rng.normal(size=(UNITS, 5)),
        roots @ roots.mT,
    )
    quadratics = Quadratics(at, np.zeros(UNITS), slope, 0 * slope, H)
    design = np.hstack(
        [np.kron(np.eye(UNITS), np.eye(5)[:, h.varying]), np.kron(np.eye(3)[SITE], np.eye(5)[:, h.grouped])]
    )

    def by_hand(population):
        away, whole = (h.means(population, h.study.cohort.X) - at).ravel(), linalg.block_diag(*H)
        site_precision = np.diag(h.effect_scales(population)[1] ** -2)
        prior = linalg.block_diag(*[h.unit_precision(population)] * UNITS, *[site_precision] * 3)
        precision, pull = prior + design.T @ whole @ design, design.T @ (slope.ravel() - whole @ away)
        effects = np.linalg.solve(precision, pull)
        volume = np.linalg.slogdet(prior)[1] - np.linalg.slogdet(precision)[1]
        height = slope.ravel() @ away + (pull @ effects - away @ whole @ away + volume) / 2
        return height + target.priors.log_density(population), at.ravel() + away + design @ effects

    population = h.guess() + target.priors.steps * rng.normal(0, 0.05, 13)
    marginal, (height, eta) = Marginal(target, quadratics, population[None]), by_hand(population)
    gradient = [(by_hand(population + d)[0] - by_hand(population - d)[0]) / 2e-6 for d in 1e-6 * np.eye(13)]
    assert marginal.log_density[0] == pytest.approx(height)
    assert marginal.effects()[1].ravel() == pytest.approx(eta)
    assert marginal.gradient()[0] == pytest.approx(gradient, rel=1e-4, abs=1e-5)


def test_the_priors_density_is_stans(model):
    """With no data, and non-centred effects at 0, only the population's priors are left to vary."""
    missing = biphasic(model.data.assign(y=np.nan), **SETTINGS)
    target = missing.integrator.target
    h, points = target.hierarchy, np.zeros((4, target.size))
    points[:, :13] = np.random.default_rng(6).normal(0, 0.5, (4, 13))
    population = h.guess() + points[:, :13] @ target.around(h.guess()).factor.T
    difference = log_density(missing, points)[0] - target.priors.log_density(population)
    assert np.ptp(difference) < 1e-6


def test_prior_draws_follow_the_priors(model):
    draws = model.sample_prior(1000, **QUIET).draws()
    at_mean = np.log(draws["P1"]) + WEIGHT.mean() * draws["P1:kg"]
    effect = np.log(draws["P1[4]"] / draws["P1"]) - 95 * draws["P1:kg"] - draws["effect(P1 | site)[2]"]
    rate = stats.lognorm(0.5, scale=np.exp(-1))
    checks = [
        (at_mean, stats.norm(np.log(1e5), 1.5).cdf),
        (effect / draws["sd(P1)"], stats.norm.cdf),
        (draws["k1"], lambda x: rate.cdf(x) / rate.cdf(2)),
        (draws["sd(P2)"], stats.expon(scale=0.5).cdf),
        (draws["k2[3]"], stats.norm(0, 0.1).cdf),
        *((draws[name], stats.beta(3.5, 3.5, -1, 2).cdf) for name in ("cor(P1, P2)", "cor(P2, k1)")),
    ]
    assert min(stats.kstest(values, cdf).pvalue for values, cdf in checks) > 1e-3


def test_covariates_correlations_and_sites_are_recovered():
    rng, units = np.random.default_rng(3), 48
    unit = np.repeat(np.arange(units), 6)
    site, kg, day = unit % 6, rng.normal(70, 10, units)[unit], np.tile([0.0, 0, 2, 2, 5, 5], units)
    effects = rng.multivariate_normal([0, 0], [[0.25, 0.07], [0.07, 0.04]], units)[unit]
    log_P1 = np.log(1e5) + 0.04 * (kg - 70) + effects[:, 0] + np.array([-1, -0.6, 0, 0.2, 0.5, 0.9])[site]
    y = np.log10(np.exp(log_P1 - 0.4 * np.exp(effects[:, 1]) * day) + 1) + rng.normal(0, 0.05, len(unit))
    tight = {"P2": LogNormal(0, 0.01), "k2": Normal(0, 0.001)}
    parameters = {
        "P1": sc.Random(3e4, formula="I(kg - 70)", group="site"),
        "P2": sc.Shared(1),
        "k2": sc.Shared(0, lower=None),
    }
    data = pd.DataFrame({"id": unit, "day": day, "y": y, "kg": kg, "site": site})
    fit = biphasic(data, parameters=parameters, correlated=["k1", "P1"], priors=tight).fit(**QUIET)
    truth = {"P1": 1e5, "P1:I(kg - 70)": 0.04, "k1": 0.4, "sd(P1)": 0.5, "sd(k1)": 0.2, "sigma": 0.05}
    truth = pd.Series(truth | {"cor(P1, k1)": 0.7, "sd(P1 | site)": 0.7})
    summary = fit.summary().loc[truth.index]
    assert fit.diagnostics.ok and "short warm-up" in fit.diagnostics.route
    assert ((summary["mean"] - truth).abs() < 3 * summary["sd"]).all()
    assert summary.loc["cor(P1, k1)", "lower"] > 0.2


@pytest.fixture(scope="module")
def decays():
    data = rows([0.5, 1, 2, 3], units=range(8))
    rng = np.random.default_rng(4)
    rate = rng.lognormal(0, 0.3, 8)[data["id"]]
    return data.assign(y=2 * np.exp(-rate * data["time"] + rng.normal(0, 0.2, len(data))))


@pytest.mark.filterwarnings("ignore::stancens.ConvergenceWarning")
def test_the_centred_and_non_centred_forms_can_be_asked_for(decays):
    fits = [
        decay(decays, positive=True, parameters={"k": sc.Random(1)}, parameterisation=form).fit(
            chains=2, draws=600, adapt_delta=0.9, **QUIET
        )
        for form in ("whitened", "centred", "non-centred")
    ]
    whitened, *others = (fit.summary() for fit in fits)
    for other in others:
        error = whitened["sd"] * np.sqrt(1 / whitened["ess_bulk"] + 1 / other["ess_bulk"])
        assert ((other["mean"] - whitened["mean"]).abs() < 4 * error).all()


def test_maximum_likelihood_with_unpooled_rates_is_least_squares(decays):
    fit = decay(decays, positive=True, parameters={"k": sc.Individual(1)}, priors="flat").fit("map", **QUIET)
    X = np.column_stack([np.ones(32), -pd.get_dummies(decays["id"]).mul(decays["time"], axis=0)])
    estimate, (squares,), *_ = np.linalg.lstsq(X, np.log(decays["y"]))
    errors = np.sqrt(np.diag(np.linalg.inv(X.T @ X)) * squares / 32)
    summary, rates = fit.summary(), [f"k[{u}]" for u in range(8)]
    assert summary.loc[rates, "mean"].to_numpy() == pytest.approx(estimate[1:], rel=1e-3)
    assert summary.loc[rates, "sd"].to_numpy() == pytest.approx(errors[1:], rel=1e-2)
    assert summary.loc["sigma", "mean"] == pytest.approx(np.sqrt(squares / 32), rel=1e-3)


@pytest.mark.parametrize("method", ["laplace", "pathfinder"])
def test_approximations_agree_with_nuts(decays, method):
    model = decay(decays, positive=True)
    fit, exact = model.fit(method, **QUIET), model.fit(chains=2, **QUIET).summary()
    assert fit.diagnostics.method == method
    assert ((fit.summary()["mean"] - exact["mean"]).abs() < 0.15 * exact["sd"]).all()


def test_laplace_is_refused_with_random_effects(decays):
    with pytest.raises(sc.ModelError, match="method='map' for a quick first look"):
        decay(decays, parameters={"k": sc.Random(1)}).fit("laplace")


def test_threads_and_starting_values_leave_the_posterior_alone(decays):
    model = decay(decays, positive=True, parameters={"k": sc.Random(1)})
    plain = model.fit(chains=2, **QUIET).summary()
    inits = {"k": 1.3, "sd(k)": 0.4}
    threaded = model.fit(chains=1, cores=2, draws=2000, inits=inits, stand_in=False, **QUIET).summary()
    assert ((threaded["mean"] - plain["mean"]).abs() < 0.2 * plain["sd"]).all()


def test_a_fitted_unit_keeps_its_effect_under_other_covariates(model):
    fit = at(model, **{"P1:kg": 0.02})
    heavier = pd.DataFrame({"id": [2], "kg": [81.0]})
    values = fit.draws().iloc[0]
    expected = values["P1[2]"] * np.exp(0.02 * 10) + values["P2[2]"]
    assert curve(fit, "V", [0], units=heavier) == pytest.approx(expected)
    with pytest.raises(sc.ModelError, match="'k2' is Individual"):
        fit.trajectories([0], units="new")
