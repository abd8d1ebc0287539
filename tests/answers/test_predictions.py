import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest

import stancens as sc

COLUMNS = ["estimate", "lower", "upper"]
FEW = pd.DataFrame({"y": [0.5, 1.0, 0.2, 0.9]})


def test_latent_and_recorded_means_are_told_apart(fit_at):
    prediction = fit_at(sc.Regression("limits(y, left=0) ~ 1", FEW), Intercept=-1, sigma=1).predict()
    assert prediction.mean()["estimate"].iloc[0] == -1
    assert prediction.recorded_mean()["estimate"].iloc[0] == pytest.approx(0.0833, abs=5e-5)
    assert prediction.prob_censored()["estimate"].iloc[0] == pytest.approx(0.8413, abs=5e-5)
    assert prediction.recorded_mean(left=-np.inf)["estimate"].iloc[0] == -1


def test_recorded_samples_are_capped_like_the_data(fit_at):
    fit = fit_at(sc.Regression("limits(y, right=1) ~ 1", FEW), Intercept=np.zeros(20_000), sigma=1)
    recorded = fit.predict().sample(recorded=True, draws=True)
    assert recorded.shape == (1, 20_000, 4)
    assert recorded.max() == 1
    assert float((recorded == 1).mean()) == pytest.approx(0.159, abs=0.004)
    assert fit.predict().sample(draws=True).max() > 3


def test_an_unseen_level_names_its_column(weibull):
    with pytest.raises(sc.DataError, match=r"'arm'.*'placebo'"):
        weibull.predict({"age": [50], "arm": ["placebo"]})


@pytest.mark.parametrize("prob", [0.5, 0.95])
def test_tables_are_quantiles_of_the_draws(weibull, trial, prob):
    table, draws = weibull.predict().survival(20, prob=prob), weibull.predict(draws=True).survival(20)
    assert draws.dims == ("chain", "draw", "row")
    assert list(draws["row"]) == list(trial.index)
    quantiles = np.quantile(draws, [0.5, (1 - prob) / 2, (1 + prob) / 2], axis=(0, 1)).T
    pd.testing.assert_frame_equal(
        table, pd.DataFrame(quantiles, trial.index, pd.Index(COLUMNS, name="survival (t=20)"))
    )
    pd.testing.assert_frame_equal(table, weibull.predict(prob=prob).survival(20))


@pytest.mark.parametrize(
    "index",
    [[7, 7, 3], pd.MultiIndex.from_tuples([("a", 2), ("a", 1), ("b", 1)]), pd.date_range("2020", periods=3)],
)
def test_several_times_keep_any_index(weibull, index):
    new = pd.DataFrame({"age": [70, 40, 70], "arm": "drug"}, index)
    prediction = weibull.predict(new)
    table = prediction.cdf([30, 10])
    assert table.index.droplevel("t").equals(new.index.repeat(2))
    np.testing.assert_array_equal(table.xs(10, level="t"), prediction.cdf(10))
    np.testing.assert_array_equal(table.iloc[:2], table.iloc[4:])
    assert (table.iloc[2] < table.iloc[0]).all()
    assert prediction.cdf([30, 10], draws=True).sizes == {"chain": 4, "draw": 100, "row": 3, "t": 2}


def test_times_and_limits_can_be_columns(weibull, trial):
    new = pd.DataFrame({"age": 50, "arm": "drug", "so far": [5.0, 15.0], "until": [20.0, 30.0]})
    table = weibull.predict(new).survival("until", given="so far")
    np.testing.assert_allclose(table.iloc[1], weibull.predict(new).survival(30, given=15).iloc[0])
    by_row = weibull.predict(new).survival(20, given="so far", draws=True).mean("row")
    np.testing.assert_allclose(weibull.predict(new, average=True).survival(20, "so far", draws=True), by_row)

    fit = sc.Regression("limits(score, right=cap) ~ age", trial.assign(cap=2)).fit("map")
    capped = fit.predict({"age": [70, 70], "cap": [2, 1]}).recorded_mean()
    alone = fit.predict({"age": [70]}).recorded_mean(right=1).iloc[0, 0]
    assert capped.iloc[1, 0] == pytest.approx(alone, rel=1e-14)
    assert alone < capped.iloc[0, 0]
    with pytest.raises(sc.DataError, match=r"'cap'.*right="):
        fit.predict({"age": [70]}).recorded_mean()


def test_weights_count_as_copies(fit_at, trial):
    values = {"Intercept": [4, 4.2], "age": -0.02, "arm[T.drug]": 0.5, "sigma": 0.7}
    formula, copies = "survival(time, event) ~ age + arm", trial.loc[trial.index.repeat(trial["count"])]
    weighted = fit_at(sc.Regression(formula, trial, "weibull", weights="count"), **values)
    expanded = fit_at(sc.Regression(formula, copies, "weibull"), **values)
    for ask in (lambda p: p.median(), lambda p: p.hazard([5, 20])):
        pd.testing.assert_frame_equal(ask(weighted.predict(by="arm")), ask(expanded.predict(by="arm")))
        pd.testing.assert_frame_equal(ask(weighted.predict(trial, True)), ask(expanded.predict(average=True)))
    pd.testing.assert_frame_equal(weighted.effects(), expanded.effects(), rtol=1e-6)


def test_by_equals_averaging_each_subset(weibull, trial):
    old = (trial["age"] > 55).rename("old")
    table = weibull.predict(by=["arm", old.sort_index()]).rmst(24)
    assert table.index.names == ["arm", "old"]
    for label, subset in trial.groupby(["arm", old]):
        np.testing.assert_allclose(table.loc[label], weibull.predict(subset, average=True).rmst(24).iloc[0])


