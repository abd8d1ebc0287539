"""Default priors leave the answer to the data, however little of the outcome was seen."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stancens as sc
from stancens.families import FAMILIES

QUIET = {"seed": 1, "progress": False}


def rare_events(events, rows=10_000, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows).round(1)
    time = np.exp(3.45 + 0.5 * x + rng.normal(size=rows))
    end = np.sort(time)[events - 1]
    return pd.DataFrame({"x": x, "time": np.minimum(time, end), "event": time <= end})


def top_of_a_normal(cut, seed):
    return pd.DataFrame({"y": stats.truncnorm(cut, np.inf).rvs(100, random_state=seed)})


def holds(prior, value):
    low, high = prior.quantile(np.array([0.1, 0.9]))
    return low < value < high


@pytest.mark.parametrize("events", [10, 30])  # three can lie so close together that no method sees the spread
@pytest.mark.parametrize("seed", range(5))
def test_the_truth_is_well_inside_the_priors_when_events_are_rare(events, seed):
    priors = sc.Regression("survival(time, event) ~ x", rare_events(events, seed=seed), "lognormal").priors
    assert holds(priors["Intercept (centred)"], 3.45)
    assert holds(priors["x"], 0.5)


@pytest.mark.parametrize("seed", range(5))
def test_and_when_detects_are_rare(seed):
    y = np.random.default_rng(seed).normal(size=10_000)
    data = pd.DataFrame({"y": y, "limit": np.sort(y)[-9]})
    assert holds(sc.Regression("limits(y, left=limit) ~ 1", data).priors["Intercept"], 0)


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if family.positive])
def test_the_priors_move_the_mode_by_less_than_its_uncertainty(name):
    build = lambda priors: sc.Regression("survival(time, event) ~ x", rare_events(10), name, priors=priors)  # noqa: E731
    default, flat = (
        build(priors).fit("map").summary() for priors in (None, {"Intercept": "flat", "x": "flat"})
    )
    assert (abs(default["mean"] - flat["mean"]) < 0.5 * flat["sd"]).all()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("truncated", [False, True])
def test_the_priors_follow_the_unit(unit, truncated):
    def quartiles(unit):
        y = top_of_a_normal(3, 1)["y"] if truncated else np.random.default_rng(1).normal(size=5000).clip(2.8)
        model = sc.Regression(
            "y ~ 1" if truncated else f"limits(y, left={2.8 * unit!r}) ~ 1",
            {"y": y * unit},
            truncation=(3 * unit, None) if truncated else None,
        )
        shares = np.array([0.25, 0.75])
        return [prior.quantile(shares, name == "sigma") / unit for name, prior in model.priors.items()]

    np.testing.assert_allclose(quartiles(unit), quartiles(1), rtol=1e-4)


def test_intervals_hold_the_mean_of_a_distribution_seen_only_in_its_tail():
    fits = [
        sc.Regression("y ~ 1", top_of_a_normal(3, seed), truncation=(3, None)).fit(**QUIET)
        for seed in range(20)
    ]
    rows = pd.DataFrame([fit.summary().loc["Intercept"] for fit in fits])
    assert ((rows["lower"] < 0) & (rows["upper"] > 0)).sum() >= 17
    assert sum(fit.diagnostics.ok for fit in fits) >= 18


@pytest.mark.filterwarnings("ignore::stancens.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(4))
def test_even_a_short_run_travels_the_ridge_of_rare_events(seed):
    rows = rare_events(10, seed=seed).value_counts().reset_index()
    model = sc.Regression("survival(time, event) ~ x", rows, "lognormal", weights="count")
    fit = model.fit(chains=2, draws=250, **QUIET)
    assert fit.summary()["ess_bulk"].min() > 100
    assert not any("tried first" in note for note in fit.diagnostics.notes)


@pytest.mark.parametrize("unit", [1, 1e9])
def test_the_posterior_along_a_ridge_against_quadrature(unit):
    y = top_of_a_normal(2, 4)["y"].to_numpy()
    model = sc.Regression("y ~ 1", {"y": y * unit}, truncation=(2 * unit, None))
    mu, sigma = np.meshgrid(np.linspace(-60, 3, 2500), np.linspace(0.2, 5, 1000), indexing="ij", sparse=True)
    squares = y.var() + (y.mean() - mu) ** 2
    log_mass = -len(y) * (np.log(sigma) + squares / (2 * sigma**2) + stats.norm.logsf(2, mu, sigma))
    log_mass += model.priors["Intercept"].log_density(mu * unit)
    log_mass += model.priors["sigma"].log_density(sigma * unit, True)
    mass = np.exp(log_mass - log_mass.max())
    draws = model.fit(draws=4000, **QUIET).draws()
    for name, values in (("Intercept", mu), ("sigma", sigma)):
        quantiles = draws[name].quantile([0.05, 0.5, 0.95]) / unit
        below = [(mass * (values < q)).sum() / mass.sum() for q in quantiles]
        np.testing.assert_allclose(below, [0.05, 0.5, 0.95], atol=0.025)
