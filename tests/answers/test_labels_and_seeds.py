"""Tables say what they hold, and the draws of different fits are unrelated."""

import numpy as np
import pandas as pd
import pytest

import stancens as sc


def test_every_table_says_what_it_holds(weibull, tobit):
    tables = {
        "difference in mean (no horizon)": weibull.contrast("arm", "control", "drug"),
        "difference in rmst": weibull.contrast("arm", "control", "drug", "rmst", t=24),
        "median, age 60 / 50": weibull.contrast("age", 50, 60, "median", ratio=True, by="arm"),
        "survival (given=6)": weibull.predict().survival([12, 24], given=6),
        "recorded_mean (left=0, right=2)": tobit.predict().recorded_mean(),
        "average effect (left=0, right=2)": tobit.effects(),
    }
    for title, table in tables.items():
        assert title in str(table)
        assert "lower" in str(table)
    assert "24" in str(tables["difference in rmst"])
    assert weibull.predict().rmst(24, draws=True).attrs["long_name"].startswith("rmst")


def test_a_switch_takes_nothing_but_true_or_false(weibull, trial):
    for ask in (
        lambda: weibull.predict(trial, "arm"),  # meant for by=
        lambda: weibull.predict().median(draws=100),
        lambda: weibull.contrast("age", 50, 60, ratio="no"),
    ):
        with pytest.raises(sc.ModelError, match="True or False"):
            ask()


def test_a_contrast_of_two_columns(weibull):
    found = weibull.contrast(["arm", "age"], ["control", 70], ["drug", 40], "median", draws=True)
    medians = weibull.predict({"arm": ["control", "drug"], "age": [70, 40]}).median(draws=True)
    np.testing.assert_allclose(found.squeeze(), medians.diff("row").squeeze(), rtol=1e-5)
    with pytest.raises(sc.ModelError, match="a value for each"):
        weibull.contrast(["arm", "age"], "control", "drug")


def test_a_contrast_by_two_columns(weibull, trial):
    rows = trial.assign(old=trial["age"] > 55, even=np.arange(len(trial)) % 2 == 0)
    found = weibull.contrast("arm", "control", "drug", data=rows, by=["old", "even"])
    alone = weibull.contrast("arm", "control", "drug", data=rows.query("old and not even"))
    np.testing.assert_allclose(found.loc[(True, False)], alone.iloc[0])


@pytest.mark.parametrize("method", ["laplace", "map", "nuts"])
def test_two_fits_with_one_seed_have_unrelated_draws(method):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)).clip(0), columns=["a", "b"])
    fits = [sc.Regression(f"limits({y}, left=0) ~ 1", data).fit(method, seed=1, progress=False) for y in "ab"]
    both = data.index[(data == 0).all(axis=1)]
    imputed = [fit.impute(draws=True).sel(row=both).values.ravel() for fit in fits]
    sampled = [fit.predict().sample(draws=True).values.ravel() for fit in fits]
    for pair in (imputed, sampled):
        assert abs(np.corrcoef(*pair)[0, 1]) < 4 / np.sqrt(len(pair[0]))
    if method != "map":
        assert abs(np.corrcoef(*(fit.draws()["Intercept"] for fit in fits))[0, 1]) < 0.08
