import arviz_stats
import numpy as np
import pytest
from censored_samples import censored_sample

import stancens as sc

FAMILIES = ("lognormal", "weibull", "loglogistic")


def fit_of(data, family="weibull", formula="survival(y, event) ~ x", **options):
    return sc.Regression(formula, data, family, **options).fit("laplace", seed=1, draws=250, progress=False)


@pytest.fixture(scope="module")
def data():
    return censored_sample("right", 200, seed=1)[0]


@pytest.fixture(scope="module")
def fits(data):
    return {family: fit_of(data, family) for family in FAMILIES}


def test_it_matches_arviz(fits):
    ours = sc.compare(fits)
    theirs = arviz_stats.compare({name: fit.to_arviz() for name, fit in fits.items()}, round_to="none")
    assert list(ours.index) == list(theirs.index)
    assert (ours.elpd_diff <= 0).all()
    for column in ("rank", "elpd", "se", "p", "elpd_diff", "dse", "weight"):
        np.testing.assert_allclose(ours[column].abs(), theirs[column].abs(), atol=0.01, err_msg=column)


def test_weights_count_as_copies(data):
    weighted = data.assign(n=1 + np.arange(len(data)) % 3)
    expanded = weighted.loc[weighted.index.repeat(weighted.n)]
    fits = {family: fit_of(weighted, family, weights="n") for family in FAMILIES}
    copies = {
        family: sc.Fit(sc.Regression(fit.model.formula, expanded, family), fit._posterior, fit.options)
        for family, fit in fits.items()
    }
    np.testing.assert_allclose(sc.compare(fits).astype(float), sc.compare(copies).astype(float), atol=1e-5)


def test_the_same_outcome_may_be_written_in_another_form(data, fits):
    other = fit_of(data.assign(code=1 - data.event), "weibull", "censored(y, code) ~ x")
    assert sc.compare({"one": fits["weibull"], "other": other}).elpd_diff.abs().max() < 1e-6


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d[1:], {}, "200 observations and the other 199"),
        (lambda d: d[::-1], {}, "outcomes differ"),
        (lambda d: d.assign(y=np.log(d.y)), {"family": "normal"}, "outcomes differ"),
        (lambda d: d.assign(event=d.event ^ (d.index == 5)), {}, "outcomes differ in row 5"),
        (lambda d: d.assign(n=2), {"weights": "n"}, "weights differ"),
        (lambda d: d.assign(entry=d.y / 9), {"truncation": ("entry", None)}, "truncation windows differ"),
    ],
)
def test_different_outcomes_are_refused(data, fits, change, options, message):
    with pytest.raises(sc.DataError, match=message):
        sc.compare({"one": fits["weibull"], "other": fit_of(change(data), **options)})


def test_scores_are_compared_only_with_their_own_kind(data, fits):
    fits = {"weibull": fits["weibull"], "empty": fit_of(data, formula="survival(y, event) ~ 1")}
    folds = {name: fit.kfold(2) for name, fit in fits.items()}
    assert sc.compare(folds).elpd.to_dict() == {name: score.elpd for name, score in folds.items()}
    with pytest.raises(sc.ModelError, match="different ways"):
        sc.compare({"one": fits["weibull"], "other": folds["empty"]})
    with pytest.raises(sc.ModelError, match="takes a dict"):
        sc.compare(list(fits.values()))
