"""Mistakes are named when the model is made, before anything is compiled."""

import warnings

import numpy as np
import pandas as pd
import pytest
from regression_data import TOBIT, every_kind, tobit

import stancens as sc


def labelled(**changes):
    """Rows called r0, r1, ..., with the given values in row r7."""
    data = tobit(50).set_axis([f"r{i}" for i in range(50)])
    for name, value in changes.items():
        data[name] = data[name].astype(object).where(data.index != "r7", value)
    return data


@pytest.mark.parametrize(
    ("terms", "data", "message"),
    [
        ("x", labelled(x=np.nan), "'x' is missing or infinite in row 'r7'"),
        ("x", labelled(x=np.inf), "'x' is missing or infinite in row 'r7'"),
        ("arm", labelled(arm=None), "'arm' is missing .* 'r7'"),
        ("arm", labelled(arm=" "), "'arm' is missing .* 'r7'"),
        ("x", labelled(x="n.d."), r"'r7'.*C\(x\)"),
        ("x", labelled(x="1,5"), "'r7'"),
        ("log(z)", labelled(z=0), r"'log\(z\)' is NaN or infinite in row 'r7'"),
        ("x + offset(z)", labelled(z=np.nan), "'z' is missing .* 'r7'"),
        ("x + (1 | arm)", labelled(arm=None), "'arm' is missing .* 'r7'"),
        ("x", labelled(code=7), "'r7'"),
        ("x + z + I(2 * x - z)", labelled(), "collinear with 'x', 'z'"),
        ("x + one", labelled().assign(one=0.1), "'one' is constant"),
        ("x + z + arm", tobit(50)[:2].assign(arm=["a", "b"]), "4 coefficients but only 2 rows"),
        ("x", labelled()[:0], "no rows"),
        ("x + Arm", labelled(), "Did you mean 'arm'"),
        ("log(zz)", labelled(), "Did you mean 'z'"),
        ("sigma", labelled().assign(sigma=range(50)), "Two parameters would be called 'sigma'"),
        ("C(arm, levels=['drug'])", labelled(), "level 'control'"),
        ("offset(arm)", labelled(), "offset must be one number"),
        ("name", tobit(3000).assign(name=[f"p{i}" for i in range(3000)]), r"GB.*3,000 levels.*\(1 \| name\)"),
        ("0 + Intercept", labelled().assign(Intercept=range(50)), "name of a parameter"),
        ("s(code)", labelled(), "at least 3 different values"),
        ("(1 | one)", labelled().assign(one=1), "has one group"),
    ],
)
def test_bad_data(terms, data, message):
    with pytest.raises(sc.DataError, match=message):
        sc.Regression(TOBIT + terms, data)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y", {}, "must be text such as"),
        ("y ~ (x", {}, "do not match"),
        ("y ~ x z", {}, "backticks"),
        ("y ~ lgo(x)", {}, "no function 'lgo'"),
        ("y ~ 0", {}, "no ordinary coefficient"),
        ("y ~ s(x, df=3)", {}, "no option 'df'"),
        ("y ~ x", {"family": "wiebull"}, "Did you mean 'weibull'"),
        ("y ~ x", {"family": "weibull"}, "only positive values"),
        ("z ~ x", {"family": "gamma", "sigma": "x"}, "has no sigma"),
        ("y ~ x", {"truncation": 0.5}, r"\(lower, upper\) pair"),
        ("y ~ x", {"cure": "1"}, "family of times"),
        ("y ~ x", {"truncation": (2, None)}, "outside its window"),
        ("y ~ x", {"priors": {"Sigma": "flat"}}, "Did you mean 'sigma'"),
        ("y ~ x", {"priors": {"x": sc.priors.HalfNormal(1)}}, "can be negative"),
        ("y ~ x", {"priors": {"sigma": sc.priors.Beta(1, 1)}}, "does not suit"),
        ("y ~ x", {"priors": {"x": "normal(0, 1)"}}, "stancens.priors"),
        ("y ~ (1 | arm)", {"priors": {"sd(Intercept | arm)": "flat"}}, "no posterior"),
        ("y ~ horseshoe(x + z)", {"priors": {"slab(horseshoe)": sc.priors.Normal(1, 1)}}, r"Normal\(0, sd"),
    ],
)
def test_bad_models(formula, options, message):
    with pytest.raises(sc.StancensError, match=message):
        sc.Regression(formula, tobit().assign(y=lambda d: d["y"] - 1), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "laplce"}, "Did you mean 'laplace'"),
        ({"chain": 2}, "Did you mean 'chains'"),
        ({"draws": 0}, "at least 1"),
        ({"seed": 1.5}, "whole number"),
        ({"adapt_delta": 1}, "below 1"),
        ({"inits": [{}]}, "list of 4"),
        ({"inits": {"sigma": -1}}, "not a possible value"),
        ({"inits": {"slope": 1}}, "no parameter 'slope'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(sc.StancensError, match=message):
        sc.Regression(TOBIT + "x", tobit()).fit(**options)


def test_a_misspelt_column_is_not_taken_from_the_callers_variables():
    data = tobit()
    dose = data["z"].to_numpy()  # noqa: F841
    with pytest.raises(sc.DataError, match="dose"):
        sc.Regression(TOBIT + "log(dose)", data)


@pytest.mark.parametrize("code", [-1, 1, 2])
@pytest.mark.parametrize("level", ["control", "drug"])
def test_a_level_that_only_the_prior_holds(level, code):
    data = tobit().assign(code=lambda d: d["code"].mask(d["arm"] == level, code))
    with pytest.warns(sc.DataWarning, match=r"Only the prior holds .*'arm\[T.drug\]'"):
        sc.Regression(TOBIT + "x + arm", data)


def test_one_limit_and_no_exact_row_cannot_tell_sigma():
    data = tobit().assign(y=1.0, code=lambda d: np.where(d["code"] == 0, 1, -1))
    with pytest.warns(sc.DataWarning, match="Only the prior holds 'sigma'"):
        sc.Regression(TOBIT + "x", data)


def test_censoring_on_both_sides_holds_a_level():
    data = every_kind(200)
    with warnings.catch_warnings(action="error"):
        model = sc.Regression(
            "interval(lower, upper) ~ arm", data[data["lower"].isna() != data["upper"].isna()]
        )
    assert model.fit("map").diagnostics.ok


def test_only_a_number_matches_a_level_without_its_point_zero():
    fit = sc.Regression(TOBIT + "C(kit)", tobit().assign(kit=["v1", "2"] * 100)).fit("map")
    twos = fit.predict(pd.DataFrame({"kit": ["2", "2.0", 2, 2.0]})).mean()
    assert twos["estimate"].nunique() == 1
    with pytest.raises(sc.DataError, match=r"the level 'v1\.0'"):
        fit.predict(pd.DataFrame({"kit": ["v1.0"]}))


def test_a_column_named_like_an_sd_can_have_a_negative_coefficient():
    model = sc.Regression(TOBIT + "`sd(x)`", tobit().rename(columns={"x": "sd(x)"}))
    rows = model.simulate({"Intercept": 0, "sd(x)": -1, "sigma": 1e-9}, censoring={}, seed=1)
    np.testing.assert_allclose(rows["truth"], -rows["sd(x)"], atol=1e-7)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.log_score(tobit(), groups="nwe"), "Did you mean 'new'"),
        (lambda fit: fit.predict(groups="nwe"), "Did you mean 'new'"),
        (lambda fit: fit.ppc(draws=None), "draws must be a whole number"),
        (lambda fit: fit.log_lik(draws=0), "draws must be a whole number"),
        (lambda fit: fit.kfold(2.5), "k must be a whole number"),
        (lambda fit: sc.calibrate(fit.model, 0), "replicates must be a whole number"),
    ],
)
def test_bad_questions(ask, message):
    with pytest.raises(sc.ModelError, match=message):
        ask(sc.Regression(TOBIT + "x", tobit()).fit("laplace", seed=1))


