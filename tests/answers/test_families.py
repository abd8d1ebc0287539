"""Every prediction of every family, for single rows and for a weighted mixture, against SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import stancens as sc
from stancens.families import FAMILIES

DATA = pd.DataFrame({"y": [1.0, 2.5, 1.7, 0.4], "x": [-1.0, 0.5, 2.0, 0.5], "w": [1, 2, 4, 3]})
DRAWS = {"Intercept": [0.2, 0.5], "x": [0.4, -0.3], "sigma": [0.6, 0.8], "nu": [4, 2.5], "shape": [2.5, 0.7]}
DRAWS["q"] = [0.7, -0.4]
LEFT, RIGHT, T = 0.6, 2.2, 1.4


def scipy_twin(name, mu, sigma, nu, shape, q):
    scale = np.exp(mu)
    return {
        "normal": lambda: stats.norm(mu, sigma),
        "logistic": lambda: stats.logistic(mu, sigma),
        "student_t": lambda: stats.t(nu, mu, sigma),
        "lognormal": lambda: stats.lognorm(sigma, scale=scale),
        "weibull": lambda: stats.weibull_min(1 / sigma, scale=scale),
        "loglogistic": lambda: stats.fisk(1 / sigma, scale=scale),
        "exponential": lambda: stats.expon(scale=scale),
        "gamma": lambda: stats.gamma(shape, scale=scale),
        "gengamma": lambda: stats.gengamma(q**-2, q / sigma, scale=scale * (q * q) ** (sigma / q)),
    }[name]()


def expected(twin, weights):
    def mixed(method):
        return lambda y: getattr(twin, method)(np.asarray(y)[..., None]) @ weights / weights.sum()

    pdf, cdf, sf = map(mixed, ("pdf", "cdf", "sf"))

    def moment(lower, upper):
        return integrate.tanhsinh(lambda y: y * pdf(y), lower, upper, minlevel=5).integral

    def quantile(q):
        return optimize.brentq(lambda y: cdf(y) - q, -50, 500, xtol=1e-12)

    inside = moment(LEFT, RIGHT)
    return [
        ("mean", (), twin.mean() @ weights / weights.sum()),
        ("median", (), quantile(0.5)),
        ("quantile", (0.05,), quantile(0.05)),
        ("quantile", (0.9,), quantile(0.9)),
        ("cdf", (T,), cdf(T)),
        ("survival", (T,), sf(T)),
        ("survival", (T, LEFT), sf(T) / sf(LEFT)),
        ("hazard", (T,), pdf(T) / sf(T)),
        ("rmst", (T,), moment(twin.support()[0].min(), T) + T * sf(T)),
        ("recorded_mean", (LEFT, RIGHT), LEFT * cdf(LEFT) + inside + RIGHT * sf(RIGHT)),
        ("uncensored_mean", (LEFT, RIGHT), inside / (cdf(RIGHT) - cdf(LEFT))),
        ("prob_censored", (LEFT, RIGHT), cdf(LEFT) + sf(RIGHT)),
    ]


def twin_at(name, draw, x):
    at = {key: values[draw] for key, values in DRAWS.items()}
    return scipy_twin(name, at.pop("Intercept") + at.pop("x") * x, **at)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("name", FAMILIES)
def test_predictions_match_scipy(fit_at, name, average, monkeypatch):
    monkeypatch.setattr("stancens.results.answers.predictive.BLOCK_CELLS", 4)  # so that blocks are merged
    prediction = fit_at(sc.Regression("y ~ x", DATA, name, weights="w"), **DRAWS).predict(average=average)
    for draw, row in enumerate([2, 3]):
        weights = DATA["w"].to_numpy() if average else np.eye(4)[row]
        for method, arguments, value in expected(twin_at(name, draw, DATA["x"].to_numpy()), weights):
            found = getattr(prediction, method)(*arguments, draws=True).to_numpy()[0, draw]
            assert (found if average else found[row]) == pytest.approx(value, rel=1e-7), method


@pytest.mark.parametrize("name", FAMILIES)
def test_samples_follow_the_distribution(fit_at, name):
    model = sc.Regression("y ~ x", DATA, name, weights="w")
    fit = fit_at(model, **{key: np.full(3000, values[0]) for key, values in DRAWS.items()})
    row = fit.predict().sample(draws=True)[0, :, 2]
    assert stats.kstest(row, twin_at(name, 0, 2.0).cdf).pvalue > 0.001
    twin, weights = twin_at(name, 0, DATA["x"].to_numpy()), DATA["w"].to_numpy() / 10
    member = fit.predict(average=True).sample(draws=True)[0]
    assert stats.kstest(member, lambda y: twin.cdf(y[:, None]) @ weights).pvalue > 0.001
