import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stancens as sc


def effect(fit, quantity, term):
    return fit.effects().loc[(quantity, term), "estimate"]


def test_tobit_effects_match_their_closed_forms(fit_at, trial):
    model = sc.Regression("limits(score, left=0) ~ age + arm", trial)
    table = fit_at(model, Intercept=-2, age=0.05, sigma=1.3, **{"arm[T.drug]": 0.4}).effects()["estimate"]
    control = (-2 + 0.05 * trial["age"]) / 1.3
    z = control + 0.4 / 1.3 * (trial["arm"] == "drug")
    density, above = stats.norm.pdf(z), stats.norm.cdf(z)
    mills = density / above

    def recorded(z):
        return 1.3 * np.mean(z * stats.norm.cdf(z) + stats.norm.pdf(z))

    expected = {
        ("latent_mean", "age"): 0.05,
        ("recorded_mean", "age"): 0.05 * above.mean(),
        ("uncensored_mean", "age"): 0.05 * np.mean(1 - mills * (z + mills)),
        ("prob_censored", "age"): -0.05 / 1.3 * density.mean(),
        ("latent_mean", "arm: drug vs control"): 0.4,
        ("recorded_mean", "arm: drug vs control"): recorded(control + 0.4 / 1.3) - recorded(control),
    }
    assert {key: table[key] for key in expected} == pytest.approx(expected, rel=1e-5)


def test_ratios_match_the_coefficients(weibull):
    table, draws = weibull.effects(prob=0.8), weibull.draws()
    for term, name in (("age", "age"), ("arm: drug vs control", "arm[T.drug]")):
        for quantity, log in (("time_ratio", draws[name]), ("hazard_ratio", -draws[name] / draws["sigma"])):
            np.testing.assert_allclose(table.loc[quantity, term], np.exp(log).quantile([0.5, 0.1, 0.9]), 1e-7)


def test_ratios_are_given_only_where_constant(fit_at, trial):
    values = {"Intercept": 4, "age": -0.02, "arm[T.drug]": 0.5, "sigma": 0.7}
    values |= {"log_sigma:Intercept": 0, "log_sigma:arm[T.drug]": np.log(2)}
    formula, drug = "survival(time, event) ~ age + arm", "arm: drug vs control"
    lognormal = fit_at(sc.Regression(formula, trial, "lognormal"), **values).effects()
    assert set(lognormal.index.unique("quantity")) == {"time_ratio"}
    crossing = fit_at(sc.Regression(formula, trial, "weibull", sigma="arm"), **values).effects()["estimate"]
    assert set(crossing.index) == {("time_ratio", "age"), ("hazard_ratio", "age"), ("median_ratio", drug)}
    assert crossing["median_ratio", drug] == pytest.approx(np.exp(0.5) * np.log(2))


def test_effects_pass_through_transforms_and_interactions(fit_at, trial):
    model = sc.Regression("score ~ np.log(age) + I(age**2) + age:count + offset(age / 10)", trial)
    fit = fit_at(model, **dict(zip(model.parameter_names, [1, 2, 0.003, -0.1, 1], strict=True)))
    slope = 2 / trial["age"] + 0.006 * trial["age"] - 0.1 * trial["count"] + 0.1
    assert effect(fit, "latent_mean", "age") == pytest.approx(slope.mean(), rel=1e-5)
    assert effect(fit, "latent_mean", "count") == pytest.approx(-0.1 * trial["age"].mean(), rel=1e-5)
    young = trial[trial["age"] < 40]
    assert fit.effects("age", young).iloc[0, 0] == pytest.approx(slope[young.index].mean(), rel=1e-5)


def test_slopes_through_sigma_and_splines_match_moving_the_rows(trial, monkeypatch):
    monkeypatch.setattr("stancens.results.answers.marginal_effects._ROWS_AT_ONCE", 100)
    fit = sc.Regression("limits(score, left=0, right=2) ~ bs(age, df=4) * arm", trial, sigma="age").fit("map")
    inner = trial[trial["age"].between(31, 79)]
    below, above = (fit.predict(inner.assign(age=inner["age"] + h), average=True) for h in (-1e-3, 1e-3))
    table = fit.effects("age", inner)["estimate"]
    for name in ("recorded_mean", "prob_censored"):
        moved = (getattr(above, name)() - getattr(below, name)()).iloc[0, 0] / 2e-3
        assert table[name, "age"] == pytest.approx(moved, rel=1e-4)
    assert fit.effects()["estimate"].notna().all()  # the oldest row sits on the spline's last knot


@pytest.mark.parametrize(
    ("terms", "values", "expected"),
    [
        ("C(x)", [1, 2, 4], {"x: 2 vs 1": 1, "x: 4 vs 1": 2}),
        ("x", [False, True], {"x": 1}),
        ("x", [1, 2], {"x": 1}),
        ("x", [0, 10], {"x: 10 vs 0": 10}),
        ("x", ["1", "2.5", "4"], {"x": 1}),
        ("x", [1e9, 1e9 + 1, 1e9 + 3], {"x": 1}),
        ("x", pd.Categorical(["low", "high"], ["low", "high"]), {"x: high vs low": 1}),
        ("I(x > 2)", [1, 2, 3], {"x: 3 vs 1": 1}),
        ("I(x >= 2)", [1, 2, 3], {"x: 3 vs 1": 1}),
        ("np.log(x)", [1e-4, 1, 1e4], {"x": (1e4 + 1 + 1e-4) / 3}),
    ],
)
def test_each_kind_of_column(fit_at, terms, values, expected):
    x = pd.concat([pd.Series(values)] * 4)
    model = sc.Regression(f"y ~ {terms}", pd.DataFrame({"x": x, "y": np.sin(np.arange(len(x)))}))
    fit = fit_at(model, **{name: k for k, name in enumerate(model.parameter_names)})
    assert fit.effects().loc["latent_mean", "estimate"].to_dict() == pytest.approx(expected, rel=1e-4)


def test_a_contrast_is_the_difference_of_two_populations(weibull, trial):
    control, drug = (weibull.predict(trial.assign(arm=a), True, draws=True) for a in ("control", "drug"))
    difference = weibull.contrast("arm", "control", "drug", quantity="rmst", t=24)
    assert difference.index.tolist() == ["drug - control"]
    expected = np.quantile(drug.rmst(24) - control.rmst(24), [0.5, 0.025, 0.975])
    np.testing.assert_allclose(difference.iloc[0], expected)
    # Speeding up every row's clock does the same to the population's median.
    ratio = weibull.contrast("arm", "control", "drug", "median", ratio=True, draws=True)
    np.testing.assert_allclose(ratio.to_numpy().ravel(), np.exp(weibull.draws()["arm[T.drug]"]), rtol=1e-7)


def test_a_contrast_by_the_observed_group(weibull, trial):
    table = weibull.contrast("arm", "control", "drug", "survival", t=[10, 20], by="arm")
    treated = weibull.contrast(
        "arm", "control", "drug", "survival", t=[10, 20], data=trial[trial["arm"] == "drug"]
    )
    pd.testing.assert_frame_equal(table.loc["drug"], treated)


def test_no_effect_on_a_mean_that_does_not_exist(fit_at, trial):
    model = sc.Regression("limits(score, left=0, right=2) ~ age", trial, sc.StudentT(nu=1))
    with pytest.warns(sc.StancensWarning, match="does not exist"):
        table = fit_at(model, Intercept=-2, age=[0.04, 0.05], sigma=1).effects()["estimate"]
    assert np.isnan(table["latent_mean", "age"])
    assert 0 < table["recorded_mean", "age"] < 0.05
