import numpy as np
import pandas as pd
import pytest

import stancens as sc


@pytest.fixture(scope="module")
def model():
    y = 1e6 + np.r_[np.linspace(-2, 2, 99), np.nan]
    data = pd.DataFrame({"y": np.maximum(y, 1e6 - 1), "g": ["<b>", "<script>"] * 50})
    return sc.Regression("limits(y, left=999999) ~ g", data)


def test_text_shows_the_kinds_of_row_and_enough_digits(model):
    fit = model.fit("laplace", seed=1)
    text = repr(fit)
    assert "limits(y, left=999999) ~ g" in text
    assert "74 exact, 25 left-censored, 1 missing" in text
    assert f"{fit.summary().loc['Intercept', 'mean']:.3f}" in text
    assert "no problems found" in text


def test_html_is_escaped(model):
    html = model.fit("map")._repr_html_()
    assert "g[T.&lt;script&gt;]" in html
    assert "<script>" not in html
    assert "25 left-censored" in html


def test_a_long_table_is_cut():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(99, 41))).add_prefix("x")
    assert "12 more parameters" in repr(sc.Regression("x0 ~ .", data).sample_prior(10))


def test_many_groups_do_not_crowd_out_the_population():
    data = pd.DataFrame({"y": np.random.default_rng(0).normal(size=80), "g": np.arange(80) // 2})
    text = repr(sc.Regression("y ~ (1 | g)", data).sample_prior(10))
    assert "sd(Intercept | g)" in text and "\nsigma" in text and "40 more parameters" in text


def test_the_summary_can_show_the_population_alone():
    data = pd.DataFrame({"y": np.random.default_rng(0).normal(size=80), "g": np.arange(80) // 2})
    fit = sc.Regression("y ~ (1 | g)", data).sample_prior(10)
    shown = fit.summary(0.5, population=True)
    assert set(shown.index) == {"Intercept", "sd(Intercept | g)", "sigma"}
    pd.testing.assert_frame_equal(shown, fit.summary(0.5).loc[shown.index])


def test_one_extreme_value_leaves_its_column_in_plain_numbers():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(99, 3))
    data = pd.DataFrame(x * [1e-8, 1e8, 1], columns=list("abc")).assign(y=x @ [1, 1, 2] + rng.normal(size=99))
    summary = sc.Regression("y ~ a + b + c", data).fit("map").summary()
    assert (summary.dtypes == "float64").all()
    for text in (repr(summary), summary.to_string(), summary._repr_html_(), repr(summary[["mean"]].head(4))):
        assert f"{summary.loc['c', 'mean']:.6f}" in text and f"{summary.loc['b', 'mean']:.3e}" in text
        assert "e+0" not in text
    assert f" {summary.loc['c', 'mean']:.2f}\n" in repr(summary[["mean"]].round(2))
    assert "e+00" in summary.to_string(float_format="{:e}".format)
