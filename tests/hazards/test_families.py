"""The hazard families in NumPy, against SciPy, statsmodels and numerical integration."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from statsmodels.api import GLM, PHReg, families
from survival_data import HAZARDS, SURVIVAL, mode, trial

import stancens as sc

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
each_family = pytest.mark.parametrize("name", HAZARDS)
ROW = pd.DataFrame({"x": [0.7], "arm": "drug", "site": "north", "z": 20.0})


def value(answer):
    return answer["estimate"].to_numpy()


@each_family
@pytest.mark.parametrize("terms", ["x + arm", "tve(x) + arm + strata(site)"])
def test_every_answer_follows_from_the_hazard(name, terms):
    prediction = sc.Regression(SURVIVAL + terms, trial(), HAZARDS[name]).fit("map").predict(ROW)
    times = np.union1d(np.geomspace(1e-9, 12, 3000), [1, 1 + 1e-9, 2, 2 + 1e-9, 6])
    hazard, survival = value(prediction.hazard(times)), value(prediction.survival(times))
    assert (hazard >= 0).all()
    accrued = integrate.cumulative_trapezoid(hazard, times, initial=0)
    np.testing.assert_allclose(np.log(survival[0] / survival), accrued, 1e-4, 1e-6)
    later = (times >= 2) & (times <= 6)
    remaining = survival[later] / survival[later][0]
    for discount in (0, 0.1):
        area = integrate.trapezoid(remaining * np.exp(-discount * (times[later] - 2)), times[later])
        assert value(prediction.rmst(6, given=2, discount=discount)) == pytest.approx(area, rel=1e-4)
    quantiles = value(prediction.quantile([0.01, 0.5, 0.9], given=2))
    np.testing.assert_allclose(value(prediction.cdf(quantiles, given=2)), [0.01, 0.5, 0.9], rtol=1e-6)
    assert value(prediction.mean(given=2)) == pytest.approx(
        2 + value(prediction.rmst(1e7, given=2)), rel=1e-3
    )


@pytest.mark.parametrize(
    ("hazard", "time"),
    [
        ("weibull_ph", "weibull"),
        (sc.RoystonParmar(1, scale="odds"), "loglogistic"),
        (sc.RoystonParmar(1, scale="normal"), "lognormal"),
    ],
)
def test_a_straight_spline_is_an_accelerated_failure_time_model(hazard, time):
    one, other = (mode(SURVIVAL + "x + arm", trial(), family) for family in (hazard, time))
    pd.testing.assert_series_equal(one.criteria(), other.criteria(), rtol=1e-6)
    estimates = other.summary()["mean"]
    assert one.summary().loc["x", "mean"] == pytest.approx(-estimates["x"] / estimates["sigma"], rel=1e-3)


def test_gompertz_is_scipys():
    data = trial()
    fit = mode(SURVIVAL + "x", data, "gompertz")
    intercept, slope, shape = fit.summary()["mean"]
    rows = stats.gompertz(np.exp(intercept + slope * data["x"]) / shape, scale=1 / shape)
    expected = np.where(data["status"], rows.logpdf(data["time"]), rows.logsf(data["time"])).sum()
    assert fit.criteria()["log_lik"] == pytest.approx(expected)
    np.testing.assert_allclose(value(fit.predict().median()), rows.median())


def test_under_a_negative_gompertz_shape_some_never_fail():
    data = trial()
    data.loc[data["time"] > 1.5, ["time", "status"]] = 8, 0
    prediction = mode(SURVIVAL + "1", data, "gompertz").predict(ROW)
    assert value(prediction.survival(1e9)) == pytest.approx(1 - data["status"].mean(), abs=0.03)
    with pytest.warns(sc.StancensWarning):
        assert np.isinf(value(prediction.mean()))


def test_piecewise_is_a_poisson_regression():
    data = trial()
    pieces = pd.concat(
        data.assign(
            piece=k, exposure=data["time"].clip(a, b) - a, status=data["status"] * (data["time"] <= b)
        )
        for k, (a, b) in enumerate([(0, 1), (1, 2), (2, 99)])
    ).query("exposure > 0")
    poisson = GLM.from_formula(
        "status ~ C(piece) + x", pieces, family=families.Poisson(), exposure=pieces["exposure"].to_numpy()
    ).fit()
    found = (
        mode(SURVIVAL + "x", data, sc.Piecewise([1, 2]))
        .summary()
        .loc[["Intercept", "piece_2", "piece_3", "x"]]
    )
    np.testing.assert_allclose(found["mean"], poisson.params, atol=1e-4)
    np.testing.assert_allclose(found["sd"], poisson.bse, rtol=1e-3)


@pytest.mark.parametrize("stratified", [False, True])
def test_cox_is_near_the_partial_likelihood(stratified):
    data = trial(600)
    data["time"] = np.where(data["time"] > 1, 1 + (data["time"] - 1) * 4, data["time"])  # far from a Weibull
    data["time"] **= 1 + stratified * (data["site"] == "north")
    partial = PHReg(
        data["time"],
        np.c_[data["x"], data["arm"] == "drug"],
        data["status"],
        strata=data["site"] if stratified else None,
    ).fit()
    fit = sc.Regression(SURVIVAL + "x + arm" + " + strata(site)" * stratified, data, "cox").fit("map")
    found = fit.summary().loc[["x", "arm[T.drug]"]]
    assert (np.abs(found["mean"] - partial.params) < 0.3 * partial.bse).all()
    np.testing.assert_allclose(found["sd"], partial.bse, rtol=0.05)


@each_family
@pytest.mark.parametrize("unit", [1 / 365.25, 86400])
def test_the_units_of_time_and_of_predictors_do_not_matter(name, unit):
    def survival(unit):
        data = trial().eval(f"time = time * {unit}\nx = x * {unit} + 10 * {unit}")
        family = sc.Piecewise([unit, 2 * unit]) if name == "piecewise" else HAZARDS[name]
        fit = sc.Regression(SURVIVAL + "x + tve(arm)", data, family).fit("map")
        return value(fit.predict(data.head(5)).survival(2.5 * unit))

    np.testing.assert_allclose(survival(unit), survival(1), atol=3e-3)


@each_family
def test_a_weight_is_a_count_of_rows(name):
    data = trial(150).assign(count=np.arange(150) % 3)
    weighted = sc.Regression(SURVIVAL + "x", data, HAZARDS[name], weights="count").fit("map")
    copied = sc.Regression(SURVIVAL + "x", data.loc[data.index.repeat(data["count"])], HAZARDS[name]).fit(
        "map"
    )
    np.testing.assert_allclose(weighted.summary()["mean"], copied.summary()["mean"], atol=2e-3)


def test_a_spline_that_would_fall_on_a_plateau_does_not():
    data = trial(200)
    data.loc[(data["time"] > 0.8) & (data.index > 3), ["time", "status"]] = 9, 0
    data.loc[:3, ["time", "status"]] = np.c_[[8, 8.2, 8.4, 8.6], np.ones(4)]
    fit = sc.Regression(SURVIVAL + "tve(x)", data, sc.RoystonParmar(4)).fit("map")
    prediction, times = fit.predict(pd.DataFrame({"x": [-30.0, 0, 30]})), np.geomspace(1e-3, 100, 200)
    assert (value(prediction.hazard(times)) >= 0).all()
    assert (np.diff(value(prediction.survival(times)).reshape(3, -1)) <= 0).all()


def test_tve_finds_an_effect_that_wanes():
    rng, data = np.random.default_rng(1), trial(4000)
    rate, accrued = 0.4 * np.exp(-1.0 * (data["arm"] == "drug")), rng.exponential(size=len(data))
    truth = np.where(accrued < rate, accrued / rate, 1 + (accrued - rate) / 0.4)
    data = data.assign(time=np.minimum(truth, 5), status=truth < 5)
    assert sc.Regression(SURVIVAL + "arm + x", data, "cox").fit("map").check_ph().loc[
        "arm", "changes_at"
    ] == pytest.approx(1, abs=0.2)
    ratios = mode(SURVIVAL + "tve(arm)", data, "cox").effects(t=[0.3, 3]).loc["hazard_ratio", "estimate"]
    np.testing.assert_allclose(np.log(ratios), [-1, 0], atol=0.25)


def test_a_cured_share_is_recovered():
    rng, data = np.random.default_rng(1), trial(2000)
    truth = np.where(data["id"] % 10 < 3, np.inf, rng.weibull(1.5, 2000) * np.exp(-data["x"] / 5))
    end = rng.uniform(1, 8, 2000)
    data = data.assign(time=np.minimum(truth, end), status=truth < end)
    for family in ("cox", "royston_parmar"):
        fit = sc.Regression(SURVIVAL + "x + arm", data, family, cure="1").fit("map")
        assert fit.summary().loc["cure", "mean"] == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize(
    ("terms", "family", "error", "message"),
    [
        ("x", lambda: sc.RoystonParmar(knots=[0.1, 50, 60]), sc.DataError, "50, outside the follow-up"),
        ("x", lambda: sc.RoystonParmar(knots=[-2, 0, 1]), sc.ModelError, "not logarithms"),
        ("x", lambda: sc.RoystonParmar(2, knots=[1, 2]), sc.ModelError, "not both"),
        ("x", lambda: sc.RoystonParmar(scale="probit"), sc.ModelError, "normal"),
        ("x", lambda: sc.Piecewise([1, 365]), sc.DataError, "365, outside the follow-up"),
        ("x", lambda: sc.Piecewise([2, 1]), sc.ModelError, "increasing"),
        ("x", lambda: sc.Cox(1000), sc.ModelError, "limit is 50"),
        ("x", lambda: "piecewise", sc.ModelError, "needs its breaks"),
        ("x + strata(status)", lambda: "cox", sc.StancensError, "status"),
        ("x + strata(ward)", lambda: "cox", sc.DataError, "no event in 'quiet'"),
        ("strata(id)", lambda: "cox", sc.DataError, "limit is 50"),
        ("x:strata(site)", lambda: "cox", sc.ModelError, "stand alone"),
        ("tve(x)", lambda: "weibull", sc.ModelError, "baseline hazard"),
        ("tve(x, df=2)", lambda: "gompertz", sc.ModelError, "linear in time"),
        ("0 + x", lambda: "cox", sc.ModelError, "intercept"),
        ("mlp(x)", lambda: "cox", sc.ModelError, "not available"),
    ],
)
def test_what_cannot_be_fitted_is_refused(terms, family, error, message):
    data = trial()
    data["ward"] = np.where((data["status"] == 0) & (data["x"] > 0), "quiet", "busy")
    with pytest.raises(error, match=message):
        sc.Regression(SURVIVAL + terms, data, family())
