"""A row's answer never depends on the other rows that are asked about."""

import numpy as np
import pandas as pd
import pytest

import stancens as sc


def people(n=200, seed=1):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"age": rng.uniform(30, 80, n), "g": rng.choice(list("abc"), n)})
    return data.assign(y=0.1 * data["age"] + rng.normal(0, 0.1, n))


def mode(terms, data):
    return sc.Regression(f"y ~ {terms}", data, priors="flat").fit("map")


def means(fit, rows=None):
    return fit.predict(rows).mean()["estimate"].to_numpy()


def bend(values):
    return np.sqrt(values + 1)


def standardised(values):
    return (values - values.mean()) / values.std()


def tamed(values):
    return values.clip(upper=values.mean() + 3 * values.std())


@pytest.mark.parametrize("term", ["I(age - age.mean())", "I((age - np.mean(age)) / np.std(age))"])
def test_a_summary_keeps_its_fitted_value(term):
    assert mode(term, people()).contrast("age", 40, 70)["estimate"].item() == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "terms",
    [
        "I(age - age.mean()) * g",
        "I(age / max(age))",
        "I(age - sum(age) / len(age))",
        "I(age - age.values[0])",
        "I(age > age.median())",
        "I(age - age[g == 'a'].mean())",
        "I(scale(age) * scale(age))",
        "I(center(age) ** 2 * center(age)) + scale(log(age))",
        "poly(age, 3) + g",
        "bs(age, knots=np.quantile(age, [0.3, 0.6]))",
        "cr(age, df=3, constraints='center')",
        "C(pd.cut(age, [0, 45, 60, 100]))",
        "np.where(age > 50, 'old', 'young')",
        "I(age - g.map(age.groupby(g, observed=True).mean()).astype(float))",
        "age.apply(lambda value: value**2)",
        "bend(age)",
        "g + offset(age / age.std())",
    ],
)
def test_any_rows_get_their_fitted_answers(terms, seed):
    data, rng = people(seed=seed), np.random.default_rng(seed)
    fit = mode(terms, data)
    for size in (1, 2, 30):
        rows = rng.integers(len(data), size=size)
        np.testing.assert_allclose(means(fit, data.iloc[rows]), means(fit)[rows], rtol=1e-9)


@pytest.mark.parametrize(
    "term",
    [
        "standardised(age)",
        "age.rank()",
        "age.cumsum()",
        "C(pd.qcut(age, 3, labels=False))",
        "I(age - age.groupby(g, observed=True).transform('mean'))",
        "np.arange(len(age))",
    ],
)
def test_a_term_that_needs_the_other_rows_answers_for_fitted_rows_alone(term):
    data = people()
    fit = mode(term, data)
    assert np.isfinite(means(fit)).all()
    for ask in (lambda: fit.predict(data[:9]), lambda: fit.contrast("age", 40, 70), fit.effects):
        with pytest.raises(sc.ModelError, match=r"depends on the other rows.*Compute it as a column"):
            ask()


def test_dependence_that_only_the_new_rows_show():
    fit = mode("tamed(age)", people())
    with pytest.raises(sc.ModelError, match="depends on the other rows"):
        fit.predict(pd.DataFrame({"age": [50, 5000]}))


def test_a_constant_that_has_changed_since_the_fit():
    settings = {"origin": 50}

    def moved(values):
        return values - settings["origin"]

    fit = sc.Regression("y ~ moved(age)", people()).fit("map")
    expected = means(fit, people()[:2])
    np.testing.assert_allclose(expected, means(fit)[:2])
    settings["origin"] = 0
    with pytest.raises(sc.ModelError, match="changed since the fit"):
        fit.predict(people()[:2])


def test_equal_rows_keep_their_own_running_totals():
    data = people().assign(dose=1.0)
    expected = means(mode("total", data.assign(total=data["dose"].cumsum())))
    np.testing.assert_allclose(means(mode("dose.cumsum()", data)), expected)


def test_a_computed_category_must_exist_on_every_row():
    with pytest.raises(sc.DataError, match=r"pd.cut.* is missing in rows"):
        mode("C(pd.cut(age, [40, 60, 100]))", people())
    fit = mode("C(age // 20)", people())
    with pytest.raises(sc.DataError, match=r"level 5.0 \(row 1\)"):
        fit.predict(pd.DataFrame({"age": [50, 110]}))
