import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stancens as sc


@pytest.mark.parametrize("kind", ["left", "right", "interval", "missing"])
@pytest.mark.parametrize("family", ["normal", "weibull"])
def test_intervals_hold_the_hidden_truth(family, kind):
    rng = np.random.default_rng(3)
    x = rng.normal(size=5400)
    weibull = family == "weibull"
    linear = 0.5 * x + 0.8 * (np.log(rng.exponential(size=len(x))) if weibull else rng.normal(size=len(x)))
    limit, step = rng.normal(size=len(x)), np.floor(linear)
    hidden, lower, upper = {
        "left": (linear < limit, -np.inf, limit),
        "right": (linear > limit, limit, np.inf),
        "interval": (limit > 0, step, step + 1),
        "missing": (limit > 0, -np.inf, np.inf),
    }[kind]
    data = pd.DataFrame(
        {"lo": np.where(hidden, lower, linear), "hi": np.where(hidden, upper, linear), "y": linear}
    )
    data = (np.exp(data).replace(0, np.nan) if weibull else data).assign(x=x)
    fit = sc.Regression("interval(lo, hi) ~ x", data, family).fit("laplace", seed=1, draws=500)

    table, rows = fit.impute(prob=0.9), data[hidden]
    assert table.index.equals(rows.index) and len(rows) > 2000
    assert 0.87 < rows["y"].between(table["lower"], table["upper"]).mean() < 0.93
    assert not (table["lower"] <= rows["lo"]).any() and not (table["upper"] > rows["hi"]).any()


def test_far_tails_and_windows_are_exact(fit_at):
    data = pd.DataFrame(
        {
            "lo": [0, 40, -41, None, None, 1],
            "hi": [0, None, -40, 1, None, None],
            "start": [-50, -50, -50, 0.5, -1, -50],
            "end": [np.inf, np.inf, 9, 9, 2, 1.2],
        }
    )
    model = sc.Regression("interval(lo, hi) ~ 1", data, truncation=("start", "end"))
    draws = fit_at(model, Intercept=np.zeros(3000), sigma=1).impute(draws=True)
    for row, ends in enumerate([(40, np.inf), (-41, -40), (0.5, 1), (-1, 2), (1, 1.2)], start=1):
        assert stats.kstest(draws.sel(row=row)[0], stats.truncnorm(*ends).cdf).pvalue > 0.001


def test_nothing_to_impute(fit_at):
    fit = fit_at(sc.Regression("y ~ 1", {"y": [1.0, 2.0, 4.0]}), Intercept=[0, 1], sigma=1)
    assert fit.impute().shape == (0, 3)
    assert fit.impute(draws=True).shape == (1, 2, 0)
