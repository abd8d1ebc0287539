"""No row that says something is dropped, or read as something else, in silence."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

import stancens as sc

pytestmark = pytest.mark.filterwarnings("error")


def trial():
    days = np.random.default_rng(1).exponential(100, 2000)
    return pd.DataFrame({"days": np.where(days < 40, days, nan), "died": days < 40})


def test_survivors_without_a_time():
    with pytest.raises(sc.DataError, match=r"'days' is empty.*censored, in rows 0, 2, .*right="):
        sc.Regression("survival(days, died) ~ 1", trial(), "exponential")
    fit = sc.Regression("survival(days, died, right=40) ~ 1", trial(), "exponential").fit("map")
    median = np.log(2) * trial()["days"].fillna(40).sum() / trial()["died"].sum()
    assert fit.predict(average=True).median()["estimate"].item() == pytest.approx(median, rel=1e-3)


def test_survivors_without_an_end_date():
    data = pd.DataFrame(
        {"start": pd.Timestamp("2020"), "end": pd.to_datetime(["2021", None]), "died": [1, 0]}
    )
    with pytest.raises(sc.DataError, match="is empty, though 'died' says"):
        sc.Regression("survival(end - start, died) ~ 1", data, "weibull")


def test_an_event_without_a_time():
    with pytest.warns(sc.DataWarning, match="there was an event, in row 0"):
        assert_array_equal(sc.survival([nan, nan, 1], [1, None, 0]).code, [2, 2, 1])
    outcome = sc.survival([nan, nan, nan], [1, 0, None], right=9)
    assert_array_equal([outcome.lower, outcome.upper], [[-inf, 9, -inf], [9, inf, inf]])


def test_a_coded_row_takes_its_limit():
    outcome = sc.censored([nan, nan, 3], [-1, 1, 0], left=1, right=9)
    assert_array_equal([outcome.lower, outcome.upper], [[-inf, 9, 3], [1, inf, 3]])


@pytest.mark.parametrize(
    "read",
    [
        lambda: sc.limits([1, nan, 2], left=0),
        lambda: sc.limits([1, nan, 2], right=5),
        lambda: sc.limits([1, nan, 5], left=0, right=5),
        lambda: sc.reported(["1", "", "2"], limit=0.5),
        lambda: sc.nondetect([1, nan, 2], [0, None, 0], left=0.5),
    ],
)
def test_blanks_where_no_row_is_at_the_limit(read):
    with pytest.warns(sc.DataWarning, match="blank in row 1. Blanks count as missing. If they are .* limit"):
        assert read().code[1] == 2


def test_blanks_beside_rows_at_the_limit_are_just_missing():
    assert_array_equal(sc.limits([0, nan, 2], left=0, right=5).code, [-1, 2, 0])


def test_competing_causes_are_not_taken_for_missing_values():
    with pytest.warns(sc.DataWarning, match="which means missing.*rows 2 and 3"):
        sc.censored([1, 9, 3, 4], [0, 1, 2, 2])


def test_negative_follow_up():
    data = pd.DataFrame({"t": [1, 2, 3, -4], "died": [1, 1, 0, 0]})
    with pytest.warns(sc.DataWarning, match="right-censored below 0 in row 3"):
        sc.Regression("survival(t, died) ~ 1", data, "weibull")


def test_a_death_at_time_zero():
    with pytest.raises(sc.DataError, match="first unit of time") as error:
        sc.Regression("survival(t, died) ~ 1", {"t": [0, 2, 3], "died": [1, 1, 0]}, "weibull")
    assert "normal" not in str(error.value)


def test_a_survival_outcome_needs_its_family():
    with pytest.raises(sc.ModelError, match=r"needs family=.*'weibull'"):
        sc.Regression("survival(t, died) ~ 1", {"t": [1, 2, 3], "died": [1, 1, 0]})


@pytest.mark.parametrize("words", [("<LOD", "<LOQ"), ("ND", "BQL"), ("not detected", "< LLOQ")])
def test_words_for_two_limits(words):
    for options in ({"limit": 0.2}, {"left": 0.2}, {"lod": 0.2}, {"loq": 0.2}):
        with pytest.raises(sc.DataError, match=r"two different limits.*lod= and loq="):
            sc.reported([*words, "2"], **options)
    outcome = sc.reported([*words, "2", "<0.3"], lod=0.2, loq=[0.6] * 4)
    assert_array_equal([outcome.lower, outcome.upper], [[-inf, 0.2, 2, -inf], [0.2, 0.6, 2, 0.3]])
    assert_array_equal(sc.reported(list(words), lod=0.6, loq=0.6).code, [-1, -1])
    with pytest.raises(sc.DataError, match="lod= is above loq="):
        sc.reported(list(words), lod=0.6, loq=0.2)


def test_two_limits_recover_the_median():
    truth = np.random.default_rng(1).lognormal(np.log(0.4), 1, 4000)
    data = {"result": np.select([truth < 0.2, truth < 1], ["<LOD", "<LOQ"], truth.astype(str))}
    fit = sc.Regression("reported(result, lod=0.2, loq=1) ~ 1", data, "lognormal").fit("map")
    assert fit.predict(average=True).median()["estimate"].item() == pytest.approx(0.4, rel=0.05)


@pytest.mark.parametrize(
    "limit",
    [
        "1.250",
        ["1.250"],
        np.array(["1.250"]),
        pd.Series(["1.250"], dtype="string").convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_a_limit_as_text_is_read_like_the_results(limit):
    assert sc.reported(["ND"], limit, decimal=",", thousands=".").upper == [1250]


@pytest.mark.parametrize("left", ["y", "reported(y)", "interval(y, y)"])
@pytest.mark.parametrize("blank", [nan, None, ""])
def test_an_empty_outcome(left, blank):
    with pytest.warns(sc.DataWarning), pytest.raises(sc.DataError, match="empty in every row"):
        sc.Regression(f"{left} ~ 1", pd.DataFrame({"y": [blank] * 9})).fit()


X = np.arange(12.0)


@pytest.mark.parametrize("method", ["nuts", "map"])
@pytest.mark.parametrize(
    ("formula", "family", "columns", "options"),
    [
        ("survival(y, x < 6) ~ 1", "weibull", {"y": np.where(X < 6, 5, 3)}, {}),
        ("survival(y, x < 6) ~ 1", "gamma", {"y": np.where(X < 6, 5, 3)}, {}),
        ("limits(y, left=0) ~ x", "normal", {"y": 5}, {}),
        ("limits(y, left=0) ~ x", "logistic", {"y": (0.3 * X - 1).clip(0)}, {}),
        ("survival(y, x < 6) ~ I(x < 6)", "lognormal", {"y": np.where(X < 6, 5, 9)}, {}),
        ("y ~ g", "normal", {"y": np.where(X < 6, 5, X), "g": X < 6}, {"sigma": "g"}),
        ("y ~ 1", "normal", {"y": 5, "n": 3 * (X == 0)}, {"weights": "n"}),
    ],
)
def test_exact_values_with_no_spread(formula, family, columns, options, method):
    with warnings.catch_warnings(action="ignore"):
        model = sc.Regression(formula, pd.DataFrame({"x": X, **columns}), family, **options)
    with pytest.raises(sc.DataError, match=r"exact values of 'y' \(.*\) have no spread"):
        model.fit(method)


@pytest.mark.parametrize(
    ("family", "times"), [("weibull", np.where(X < 6, 5, 7)), ("exponential", np.where(X < 6, 5, 3))]
)
def test_tied_events_are_fine_where_something_else_sets_the_spread(family, times):
    assert sc.Regression("survival(y, x < 6) ~ 1", {"x": X, "y": times}, family).fit("map").diagnostics.ok
