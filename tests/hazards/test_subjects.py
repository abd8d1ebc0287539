"""`id=`: cutting follow-up into start-stop rows changes nothing, and a path of predictors is followed."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.api import PHReg
from survival_data import START_STOP, SURVIVAL, mode, quick, split, trial

import stancens as sc

FORMULA = SURVIVAL + "x + arm"


@pytest.fixture(scope="module", params=["royston_parmar", "weibull"])
def pair(request):
    return quick(FORMULA, trial(), request.param), quick(FORMULA, split(trial()), request.param, **START_STOP)


def test_the_posterior_and_its_averages_are_the_same(pair):
    whole, cut = pair
    np.testing.assert_allclose(cut.summary()["mean"], whole.summary()["mean"], atol=0.02)
    for ask in (
        lambda fit: fit.predict(average=True).survival([1, 3]),
        lambda fit: fit.contrast("arm", "control", "drug", "rmst", t=3),
    ):
        np.testing.assert_allclose(ask(cut)["estimate"], ask(whole)["estimate"], atol=0.01)


def test_checks_count_subjects(pair):
    whole, cut = pair
    assert cut.loo().elpd == pytest.approx(whole.loo().elpd, abs=0.5)
    assert cut.loo().se == pytest.approx(whole.loo().se, rel=0.01)
    assert cut.kfold(3).elpd_i.size == cut.pit().values.size == 400
    assert cut.log_score(split(trial(50, 2))).elpd == pytest.approx(
        whole.log_score(trial(50, 2)).elpd, abs=0.3
    )
    assert cut.ppc().ok and cut.pit().ok
    np.testing.assert_allclose(cut.criteria(), whole.criteria(), rtol=1e-3)
    np.testing.assert_allclose(cut.residuals().sort_index(), whole.residuals(), atol=0.05, rtol=0.03)
    np.testing.assert_allclose(cut.check_ph()["chisq"], whole.check_ph()["chisq"], atol=0.05, rtol=0.03)
    np.testing.assert_allclose(
        cut.validate(split(trial(200, 2)), 2), whole.validate(trial(200, 2), 2), atol=0.003
    )


def test_arviz_is_given_subjects(pair):
    assert pair[1].to_arviz()["log_likelihood"]["time"].shape[-1] == 400


def switching():
    """Everyone who lasts to time 1 then has x raised by 1, if their id is even."""
    data = trial(600)
    switch = (data["time"] > 1) & (data["id"] % 2 == 0)
    later = data[switch].assign(start=1.0, x=data["x"] + 1)
    data.loc[switch, ["time", "status"]] = 1, 0
    return pd.concat([data.assign(start=0.0), later], ignore_index=True)


def test_a_predictor_that_changes_is_near_the_partial_likelihood():
    data = switching()
    partial = PHReg(data["time"], data[["x"]], data["status"], entry=data["start"] + 1e-9).fit()
    found = sc.Regression(SURVIVAL + "x", data, "cox", **START_STOP).fit("map").summary().loc["x", "mean"]
    assert abs(found - partial.params[0]) < 0.3 * partial.bse[0]


def test_a_path_multiplies_the_survival_of_its_parts():
    fit = mode(SURVIVAL + "x", switching(), "royston_parmar", **START_STOP)
    path = pd.DataFrame({"id": ["b", "a", "a"], "start": [0, 1.5, 0], "x": [0.0, 2, 0]})
    prediction = fit.predict(path, path=True)
    before, after = (fit.predict({"x": [x]}) for x in (0.0, 2.0))
    expected = before.survival(1.5)["estimate"].item() * after.survival(3, given=1.5)["estimate"].item()
    assert prediction.survival(3).loc["a", "estimate"] == pytest.approx(expected)
    assert prediction.median().loc["b", "estimate"] == pytest.approx(before.median()["estimate"].item())
    assert prediction.hazard(3).loc["a", "estimate"] == pytest.approx(after.hazard(3)["estimate"].item())


@pytest.mark.parametrize(("family", "options"), [("weibull", {}), ("cox", {"cure": "1"})])
def test_a_model_that_cannot_follow_changing_predictors_refuses_them(family, options):
    with pytest.raises(sc.StancensError, match="'x'"):
        sc.Regression(SURVIVAL + "x", switching(), family, **START_STOP, **options)


def test_overlapping_rows_are_an_error():
    data = split(trial())
    with pytest.raises(sc.DataError, match="overlaps"):
        sc.Regression(FORMULA, pd.concat([data, data.head(1)]), "cox", **START_STOP)
    with pytest.raises(sc.DataError, match=r"\(1 \| id\)"):
        sc.Regression(FORMULA, data, "cox", id="id")


def test_rows_of_one_subject_are_not_simulated_as_if_independent(pair):
    model = pair[1].model
    with pytest.raises(sc.ModelError, match="cannot be simulated"):
        model.simulate(pair[1].summary()["mean"].to_dict(), censoring={"right": 9})
    with pytest.raises(sc.ModelError, match="simulate="):
        sc.calibrate(model, censoring={"right": 9})


def test_sampling_weights_give_robust_errors_by_subject():
    data = trial().assign(w=np.random.default_rng(0).uniform(0.5, 3, 400))
    options = {"weights": "w", "weight_kind": "sampling"}
    whole = mode(FORMULA, data, "weibull_ph", **options).summary()
    cut = mode(FORMULA, split(data), "weibull_ph", **options, **START_STOP).summary()
    np.testing.assert_allclose(cut[["mean", "sd"]], whole[["mean", "sd"]], rtol=0.02)
