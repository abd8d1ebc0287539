"""Cure fractions, quantile models, group effects and ODE models answer through the same code."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

import stancens as sc
from stancens.engine.posterior import Posterior

FORMULA = "survival(time, event) ~ age"


def test_a_populations_quantile_can_be_infinite(fit_at, trial):
    values = {"Intercept": 4, "age": -0.02, "sigma": 0.7, "logit_cure:Intercept": [-1.5, -1.0]}
    fit = fit_at(
        sc.Regression(FORMULA, trial, "weibull", cure="arm"), **values, **{"logit_cure:arm[T.drug]": 2}
    )
    population = fit.predict(average=True, draws=True)
    # Treated rows never reach their own median. The mixture does in the first draw (40% cured) and,
    # at the 0.55 quantile, not in the second (50% cured).
    finite, infinite = population.quantile(0.55).to_numpy()[0]
    assert population.cdf(finite)[0, 0] == pytest.approx(0.55) and infinite == np.inf

    effects = fit.effects()["estimate"]
    assert set(effects.index) == {("prob_cured", "arm: drug vs control"), ("time_ratio", "age")}
    assert effects.iloc[0] == pytest.approx(np.mean(special.expit([0.5, 1]) - special.expit([-1.5, -1])))


def test_a_quantile_model_gives_its_own_quantile_alone(fit_at, trial):
    fit = fit_at(sc.Regression(FORMULA, trial, sc.Quantile(0.25, log=True)), Intercept=3, age=-0.02)
    np.testing.assert_allclose(fit.predict().quantile(0.25)["estimate"], np.exp(3 - 0.02 * trial["age"]))
    assert fit.effects().loc[("time_ratio", "age"), "estimate"] == pytest.approx(np.exp(-0.02))
    x, y = fit.plot_effect().axes[0].lines[0].get_xydata().T
    np.testing.assert_allclose(y, np.exp(3 - 0.02 * x))
    for ask in (fit.predict().median, fit.predict().mean, fit.impute, fit.plot_survival):
        with pytest.raises(sc.ModelError, match=r"quantile\(0\.25\)"):
            ask()


def test_group_labels_are_not_predictors_to_report(trial):
    fit = sc.Regression(f"{FORMULA} + (1 | count)", trial, "weibull").sample_prior(20, seed=1)
    assert set(fit.effects().index.unique("term")) == {"age"}
    labels = [label.get_text() for ax in fit.plot_coefficients().axes for label in ax.get_yticklabels()]
    assert set(labels) == {"Intercept", "age", "sigma", "sd(Intercept | count)"}
    draws = fit.draws()
    typical = fit.predict({"age": [50]}, groups="population", draws=True).cdf(20).to_numpy().ravel()
    z = (np.log(20) - draws["Intercept"] - 50 * draws["age"]) / draws["sigma"]
    np.testing.assert_allclose(typical, -np.expm1(-np.exp(z.clip(upper=50))), atol=1e-12)


def test_one_of_several_outcomes_is_chosen_by_name(fit_at, trial):
    models = [sc.Regression(FORMULA, trial, "weibull"), sc.Regression("limits(score, left=0) ~ age", trial)]
    alone = [fit_at(model, Intercept=[1, 2], age=-0.02, sigma=0.7) for model in models]
    both = SimpleNamespace(
        data=trial,
        responses=tuple(model.responses[0] for model in models),
        predictor_columns=("age",),
        row_parameters=lambda draws, data, k, groups: models[k].row_parameters(draws, data),
    )
    fit = sc.Fit(both, Posterior(alone[0]._draws, alone[0].diagnostics), alone[0].options)
    for name, own in zip(["time", "score"], alone, strict=True):
        assert fit.predict(outcome=name).mean().equals(own.predict().mean())
        assert fit.impute(outcome=name).index.equals(own.impute().index)
    with pytest.raises(sc.ModelError, match=r"several outcomes.*'time', 'score'"):
        fit.predict()


def test_each_unit_of_an_ode_model_keeps_its_own_curve():
    models = runpy.run_path(str(Path(__file__).parents[1] / "ode" / "models.py"))
    data = models["rows"]([0.5, 1, 2], units=["a", "b"], y=[1, 0.7, np.nan, 1, 0.5, 0.1])
    model = models["decay"](data, positive=True, parameters={"k": sc.Random(1)})
    fit = model.sample_prior(41, chains=1, seed=1, progress=False)
    draws = {name: values.to_numpy()[:, None] for name, values in fit.draws().items()}
    rates = np.hstack([draws["k[a]"]] * 3 + [draws["k[b]"]] * 3)
    expected = draws["x0"] * np.exp(-rates * data["time"].to_numpy())
    for rows in (None, data[["id", "time"]]):
        np.testing.assert_allclose(fit.predict(rows).median(draws=True)[0], expected, rtol=1e-3)
    assert fit.impute().index.tolist() == [2]
    np.testing.assert_allclose(np.log(fit.effects(draws=True)[0, :, 0]), -rates.mean(axis=1), rtol=1e-2)
    x, y = fit.plot_effect("time").axes[0].lines[0].get_xydata().T
    np.testing.assert_allclose(y, np.median(draws["x0"] * np.exp(-draws["k"] * x), axis=0), rtol=1e-3)
