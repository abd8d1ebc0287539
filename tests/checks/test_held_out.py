import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from censored_samples import censored_sample
from scipy import stats

import stancens as sc
from stancens.checks.held_out import refit_without
from stancens.engine.options import FitOptions


@pytest.fixture(scope="module")
def data():
    return censored_sample("right", 240, seed=0)[0].assign(site=np.tile(list("abcd"), 60))


def model_of(data, **options):
    return sc.Regression("survival(y, event) ~ center(x)", data, "weibull", **options)


@pytest.fixture(scope="module")
def fit(data):
    return model_of(data).fit("laplace", seed=1, draws=500, progress=False)


def test_a_held_out_group_scores_as_new_data_would(data, fit):
    score = fit.kfold(by=data.site)
    assert score.n_folds == 4
    totals = []
    for site, rows in data.groupby("site"):
        expected = model_of(data[data.site != site]).fit("laplace", seed=2).log_score(rows)
        totals.append(float(score.elpd_i.sel(row=rows.index).sum()))
        assert totals[-1] == pytest.approx(expected.elpd, abs=0.15)
    assert np.std(totals) * 2 <= score.se * (1 + 1e-9) <= np.std(totals, ddof=1) * 2.001


def test_the_error_between_unequal_groups_ignores_units(data):
    sizes = np.digitize(data.index, [20, 60, 140])
    rescaled = model_of(data.assign(y=data.y * 1000, event=True)).fit("laplace", seed=1, draws=500)
    original = model_of(data.assign(event=True)).fit("laplace", seed=1, draws=500)
    assert rescaled.kfold(2, by=sizes).se == pytest.approx(original.kfold(2, by=sizes).se, rel=0.02)


def test_kfold_is_near_loo_and_is_seeded(fit):
    score = fit.kfold()
    assert score.elpd == pytest.approx(fit.loo().elpd, abs=2)
    assert fit.kfold(3).elpd == fit.kfold(3).elpd != fit.kfold(3, seed=1).elpd
    assert "10-fold" in str(score)


@pytest.mark.parametrize(
    "pool",
    [lambda: ThreadPoolExecutor(2), lambda: ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))],
    ids=["threads", "processes"],
)
def test_an_executor_changes_nothing(fit, pool):
    with pool() as executor:
        np.testing.assert_array_equal(fit.kfold(3, executor=executor).elpd_i, fit.kfold(3).elpd_i)


def test_labels_are_aligned_by_index(data, fit):
    assert fit.kfold(2, by=data.site[::-1]).elpd == fit.kfold(2, by=data.site.to_numpy()).elpd


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 1}, "at least 2"),
        ({"by": "site"}, r"pass data\['site'\]"),
        ({"by": [1, 2]}, "240 rows"),
        ({"by": ["a"] * 240}, "two groups"),
        ({"by": [None] + ["a"] * 239}, "missing in row 0"),
        ({"executor": 4}, "concurrent.futures.Executor"),
    ],
)
def test_bad_options_are_refused(fit, options, message):
    with pytest.raises(sc.StancensError, match=message):
        fit.kfold(**options)


def test_an_exact_refit_leaves_out_one_copy_of_a_weighted_row():
    data = pd.DataFrame({"y": [-0.4, 0.1, 0.3, 0.9, 6.0], "count": [3, 3, 3, 3, 2]})
    model = sc.Regression("y ~ 1", data, weights="count", priors="flat")
    options = FitOptions(seed=1, progress=False)
    score = refit_without(model, options, [np.array([4])], None, copies=1)[0]
    rest = np.repeat(data["y"], [3, 3, 3, 3, 1])
    exact = stats.t(12, rest.mean(), rest.std() * np.sqrt(1 + 1 / 13)).logpdf(6.0)
    assert score[0] == pytest.approx(exact, abs=0.15)