def test_far_tails_do_not_underflow(fit_at):
    data = FEW.assign(x=[0, 1, 0, 1])
    fit = fit_at(sc.Regression("y ~ x", data, "exponential"), Intercept=0, x=np.log(2))
    population = fit.predict(average=True)
    # Only the rows with mean 2 are left.
    assert population.hazard(5000).iloc[0, 0] == pytest.approx(0.5)
    assert population.survival(5002, given=5000).iloc[0, 0] == pytest.approx(np.exp(-1))


def test_edges_of_the_support(fit_at):
    fit = fit_at(sc.Regression("y ~ 1", FEW, "weibull"), Intercept=np.log(4), sigma=[0.5, 1, 2])
    prediction = fit.predict(FEW.head(1), draws=True)
    np.testing.assert_allclose(prediction.hazard(0).squeeze(), [0, 0.25, np.inf])
    assert (prediction.survival([-1, 0]) == 1).all()
    assert (prediction.survival(1, given=2) == 1).all()
    assert (prediction.rmst(0) == 0).all()
    np.testing.assert_allclose(prediction.rmst(np.inf), prediction.mean())


def heavy(fit_at, family, count):
    bad = np.arange(4000) < count
    values = {"nu": np.where(bad, 0.8, 5), "sigma": np.where(bad, 1.2, 0.5)}
    return fit_at(sc.Regression("y ~ 1", FEW, family), Intercept=np.linspace(0, 1, 4000), **values)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("family", ["student_t", "loglogistic"])
def test_a_mean_that_does_not_exist_is_reported(fit_at, family, average):
    def mean(count):
        return heavy(fit_at, family, count).predict(average=average).mean().iloc[0]

    with warnings.catch_warnings(action="error"):
        np.testing.assert_allclose(mean(2), mean(0), rtol=6e-4, atol=6e-4)  # two ranks in 4,000
    with pytest.warns(sc.StancensWarning, match=r"does not exist in 4\.0%"):
        some = mean(160)
    assert np.isfinite(some["estimate"]) and some["upper"] == np.inf
    for count in (1000, 4000):
        with pytest.warns(sc.StancensWarning, match="no estimate"):
            assert not np.isfinite(mean(count)["estimate"])
    with pytest.warns(sc.StancensWarning, match=r"25\.0%"):
        heavy(fit_at, family, 1000).predict(average=average).mean(draws=True)


def test_a_mode_has_no_intervals(trial):
    fit = sc.Regression("limits(score, left=0, right=2) ~ age", trial).fit("map")
    prediction = fit.predict()
    tables = [prediction.mean(), prediction.sample(), fit.predict(average=True).median(), fit.impute()]
    for table in [*tables, fit.effects(), fit.contrast("age", 40, 60)]:
        assert table["estimate"].notna().all()
        assert table[["lower", "upper"]].isna().all(axis=None)
    np.testing.assert_allclose(tables[1]["estimate"], tables[0]["estimate"], atol=0.1)


def test_samples_repeat_with_the_seed_on_any_number_of_cores(weibull, monkeypatch):
    monkeypatch.setattr("stancens.results.answers.predictive.BLOCK_CELLS", 4000)
    first = weibull.predict().sample()
    monkeypatch.setattr("stancens.parallel.available_cores", lambda: 7)
    assert first.equals(weibull.predict().sample())
    assert not first.equals(weibull.predict().sample(seed=2))


def test_a_table_never_holds_all_draws(weibull, monkeypatch):
    monkeypatch.setattr("stancens.parallel.available_cores", lambda: 2)
    new = pd.DataFrame({"age": np.linspace(30, 80, 50_000), "arm": "drug"})
    tracemalloc.start()
    weibull.predict(new).median()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 400 * len(new) / 4


def test_a_request_too_large_for_memory_is_refused(weibull):
    new = pd.DataFrame({"age": np.linspace(30, 80, 200_000), "arm": "drug"})
    with pytest.raises(sc.DataError, match=r"GB.*draws=True"):
        weibull.predict(new).survival(np.arange(50_000), draws=True)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.predict().quantile(90), "between 0 and 1"),
        (lambda fit: fit.predict().cdf([1, np.nan]), "none missing"),
        (lambda fit: fit.predict().cdf([]), "list of numbers"),
        (lambda fit: fit.predict().mean(prob=95), "prob"),
        (lambda fit: fit.predict().recorded_mean(), "left=, right="),
        (lambda fit: fit.predict().recorded_mean(3, 1), "not below"),
        (lambda fit: fit.predict().survival(5, given=[1, 2]), "2 values"),
        (lambda fit: fit.predict(by="count").mean(), r"data\['count'\]"),
        (lambda fit: fit.predict(by=np.full(240, np.nan)).mean(), "by= is missing"),
        (lambda fit: fit.predict(by=[]).mean(), "by="),
        (lambda fit: fit.predict({"age": [50]}), "'arm'"),
        (lambda fit: fit.predict(groups="knwon"), "'known'"),
        (lambda fit: fit.predict(outcome="tiem"), "'time'"),
        (lambda fit: fit.contrast("arm", "control", "drug", "rmst"), "needs t="),
        (lambda fit: fit.contrast("arm", "control", "drug", t=3), "no argument t="),
        (lambda fit: fit.contrast("arm", "control", "drgu"), "'drug'"),
        (lambda fit: fit.contrast("arms", "control", "drug"), "'arm'"),
        (lambda fit: fit.contrast("arm", "control", "drug", "rsmt"), "'rmst'"),
        (lambda fit: fit.effects("time"), "not a predictor"),
    ],
)
def test_bad_requests_name_the_remedy(weibull, ask, message):
    with pytest.raises(sc.StancensError, match=message):
        ask(weibull)
