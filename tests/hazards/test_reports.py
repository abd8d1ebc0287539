"""What goes into a paper: curves, residuals, validation, tables, averages of fits, and figures."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from statsmodels.api import PHReg, SurvfuncRight
from survival_data import COMPETING, SURVIVAL, competing, mode, quick, trial

import stancens as sc

FORMULA = SURVIVAL + "x + arm"


@pytest.fixture(scope="module")
def fits():
    return {name: quick(FORMULA, trial(), name) for name in ("royston_parmar", "lognormal", "weibull")}


@pytest.fixture
def ax():
    plt.switch_backend("agg")
    yield plt.subplots(1, 2)[1][1]
    plt.close("all")


def test_kaplan_meier_is_statsmodels():
    data = trial().round({"time": 1}).query("time > 0")
    table = sc.nonparametric(SURVIVAL + "arm", data)
    for arm, rows in data.groupby("arm"):
        other = SurvfuncRight(rows["time"], rows["status"])
        expected = np.c_[other.n_risk, other.surv_prob, np.nan_to_num(other.surv_prob_se)]
        np.testing.assert_allclose(table.loc[arm, ["at_risk", "estimate", "se"]], expected)


def test_turnbull_is_near_the_estimate_from_exact_times():
    data = trial(1000)
    data = data.assign(
        lower=np.floor(data["time"]), upper=np.where(data["status"], np.ceil(data["time"]), np.inf)
    )
    found, exact = (
        sc.nonparametric(left + " ~ 1", data, [1, 2])
        for left in ("interval(lower, upper)", "survival(time, status)")
    )
    np.testing.assert_allclose(found["estimate"], exact["estimate"], atol=0.025)
    np.testing.assert_allclose(found["se"], exact["se"], rtol=0.25)


def test_residuals_are_near_those_of_the_partial_likelihood():
    data = trial()
    fit = sc.Regression(SURVIVAL + "x", data, "cox").fit("map")
    other = PHReg(data["time"], data[["x"]], data["status"]).fit()
    expected = data["status"] + np.log(fit.predict().survival("time")["estimate"])
    np.testing.assert_allclose(fit.residuals(), expected, atol=1e-9)
    deviance = np.sign(expected) * np.sqrt(
        -2
        * (
            expected
            + data["status"] * np.log(data["status"] - expected + 1e-300 * (1 - data["status"])).fillna(0)
        )
    )
    np.testing.assert_allclose(fit.residuals("deviance"), deviance, atol=1e-6)
    found = fit.residuals("schoenfeld")["x"].droplevel("t").sort_index()
    np.testing.assert_allclose(found, other.schoenfeld_residuals[data["status"] == 1, 0], atol=0.02)


def test_check_ph_has_the_right_size():
    values = [
        mode(FORMULA, trial(150, seed), "weibull_ph").check_ph().loc["global", "p_value"]
        for seed in range(60)
    ]
    assert 0.35 < np.mean(values) < 0.65 and np.sum(np.less(values, 0.05)) < 8


def test_validation_on_folds_is_near_that_on_new_rows(fits):
    fit, new = fits["weibull"], trial(3000, seed=2)
    scores = fit.validate(new, [1, 3])
    survival = fit.predict(new, draws=True).survival(3).mean(["chain", "draw"]).to_numpy()
    expected = sc.metrics.brier_score(survival, sc.survival(new["time"], new["status"]), 3)
    assert scores.loc[3, "brier"] == pytest.approx(expected, abs=1e-3)
    assert (scores["brier"] < scores["brier_null"]).all() and (scores[["auc", "uno_c"]] > 0.6).all(axis=None)
    np.testing.assert_allclose(fit.validate(t=[1, 3], k=5), scores, atol=0.06)
    with pytest.raises(sc.StancensError, match="follow-up"):
        fit.validate(new, 50)


def test_an_average_mixes_its_fits(fits):
    def curve(fit):
        return fit.predict({"x": [0], "arm": ["drug"]}, draws=True).survival(15).mean().item()

    mixed = sc.average(fits, {"royston_parmar": 0, "lognormal": 1, "weibull": 3})
    assert curve(mixed) == pytest.approx(
        curve(fits["lognormal"]) / 4 + curve(fits["weibull"]) * 0.75, rel=0.03
    )
    stacked = sc.average(fits)
    assert stacked.weights["lognormal"] < 0.3 and stacked.weights.sum() == pytest.approx(1)
    assert stacked.contrast("arm", "control", "drug", "rmst", t=5)["lower"].item() > 0
    with pytest.raises(sc.DataError, match="same data"):
        sc.average([fits["weibull"], quick(FORMULA, trial(seed=2), "weibull")])


def test_tables_and_printed_fits_show_ratios(fits):
    table = sc.table(fits, ratios=True)
    expected = np.exp(fits["royston_parmar"].draws()["x"].median())
    assert table.loc["x", ("royston_parmar", "hazard ratio", "estimate")] == pytest.approx(expected, rel=1e-3)
    assert table.loc["x", ("weibull", "time ratio", "upper")] < 1
    assert sc.table(fits).loc["sigma"].isna().sum() == 3
    assert (
        "hazard ratio" in repr(fits["royston_parmar"]).lower()
        and "time ratio" in repr(fits["weibull"]).lower()
    )


def test_a_cox_baseline_does_not_crowd_out_the_effects():
    fit = sc.Regression(SURVIVAL + "tve(x) + strata(site)", trial(), "cox").fit("map")
    assert "tve(x)[3]" in repr(fit) and "baseline_1" not in repr(fit) + sc.table([fit]).to_string()
    assert "baseline_1[north]" in fit.summary().index


def test_effects_by_subgroup_follow_the_interaction():
    fit = mode(SURVIVAL + "arm * site", trial(), "weibull_ph")
    estimates = fit.summary()["mean"]
    expected = estimates["arm[T.drug]"] + np.array([0, estimates["arm[T.drug]:site[T.south]"]])
    found = fit.effects("arm", by="site").xs("hazard_ratio", level="quantity")["estimate"]
    np.testing.assert_allclose(found, np.exp(expected))


FIGURES = {
    "survival": lambda fit, ax: fit.plot_survival("arm", until=15, given=1, ax=ax),
    "hazard": lambda fit, ax: fit.plot_hazard("arm", ax=ax),
    "hazard ratio": lambda fit, ax: fit.plot_hazard_ratio("arm", ax=ax),
    "subgroups": lambda fit, ax: fit.plot_subgroups("arm", "control", "drug", [trial()["site"], "x"], ax=ax),
    "calibration": lambda fit, ax: fit.plot_calibration(trial(seed=2), 2, ax=ax),
    "fits": lambda fit, ax: sc.plot_fits(
        {"one": fit, "$two$": sc.average([fit, fit], [1, 1])}, until=15, ax=ax
    ),
    "states": lambda _, ax: (
        sc.MultiState(COMPETING + "x", competing(), "weibull").fit("map").plot_states(ax=ax)
    ),
}


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_draws_on_the_given_axes(fits, name, ax):
    open_before = plt.get_fignums()
    figure = FIGURES[name](fits["royston_parmar"], ax)
    figure.canvas.draw()
    assert figure is ax.figure and plt.get_fignums() == open_before
    assert ax.has_data() and not figure.axes[0].has_data() and ax.get_xlabel()


def test_the_drawn_hazard_ratio_is_the_coefficient(fits, ax):
    fit = fits["royston_parmar"]
    fit.plot_hazard_ratio("arm", ax=ax)
    curve = max((line.get_ydata() for line in ax.lines), key=len)
    np.testing.assert_allclose(curve, np.exp(fit.draws()["arm[T.drug]"].median()), rtol=0.02)


def test_a_failed_check_says_when():
    data = trial(1500)
    check = quick(
        FORMULA, data.assign(time=np.where(data["time"] > 2, data["time"] ** 3 / 4, data["time"])), "weibull"
    ).ppc()
    assert not check.ok and any(check.places)
    assert isinstance(check.table, pd.DataFrame) and "time" in repr(check)
