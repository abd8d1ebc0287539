"""`background=` and life tables, against sums that are written out here."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate
from survival_data import SURVIVAL, mode, quick, trial

import stancens as sc

AGES = np.arange(40, 101)
TABLE = pd.concat(
    pd.DataFrame({"age": AGES, "arm": arm, "rate": factor * np.exp((AGES - 100) / 10)})
    for arm, factor in (("control", 0.6), ("drug", 0.4))
)


def registry(n=3000):
    """`trial`, with other deaths at a known rate."""
    rng, data = np.random.default_rng(2), trial(n)
    rate = np.exp(data["z"] / 10 - 4)
    other = rng.exponential(1 / rate)
    return data.assign(
        rate=rate, time=np.minimum(data["time"], other), status=data["status"] | (other < data["time"])
    )


def test_the_excess_hazard_is_recovered():
    data = registry()
    fit = mode(SURVIVAL + "x + arm", data, "weibull_ph", background="rate")
    found = fit.summary().loc[["x", "arm[T.drug]", "shape"]]
    assert (np.abs(found["mean"] - [0.5, -0.6, 1.3]) < 3 * found["sd"]).all()
    hazard, survival = (getattr(fit.predict(), name)("time")["estimate"] for name in ("hazard", "survival"))
    expected = data["status"] * np.log(hazard + data["rate"]) + np.log(survival)
    assert fit.criteria()["log_lik"] == pytest.approx(expected.sum())
    assert fit.check_ph().loc["global", "p_value"] > 0.01
    assert fit.residuals().sum() == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("rate", [-0.1, np.nan, np.inf])
def test_an_impossible_rate_is_refused(rate):
    data = registry(100)
    data.loc[data["status"].idxmax(), "rate"] = rate
    with pytest.raises(sc.DataError, match="'rate'"):
        sc.Regression(SURVIVAL + "x", data, "cox", background="rate")


def test_a_check_that_would_need_the_whole_life_table_is_refused():
    fit = quick(SURVIVAL + "x", registry(400), "weibull", background="rate")
    assert np.isfinite(fit.loo().elpd)
    for check in (fit.ppc, fit.pit, fit.impute, lambda: fit.validate(t=2)):
        with pytest.raises(sc.ModelError, match="background"):
            check()


@pytest.mark.parametrize("options", [{}, {"cure": "1", "priors": {"cure": sc.priors.Beta(20, 80)}}])
def test_a_life_table_adds_its_hazard_by_attained_age(options):
    fit = sc.Regression(SURVIVAL + "x + arm", registry(), "weibull", background="rate", **options).fit("map")
    row, times = pd.DataFrame({"x": [-2.0], "arm": "drug", "age": 78.5}), np.linspace(0, 60, 2401)
    middles = np.minimum(np.floor(78.5 + (times[1:] + times[:-1]) / 2), 100)
    accrued = np.append(0, np.cumsum(0.4 * np.exp((middles - 100) / 10) * np.diff(times)))
    expected = fit.predict(row).survival(times)["estimate"].to_numpy() * np.exp(-accrued)
    prediction = fit.predict(row, life_table=sc.LifeTable(TABLE, year=1))
    np.testing.assert_allclose(prediction.survival(times[::200])["estimate"], expected[::200])
    assert prediction.mean()["estimate"].item() == pytest.approx(
        integrate.trapezoid(expected, times), rel=1e-4
    )
    median = np.interp(-0.5, -expected, times)
    assert prediction.median()["estimate"].item() == pytest.approx(median, rel=1e-4)


@pytest.mark.parametrize(
    ("table", "row", "message"),
    [
        (TABLE, {"age": 20}, "outside the life table"),
        (TABLE, {"age": 70 * 365}, "in years"),
        (TABLE.query("arm == 'control'"), {}, "no rates for 'drug'"),
        (TABLE.assign(rate=TABLE["rate"] * 1e5), {}, "one person and one year"),
        (TABLE.drop(columns="arm"), {}, "repeats an age"),
        (TABLE.iloc[1:], {}, "same ages"),
    ],
)
def test_a_life_table_that_does_not_fit_is_refused(table, row, message):
    fit = mode(SURVIVAL + "arm", trial(), "weibull")
    with pytest.raises(sc.DataError, match=message):
        fit.predict(pd.DataFrame([{"arm": "drug", "age": 70} | row]), life_table=sc.LifeTable(table, year=1))


def test_answers_say_when_they_leave_out_background_deaths():
    fit = mode(SURVIVAL + "x + arm", registry(), "weibull", background="rate")
    row = pd.DataFrame({"x": [0.0], "arm": "drug", "age": 70})
    assert "net of background" in fit.predict(row).survival(1).columns.name
    assert "net" not in fit.predict(row, life_table=sc.LifeTable(TABLE, year=1)).survival(1).columns.name
    with pytest.raises(sc.ModelError, match="cannot be simulated"):
        fit.model.simulate(fit.summary()["mean"].to_dict(), censoring={"right": 5})