def test_printing_shows_the_rows_and_priors():
    data = pd.DataFrame({"y": [1, 2, 3, 4.0], "code": [0, 0, -1, 2], "x": [1, 3, 2, 5]})
    text = str(sc.Regression(TOBIT + "x", data, priors={"x": sc.priors.Normal(0, 0.1)}))
    for expected in (
        "2 exact, 1 left-censored, 1 missing",
        "Normal(0, 0.1)",
        "Intercept (centred)",
        "HalfStudentT",
    ):
        assert expected in text


@pytest.mark.parametrize(
    "terms",
    [
        "I(__import__('os').getpid())",
        "I(x.__class__)",
        "np.load(x)",
        "I([v for v in x])",
        "I((lambda: x)())",
        "x + offset(eval('x'))",
        "s(open(x))",
    ],
)
def test_a_stored_formula_runs_no_code(terms):
    stored = sc.Regression(TOBIT + "x", tobit()).to_dict() | {"formula": TOBIT + terms}
    with pytest.raises(sc.ModelError, match="would run code"):
        sc.Regression.from_dict(stored, tobit())


def test_text_in_a_stored_formula_stays_text():
    formula = TOBIT + """x + scale(arm == '"+str(1/0)+"', scale=False, center=-1):z"""
    stored = sc.Regression(TOBIT + "x", tobit()).to_dict() | {"formula": formula}
    found = sc.Regression.from_dict(stored, tobit()).stan_data["mu_X"]
    np.testing.assert_allclose(found, sc.Regression(TOBIT + "x + z", tobit()).stan_data["mu_X"], atol=1e-9)
