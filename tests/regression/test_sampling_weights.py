"""Survey and propensity weights, against the sandwich and against repeated sampling."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import stancens as sc

QUIET = {"seed": 1, "progress": False}


def survey(n=600, seed=0):
    rng = np.random.default_rng(seed)
    x, weight = rng.normal(size=n), rng.uniform(500, 4000, n)
    y = 1 + x + (weight - 2250) / 1000 + rng.normal(size=n) * (0.5 + abs(x))
    return pd.DataFrame({"x": x, "y": y, "w": weight})


def weighted(data, formula="y ~ x", **options):
    return sc.Regression(formula, data, weights="w", weight_kind="sampling", **options)


@pytest.mark.parametrize("method", ["nuts", "laplace", "map"])
def test_against_weighted_least_squares_with_robust_errors(method):
    data = survey()
    expected = smf.wls("y ~ x", data, weights=data["w"]).fit(cov_type="HC2")
    found = weighted(data).fit(method, **QUIET).summary().iloc[:2]
    np.testing.assert_allclose((found["mean"] - expected.params) / expected.bse, 0, atol=0.1)
    np.testing.assert_allclose(found["sd"], expected.bse, rtol=0.06)


def test_censored_standard_errors_are_the_spread_between_samples():
    rows = [weighted(survey(400, seed), "limits(y, left=1) ~ x").fit("map").summary() for seed in range(200)]
    spread, stated = (
        np.std([row["mean"] for row in rows], axis=0),
        np.mean([row["sd"] for row in rows], axis=0),
    )
    np.testing.assert_allclose(stated, spread, rtol=0.15)


@pytest.mark.parametrize("factor", [1e-9, 1e6])
def test_the_scale_of_the_weights_changes_nothing(factor):
    data = survey()
    fits = [
        weighted(rows, "limits(y, left=1) ~ x").fit("laplace", **QUIET)
        for rows in (data, data.assign(w=data["w"] * factor))
    ]
    pd.testing.assert_frame_equal(*(fit.summary() for fit in fits), rtol=1e-5)
    pd.testing.assert_frame_equal(*(fit.predict(average=True).mean() for fit in fits), rtol=1e-5)


def test_weights_that_may_not_be_counts_must_say_what_they_are():
    data = survey()
    with pytest.raises(sc.DataError, match=r"not a whole number.*weight_kind='sampling'"):
        sc.Regression("y ~ x", data, weights="w")
    with pytest.warns(sc.DataWarning, match="weight_kind='sampling'"):
        sc.Regression("y ~ x", data.round(), weights="w")
    with pytest.raises(sc.ModelError, match="needs weights="):
        sc.Regression("y ~ x", data, weight_kind="sampling")
    with pytest.raises(sc.ModelError, match="Did you mean 'sampling'"):
        sc.Regression("y ~ x", data, weights="w", weight_kind="samplng")


def test_what_does_not_hold_is_refused():
    data = survey()
    fit = weighted(data).fit("laplace", **QUIET)
    for ask in (fit.loo, fit.plot_ppc, lambda: sc.compare({"a": fit, "b": fit})):
        with pytest.raises(sc.ModelError, match="sampling weights"):
            ask()
    with pytest.raises(sc.ModelError, match=r"sampling weights.*C\(g\)"):
        weighted(data.assign(g=np.arange(len(data)) % 9), "y ~ x + (1 | g)")


def test_a_held_out_score_counts_each_row_once():
    data = survey(200)
    score = weighted(data).fit("laplace", draws=250, **QUIET).kfold(5)
    scores, weights = np.ravel(score.elpd_i), data["w"].to_numpy()
    assert score.elpd == pytest.approx(200 * np.average(scores, weights=weights))
    resampled = np.random.default_rng(0).integers(200, size=(4000, 200))
    totals = 200 * np.average(scores[resampled], axis=1, weights=weights[resampled])
    assert score.se == pytest.approx(totals.std(), rel=0.05)


def test_the_kind_is_saved(tmp_path):
    fit = weighted(survey()).fit("map")
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(sc.load(tmp_path / "fit.nc").model.fit("map").summary(), fit.summary())
