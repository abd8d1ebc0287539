"""The hazard's estimates and curves, however follow-up is cut into rows and whatever the clock."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import stancens as sc


def cohort(n=600, seed=0, late=False):
    """With `late`, age is the clock, and people enter at ages that the frail seldom reach."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    time = np.exp(4.3 + 0.15 * x) * rng.weibull(9, n) if late else np.exp(1.5 + x) * rng.weibull(1.4, n)
    entry = rng.uniform(50, 85, n) if late else np.zeros(n)
    end = entry + rng.uniform(3, 12, n)
    data = pd.DataFrame({"x": x, "entry": entry, "time": np.minimum(time, end), "event": time < end})
    return data[time > entry]


def split(data, cuts):
    edges = [0, *cuts, np.inf]
    pieces = [
        data.assign(
            entry=data["entry"].clip(start),
            time=data["time"].clip(None, end),
            event=data["event"] & (data["time"] <= end),
        )
        for start, end in pairwise(edges)
    ]
    return pd.concat(pieces, ignore_index=True).query("time > entry")


def fit_of(data, family="weibull", method="laplace"):
    model = sc.Regression("survival(time, event) ~ x", data, family, truncation=("entry", None))
    return model.fit(method, seed=1)


def drawn(figure):
    """The model's curve, the nonparametric one, and the band's width at the model's times."""
    ax = figure.axes[0]
    model, estimate = (next(line.get_xydata() for line in ax.lines if line.get_lw() == w) for w in (1.8, 0.9))
    outline = pd.DataFrame(ax.collections[0].get_paths()[0].vertices).groupby(0)[1]
    return model, estimate, (outline.max() - outline.min()).to_numpy(), outline.max().index


@pytest.mark.parametrize(
    "family", ["weibull", "lognormal", "loglogistic", "exponential", "gamma", "gengamma"]
)
@pytest.mark.parametrize("seed", range(3))
def test_splitting_changes_no_estimate(family, seed):
    data = cohort(150, seed)
    cuts = np.sort(np.random.default_rng(seed).uniform(0, 10, 6))
    whole, pieces = (fit_of(rows, family, "map") for rows in (data, split(data, cuts)))
    difference = (whole.summary()["mean"] - pieces.summary()["mean"]) / whole.summary()["sd"]
    np.testing.assert_allclose(difference, 0, atol=2e-3)
    hazards = (fit.predict({"x": [-1, 2]}).hazard([1, 5])["estimate"] for fit in (whole, pieces))
    np.testing.assert_allclose(*hazards, rtol=1e-3)


@pytest.mark.parametrize("late", [False, True])
def test_splitting_changes_neither_the_curve_nor_its_band(late):
    data = cohort(late=late)
    whole, pieces = (drawn(fit_of(rows).plot_survival()) for rows in (data, split(data, range(1, 100))))
    times = whole[0][5:-5, 0]
    np.testing.assert_allclose(np.interp(times, *pieces[0].T), whole[0][5:-5, 1], atol=0.003)
    np.testing.assert_allclose(*(np.interp(times, one[3], one[2]) for one in (whole, pieces)), atol=0.003)


def test_with_age_as_the_clock_the_curve_is_the_one_that_kaplan_meier_estimates():
    model, estimate, *_ = drawn(fit_of(cohort(20_000, late=True)).plot_survival())
    np.testing.assert_allclose(model[:, 1], np.interp(model[:, 0], *estimate.T), atol=0.03)
