import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import stancens as sc
from stancens.engine.options import FitOptions
from stancens.engine.posterior import Diagnostics, Draws, Posterior

plt.switch_backend("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def fit_at():
    """Makes a fit whose draws are given by name, so that the right answers are known."""

    def make(model, **values):
        columns = np.broadcast_arrays(*(np.atleast_1d(values[name]) for name in model.parameter_names))
        draws = Draws(model.parameter_names, np.stack(columns, axis=-1)[None].astype(float))
        return sc.Fit(model, Posterior(draws, Diagnostics("prior", "Given draws")), FitOptions(seed=1))

    return make


@pytest.fixture(scope="session")
def trial():
    rng = np.random.default_rng(1)
    n = 240
    data = pd.DataFrame(
        {
            "age": rng.uniform(30, 80, n),
            "arm": rng.choice(["control", "drug"], n),
            "count": rng.integers(0, 4, n),
        },
        index=[f"P{k}" for k in rng.permutation(n)],
    )
    truth = np.exp(4 - 0.02 * data["age"] + 0.5 * (data["arm"] == "drug")) * rng.weibull(1.5, n)
    end = rng.uniform(5, 60, n)
    score = -2 + 0.05 * data["age"] + rng.normal(size=n)
    return data.assign(time=np.minimum(truth, end), event=truth < end, score=score.clip(0, 2))


@pytest.fixture(scope="session")
def weibull(trial):
    model = sc.Regression("survival(time, event) ~ age + arm", trial, "weibull")
    return model.fit("laplace", seed=1, draws=100)


@pytest.fixture(scope="session")
def tobit(trial):
    return sc.Regression("limits(score, left=0, right=2) ~ age + arm", trial).fit(
        "laplace", seed=1, draws=100
    )
