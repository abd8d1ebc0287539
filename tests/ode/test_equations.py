"""Equations mean what they say: their arithmetic, their jumps, their zeros and their failures."""

import json
import os

import numpy as np
import pandas as pd
import pytest
from ode.models import QUIET, at, curve, log_density, rows
from scipy import stats

import stancens as sc

# At t = 1.
ARITHMETIC = {
    "(t < 14) / 2": 0.5,
    "(1 + 2) / 4": 0.75,
    "(t < 14) / (1 + (t < 14))": 0.5,
    "-1 / -(2)": 0.5,
    "(t > 0 ? 3 : 1) / 2 / 2": 0.75,
    "!(t > 1) / 2 + !0 / 4": 0.75,
    "7 % 4 / 2 + 7 %/% 2 / 2": 3,
    "abs(-3) /* halved */ / min(2, 5)": 1.5,
    "size([1, 2, 3]) ./ 2": 1.5,
    "2^(1 / 2) * 2^((1) / 2)": 2,
    "60 * 60 * 24 * 365 * 100": 3_153_600_000,
    "3000000000 + 2000000000": 5e9,
}


def awkward(**options):
    """`x` integrates local arithmetic, `pulse` three short inputs, and `wild` is 1 / (1 / start - k t)."""
    return sc.OdeModel(
        """
        int n = 3;
        real share = 1;
        share /= n - 1;
        ddt_x = share;
        for (i in 1:n %/% 2 + 1) ddt_x += i / n;
        ddt_pulse = 100 * ((t > 10 && t <= 10.01) + late + step(t - 30) * (30.01 > t));
        ddt_wild = k * wild^2;
        """,
        rows([0.1, 0.2]),
        time="time",
        states={"x": sc.State(0), "pulse": sc.State(0), "wild": sc.State("start", positive=True)},
        parameters={"k": sc.Shared(1e-6), "on": sc.Shared(20), "start": sc.Constant(1)},
        derived={f"a{i}": text for i, text in enumerate(ARITHMETIC)}
        | {"late": "t >= on && t - on < 1 / 100"},
        observations=sc.Observation("y", mu="wild", sigma=1),
        **options,
    )


def test_arithmetic_is_that_of_real_numbers():
    found = at(awkward()).trajectories([1]).set_index("name")["estimate"]
    assert {text: found[f"a{i}"] for i, text in enumerate(ARITHMETIC)} == pytest.approx(ARITHMETIC)
    assert found["x"] == pytest.approx(1 / 2 + 1 / 3 + 2 / 3)


def test_a_model_saved_with_whole_division_keeps_the_equations_that_it_was_fitted_with():
    model = awkward()
    stored = json.loads(json.dumps(model.to_dict()))
    assert sc.OdeModel.from_dict(stored, model.data).stan_code == model.stan_code
    del stored["system"]["real_division"]
    code = sc.OdeModel.from_dict(stored, model.data).stan_code
    assert "= (1 + 2) / 4;" in code and "< 1.0 / 100" in code


def test_a_short_pulse_is_not_stepped_over():
    fit = at(awkward())
    assert curve(fit, "pulse", [100]) == pytest.approx(3)
    assert curve(fit, "pulse", [15, 20.005, 25]) == pytest.approx([1, 1.5, 2])


def growing(spread):
    return awkward(priors={"k": sc.priors.LogNormal(0, spread), "on": sc.priors.LogNormal(3, 0.01)})


@pytest.mark.parametrize(
    ("source", "spread", "last"), [("fit", 0.01, 5), ("fit", 0.3, 1), ("fit", 0.3, 0.5), ("prior", 0.01, 5)]
)
def test_a_state_that_grows_without_limit_is_a_quick_error(source, spread, last):
    model = growing(spread)
    fit = model.fit("laplace", **QUIET) if source == "fit" else model.sample_prior(**QUIET)
    assert curve(fit, "wild", [0.2]) == pytest.approx(1 / (1 - 0.2), rel=0.01)
    start = sum(os.times()[:4])
    with pytest.raises(sc.ModelError, match=f"as far as t = {last}, .*grows without limit"):
        fit.trajectories([0.1, 0.2, last])
    assert sum(os.times()[:4]) - start < 5


def test_a_prior_may_hold_values_that_cannot_be_solved():
    fit = growing(0.3).sample_prior(250, **QUIET)
    k = fit.draws()["k"]
    with pytest.warns(sc.ConvergenceWarning, match=f"under {(k > 2).sum()} of 1,000 draws"):
        assert curve(fit, "wild", [0.5]) == pytest.approx(1 / (1 - 0.5 * k[k < 2].median()), rel=1e-4)


def proportional(data, **changes):
    """A dose at time 0, seen with proportional errors of three shapes."""
    families = {"y": "normal", "u": "logistic", "v": sc.StudentT(4)}
    outcomes = {name: f"limits({name}, left=1)" for name in families} | changes
    return sc.OdeModel(
        "ddt_A = -k * A;",
        data,
        time="time",
        states={"A": sc.State(0)},
        parameters={"k": sc.Shared(0.3), "s": sc.Shared(0.2)},
        observations=[
            sc.Observation(outcomes[name], family, mu="A", sigma=sigma)
            for (name, family), sigma in zip(
                families.items(), ["s * A", "sqrt((s * A)^2)", "s * A^0.9"], strict=True
            )
        ][::-1],
        doses=pd.DataFrame({"time": [0], "state": "A", "amount": 100}),
        solver="rk45",
        priors="flat",
    )


@pytest.fixture(scope="module")
def samples():
    """The first row is before the dose."""
    time = np.r_[0, np.arange(1.0, 13)]
    noise = 1 + 0.15 * np.random.default_rng(1).normal(size=(3, 13))
    y, u, v = np.maximum(100 * np.exp(-0.3 * time) * (time > 0) * noise, 1)
    return pd.DataFrame({"time": time, "y": y, "u": u, "v": v})


def test_a_row_below_the_limit_is_certain_where_a_proportional_error_vanishes(samples):
    points = np.random.default_rng(2).normal(0, 0.3, (4, 2))
    with_row, without = (log_density(proportional(data), points) for data in (samples, samples[1:]))
    assert np.c_[with_row] == pytest.approx(np.c_[without], rel=1e-6)
    fit = proportional(samples).fit(chains=2, **QUIET)
    assert fit.diagnostics.ok and np.isfinite(fit.loo().elpd)
    assert np.isfinite(fit.pit().p_value) and np.isfinite(fit.ppc().p_value)
    k, s = fit.draws().loc[0, ["k", "s"]]
    A = 100 * np.exp(-k * samples["time"][1:])
    for source in ("python", "stan"):
        found = fit.log_lik(source).to_numpy()[0, 0].reshape(3, -1)
        assert found[:, 0] == pytest.approx(0, abs=1e-12)
        assert found[2, 1:] == pytest.approx(stats.norm.logpdf(samples["y"][1:], A, s * A), abs=1e-4)
    assert fit.predict(outcome="y").cdf(1).iloc[0].tolist() == [1, 1, 1]
    assert fit.model.simulate(seed=1).loc[0, "y"] == 1


@pytest.mark.parametrize(("outcome", "value"), [("y", 0), ("y", 2), ("limits(y, right=500)", 500)])
def test_a_row_that_a_vanished_error_cannot_give_is_named(samples, outcome, value):
    data = samples.assign(y=samples["y"].mask(samples["time"] == 0, value))
    with pytest.raises(sc.DataError, match="cannot have given row 0"):
        proportional(data, y=outcome).fit(**QUIET)
