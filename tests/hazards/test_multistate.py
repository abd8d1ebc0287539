"""Competing risks and multi-state models, against statsmodels, the matrix exponential and known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, linalg
from statsmodels.duration.survfunc import CumIncidenceRight
from survival_data import COMPETING, SURVIVAL, TRANSITION, competing, mode, stays

import stancens as sc

STATES, TIMES = ["well", "ill", "dead"], [0.5, 2.0, 6.0]
QUICK = {"method": "laplace", "seed": 1, "draws": 250, "progress": False}


@pytest.fixture(scope="module")
def markov():
    """A fit with constant hazards, and its generator at x = 1."""
    fit = sc.MultiState(TRANSITION + "x", stays(), "exponential", id="id").fit("map")
    estimates, generator = fit.summary()["mean"], np.zeros((3, 3))
    for move in fit.model.moves:
        cell = tuple(map(STATES.index, move.split(">")))
        generator[cell] = np.exp(-estimates[f"{move}:Intercept"] - estimates[f"{move}:x"])
    return fit, generator - np.diag(generator.sum(axis=1))


@pytest.fixture(scope="module")
def risks():
    return sc.MultiState(COMPETING + "x + arm", competing(), "weibull_ph").fit(**QUICK)


def by_state(answer):
    return answer["estimate"].droplevel(0).unstack("state").reindex(columns=STATES).to_numpy()


def test_state_probabilities_are_the_matrix_exponential(markov):
    fit, generator = markov
    truth = [-np.log(0.3), -0.5, -np.log(0.05), 0, -np.log(0.2), 0, -np.log(0.4), 0]
    assert (np.abs(fit.summary()["mean"] - truth) < 3 * fit.summary()["sd"]).all()
    prediction = fit.predict({"x": [1.0]})
    expected = [linalg.expm(generator * t)[0] for t in TIMES]
    np.testing.assert_allclose(by_state(prediction.occupancy(TIMES)), expected, atol=1e-4)
    found = by_state(prediction.occupancy(5, given=2, start="ill"))[0]
    np.testing.assert_allclose(found, linalg.expm(generator * 3)[1], atol=1e-4)
    area = integrate.quad_vec(lambda t: np.exp(-0.1 * t) * linalg.expm(generator * t)[0], 0, 6)[0]
    np.testing.assert_allclose(by_state(prediction.time_in_state(6, discount=0.1))[0], area, rtol=3e-4)
    ever_ill = linalg.expm(generator * [[1], [0], [0]] * 6)[0, 1]
    assert prediction.incidence(6, state="ill")["estimate"].item() == pytest.approx(ever_ill, abs=1e-4)


def test_each_cause_is_a_regression_with_the_others_censored():
    data = competing()
    model = sc.MultiState(
        COMPETING + "x",
        data,
        {"relapse": "gompertz", "death": "lognormal"},
        terms={"relapse": "arm"},
        priors="flat",
    )
    found = model.fit("map").summary()["mean"]
    for cause, terms, family in (("relapse", "arm", "gompertz"), ("death", "x", "lognormal")):
        alone = mode(SURVIVAL + terms, data.assign(status=data["cause"] == cause), family).summary()["mean"]
        np.testing.assert_allclose(found[f"{cause}:" + alone.index], alone, atol=1e-5)


def test_aalen_johansen_is_statsmodels_and_the_fit_is_near_it(risks):
    data = competing()
    other = CumIncidenceRight(data["time"], data["cause"].map({"censored": 0, "relapse": 1, "death": 2}))
    found = sc.nonparametric(COMPETING + "1", data, times=TIMES)
    fitted = risks.predict(average=True).incidence(TIMES)["estimate"]
    for k, cause in enumerate(["relapse", "death"]):
        np.testing.assert_allclose(
            found.loc[cause, "estimate"], other.cinc[k][other.times.searchsorted(TIMES) - 1]
        )
        assert (np.abs(fitted[cause] - found.loc[cause, "estimate"]) < 2 * found.loc[cause, "se"]).all()


def test_a_contrast_is_the_difference_of_two_averages(risks):
    data = risks.model.data
    drug, control = (
        risks.predict(data.assign(arm=arm), True, draws=True).incidence(4) for arm in ("drug", "control")
    )
    found = risks.contrast("arm", "control", "drug", "incidence", t=4, draws=True)
    np.testing.assert_allclose(np.ravel(found), np.ravel(drug - control), atol=2e-4)


def test_scores_and_checks_count_subjects(risks):
    fit = sc.MultiState(TRANSITION + "x", stays(), "exponential", id="id").fit(**QUICK)
    for one, count in ((risks, 500), (fit, 400)):
        loo, folds = one.loo(), one.kfold(5)
        assert loo.elpd_i.size == folds.elpd_i.size == count
        assert loo.elpd == pytest.approx(folds.elpd, abs=8)
        assert loo.elpd == pytest.approx(-one.criteria()["aic"] / 2, abs=2)
        assert one.log_score(one.model.data).elpd == pytest.approx(loo.elpd + loo.p)
        assert one.ppc().ok
    assert set(risks.check_ph().index.get_level_values("transition")) == {"relapse", "death"}


def test_the_check_fails_a_wrong_model_and_says_where():
    check = sc.MultiState(COMPETING + "x + arm", competing(2000), "exponential").fit(**QUICK).ppc()
    assert not check.ok and "death" in repr(check)


def test_arviz_is_given_subjects(risks):
    (values,) = risks.to_arviz()["log_likelihood"].data_vars.values()
    assert values.shape[-1] == 500


def test_prior_draws_predict():
    prior = sc.MultiState(COMPETING + "x", competing(), "cox").sample_prior(20, seed=1)
    shares = prior.predict({"x": [0.0]}, draws=True).occupancy(2)
    np.testing.assert_allclose(np.reshape(shares.to_numpy(), (80, -1)).sum(axis=1), 1, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_index_and_types_of_the_rows_do_not_matter(markov, seed):
    data = stays().sample(frac=1, random_state=seed).set_axis([f"r{k % 7}" for k in range(len(stays()))])
    data = data.astype(dict.fromkeys(["from", "to", "id"], ("category", "string", object)[seed]))
    data["to"] = data["to"].map(lambda label: " Censored" if label == "censored" else label)
    fit = sc.MultiState(TRANSITION + "x", data, "exponential", id="id").fit("map")
    pd.testing.assert_frame_equal(fit.summary(), markov[0].summary(), atol=1e-5)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"stop": -1.0}, {}, "ends before it starts"),
        ({"to": "Ill"}, {}, "letter case"),
        ({"to": "well"}, {}, "the state that it is in"),
        ({"to": "il"}, {}, "another state"),
        ({"from": None}, {}, "missing or unknown"),
        ({"to": None}, {}, "name that label as censored="),
        ({}, {"moves": ["well>ill", "well>dead", "ill>dead"]}, "ill>well"),
        ({}, {"terms": {"well>lost": "1"}}, "no row has that event"),
        ({}, {"id": None}, "needs id="),
    ],
)
def test_bad_stays_are_refused(change, options, message):
    data = stays(60)
    for column, value in change.items():
        data.loc[(data["to"] == "ill").idxmax(), column] = value
    with pytest.raises(sc.StancensError, match=message):
        sc.MultiState(TRANSITION + "x", data, "weibull", **{"id": "id"} | options)


def test_a_regression_points_competing_causes_to_multistate():
    for formula in (COMPETING + "x", "survival(time, cause) ~ x"):
        with pytest.raises(sc.StancensError, match="MultiState"):
            sc.Regression(formula, competing(), "weibull")
    fit = mode("survival(time, cause == 'death') ~ x", competing(), "weibull")
    with pytest.warns(sc.StancensWarning, match="MultiState"):
        fit.predict().cdf(3)


def test_a_model_is_fitted_to_each_subset():
    def build(rows):
        return sc.MultiState(COMPETING + "x", rows, "weibull")

    data = competing()
    fits, alone = sc.fit_each(build, data, "arm", method="map"), build(data[data["arm"] == "drug"]).fit("map")
    pd.testing.assert_frame_equal(fits["drug"].summary(), alone.summary(), atol=1e-5)
    with pytest.raises(sc.ModelError, match="simulate="):
        sc.calibrate(alone.model)


@pytest.mark.long
def test_the_check_seldom_fails_a_right_model_and_often_a_wrong_one():
    def share_failed(formula, make, family, **options):
        models = (sc.MultiState(formula, make(300, seed), family, **options) for seed in range(60))
        return np.mean([not model.fit("laplace", seed=1, draws=250).ppc().ok for model in models])

    right = share_failed(TRANSITION + "x", stays, "exponential", id="id")
    wrong = share_failed(COMPETING + "x + arm", competing, "exponential")
    print(right, wrong)
    assert right <= 0.1 and wrong >= 0.5
