"""The shortcut for many rows gives the answers of the direct route."""

import numpy as np
import pandas as pd
import pytest

import stancens as sc
from stancens.families import FAMILIES
from stancens.results.answers import lookup

VALUES = {
    "Intercept": [0.2, 0.5],
    "x": [0.4, -0.3],
    "k": 0.3,
    "sigma": [0.6, 0.8],
    "nu": 3,
    "shape": 2.5,
    "q": -0.4,
}


def answers(fit):
    rows, population = fit.predict(draws=True), fit.predict(average=True, draws=True)
    asked = [rows.rmst([0.5, 2]), rows.recorded_mean(), rows.uncensored_mean(), population.uncensored_mean()]
    return asked, fit.effects(draws=True)


@pytest.mark.parametrize("case", [*FAMILIES, "steep", "sigma formula", "own limits"])
def test_tables_agree_with_the_direct_route(fit_at, case, monkeypatch):
    x = np.random.default_rng(1).normal(size=2100) * (200 if case == "steep" else 1)
    data = pd.DataFrame({"x": x, "k": np.arange(len(x)) % 2, "y": np.exp(np.sin(7 * x))})
    data["cap"] = 2.2 + data["k"] * (case == "own limits")
    model = sc.Regression(
        "limits(y, left=0.6, right=cap) ~ x + k",
        data,
        case if case in FAMILIES else "normal",
        sigma="k" if case == "sigma formula" else "1",
    )
    fit = fit_at(model, **VALUES, **{"log_sigma:Intercept": 0, "log_sigma:k": -0.5})
    look_ups, look_up = [], lookup._look_up
    monkeypatch.setattr(lookup, "_look_up", lambda *a, **k: look_ups.append(1) or look_up(*a, **k))
    quick, quick_effects = answers(fit)
    assert bool(look_ups) == (case not in ("steep", "sigma formula"))

    monkeypatch.setattr(lookup, "_LARGEST_SIZE", 0)
    direct, direct_effects = answers(fit)
    for found, expected in zip(quick, direct, strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=2e-7 * float(np.abs(expected).max()))
    np.testing.assert_allclose(quick_effects, direct_effects, rtol=1e-5, atol=1e-7)
