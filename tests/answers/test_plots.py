import numpy as np
import pandas as pd
import pytest

import stancens as sc


def lines(figure, width):
    return [
        line.get_xydata() for line in figure.axes[0].lines if line.get_lw() == width and len(line.get_xdata())
    ]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_survival_curves_are_the_predictions_for_rows_that_are_alike(trial):
    weibull = sc.Regression("survival(time, event) ~ arm", trial, "weibull").fit("laplace", seed=1, draws=100)
    figure = weibull.plot_survival("arm")
    assert {"arm = control", "arm = drug", "Kaplan-Meier", "censored"} <= set(legend(figure))
    for arm, curve in zip(["control", "drug"], lines(figure, 1.8), strict=True):
        expected = weibull.predict(by="arm").survival(curve[:, 0]).loc[arm, "estimate"]
        np.testing.assert_allclose(curve[:, 1], expected, atol=1e-9)


@pytest.mark.parametrize("kind", ["right", "left", "interval", "delayed entry", "right truncation"])
def test_a_right_model_lies_on_the_nonparametric_curve(fit_at, kind):
    rng = np.random.default_rng(2)
    x, other = rng.normal(size=(2, 12_000))
    y, limit = x + 0.7 * rng.normal(size=len(x)), 1.5 * other
    data = pd.DataFrame({"x": x, "lo": y, "hi": y, "limit": limit})
    truncation = {"delayed entry": ("limit", None), "right truncation": (None, "limit")}.get(kind)
    if truncation:
        data = data[(y > limit) == (kind == "delayed entry")]
    elif kind == "interval":
        data = data.assign(lo=np.floor(4 * y) / 4, hi=np.floor(4 * y) / 4 + 0.25)
    elif kind == "right":
        data = data.assign(lo=np.minimum(y, limit), hi=np.where(y > limit, np.inf, y))
    else:
        data = data.assign(hi=np.maximum(y, limit), lo=np.where(y < limit, -np.inf, y))
    fit = fit_at(
        sc.Regression("interval(lo, hi) ~ x", data, truncation=truncation), Intercept=0, x=1, sigma=0.7
    )
    figure = fit.plot_survival()
    (model,), (estimate,) = lines(figure, 1.8), lines(figure, 0.9)
    middle = model[np.abs(model[:, 0]) < 2]
    # Ignoring the truncation would put the curves 0.17 apart.
    np.testing.assert_allclose(middle[:, 1], np.interp(middle[:, 0], *estimate.T), atol=0.03)
    assert ("Turnbull" if kind == "interval" else "Kaplan-Meier") in legend(figure)


def test_missing_rows_are_in_neither_curve(fit_at, trial):
    data = trial.assign(score=trial["score"].where(trial["age"] < 55))
    curves = [
        lines(
            fit_at(sc.Regression("score ~ age", rows), Intercept=-2, age=0.05, sigma=1).plot_survival(), 1.8
        )
        for rows in (data, data.dropna())
    ]
    np.testing.assert_allclose(*curves)


def test_an_effect_is_the_prediction_at_typical_values(tobit, trial):
    figure = tobit.plot_effect("age", quantity="recorded_mean")
    (curve,) = lines(figure, 1.8)
    expected = tobit.predict({"age": curve[:, 0], "arm": trial["arm"].mode()[0]}).recorded_mean()
    np.testing.assert_allclose(curve[:, 1], expected["estimate"])
    marks = {line.get_marker(): len(line.get_xdata()) for line in figure.axes[0].lines}
    assert (marks["v"], marks["^"]) == ((trial["score"] == 0).sum(), (trial["score"] == 2).sum())
    assert marks["o"] + marks["v"] + marks["^"] == len(trial)


def test_a_probability_is_not_drawn_over_the_data(weibull):
    figure = weibull.plot_effect("arm", by="age", quantity="survival", t=24)
    assert figure.axes[0].get_ylabel() == "P(time > 24)"
    assert len(legend(figure)) == 3


def test_coefficients_are_shown_at_their_medians(weibull):
    def shown(figure):
        return {
            label.get_text(): x
            for ax in figure.axes
            for label, x in zip(ax.get_yticklabels(), ax.lines[-1].get_xdata(), strict=True)
        }

    figure = weibull.plot_coefficients()
    assert shown(figure) == pytest.approx(weibull.draws().iloc[:, 2:].median().to_dict())
    assert len(figure.axes) == 3
    assert list(shown(weibull.plot_coefficients(["sigma", "age"]))) == ["sigma", "age"]
    with pytest.raises(sc.DataError, match="'sigma'"):
        weibull.plot_coefficients("sigam")


@pytest.mark.filterwarnings("error::UserWarning")  # matplotlib warns when labels leave no room
def test_long_labels_fit_and_stay_distinct(trial):
    data = trial.assign(arm="A long name for " * 2 + trial["arm"] + ", and more words" * 4)
    fit = sc.Regression("survival(time, event) ~ age + arm", data, "weibull").fit("map")
    figure = fit.plot_effect("age", by="arm")
    assert sum(label.startswith("arm = ") for label in legend(figure)) == 2
    figure.draw_without_rendering()


def test_labels_stay_text(trial):
    names = {"age": r"$\age$", "arm": "_arm", "time": "$t^^$"}
    data = trial.assign(arm=trial["arm"].map({"control": "_a", "drug": r"$\b$"})).rename(columns=names)
    fit = sc.Regression(r"survival(`$t^^$`, event) ~ `$\age$` + _arm", data, "weibull").fit("map")
    figures = [fit.plot_survival("_arm"), fit.plot_effect(by="_arm"), fit.plot_effect("_arm")]
    for figure in [*figures, fit.plot_coefficients()]:
        figure.draw_without_rendering()  # raises if a label is read as mathematics
    assert all(" _arm = _a" in legend(figure) for figure in figures[:2])
