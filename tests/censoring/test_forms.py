import numpy as np
import pandas as pd
import pytest
import reference
from numpy import inf, nan
from numpy.testing import assert_array_equal

import stancens as sc

pytestmark = pytest.mark.filterwarnings("error")


def bounds(outcome):
    return list(zip(outcome.lower, outcome.upper, strict=True))


def test_each_code():
    outcome = sc.censored([1, 2, 3, 4, nan], [0, -1, 1, 2, 3], [nan, 0, 9, nan, 5], [nan, nan, 1, nan, 6])
    assert bounds(outcome) == [(1, 1), (-inf, 2), (3, inf), (-inf, inf), (5, 6)]


def test_values_past_a_limit_are_censored_at_it():
    outcome = sc.limits([-inf, -1, 0, 1, 7, nan], left=0, right=4)
    assert bounds(outcome) == [(-inf, 0)] * 3 + [(1, 1), (4, inf), (-inf, inf)]


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_a_value_stored_in_32_bits_is_at_its_limit(dtype):
    outcome = sc.limits(pd.Series([0.1, 0.2, 0.7], dtype=dtype), left=0.1, right=0.7)
    assert_array_equal(outcome.code, [-1, 0, 1])


def test_an_empty_nondetect_takes_its_limit():
    outcome = sc.nondetect([nan, 3, nan], [1, 0, 0], left=2)
    assert bounds(outcome) == [(-inf, 2), (3, 3), (-inf, inf)]


def test_a_row_with_neither_time_nor_status_is_missing():
    assert_array_equal(sc.survival([nan, 1], [None, 0]).code, [2, 1])


@pytest.mark.parametrize("seed", range(5))
def test_equivalent_forms_agree_and_negation_swaps_the_sides(seed):
    rng = np.random.default_rng(seed)
    truth, floor = rng.normal(size=50) * 10.0 ** rng.integers(-9, 9), rng.normal(size=50)
    floor *= truth.std()
    truth[:3] = nan
    below, y = truth <= floor, np.maximum(truth, floor)
    text = [
        None if np.isnan(v) else "<" * b + repr(v) for v, b in zip(y.tolist(), below.tolist(), strict=True)
    ]
    expected = sc.Censored(np.where(below, -inf, y), y)
    for outcome in (
        sc.limits(truth, left=floor),
        sc.nondetect(y, below),
        sc.censored(y, np.where(np.isnan(y), 2, -1 * below)),
        sc.interval(np.where(below, nan, y), y),
        sc.reported(text),
    ):
        assert bounds(outcome) == bounds(expected)
    event = np.where(np.isnan(y), nan, ~below)
    for outcome in (sc.limits(-truth, right=-floor), sc.survival(-y, event), sc.censored(-y, 1 * below)):
        assert bounds(outcome) == bounds(sc.Censored(-expected.upper, -expected.lower))


@pytest.mark.parametrize("case", reference.cases("cases.json"))
def test_counts_on_real_data(case):
    data = reference.table(case["file"])
    assert sc.interval(data.lower, data.upper).counts() == case["counts"] | {"missing": 0}


def labelled(name, *values):
    return pd.Series(values, index=list("abc"), name=name)


Y = labelled("conc", 1.0, 2.0, 3.0)


@pytest.mark.parametrize(
    ("form", "arguments", "message"),
    [
        (sc.censored, (Y, [True, False, True]), "booleans.*survival.*nondetect"),
        (sc.censored, (Y, [True, None, True]), "booleans"),
        (sc.censored, (Y, pd.Categorical([True, False, True])), "booleans"),
        (
            sc.censored,
            (Y, labelled("cc", 0, 7, 0.5)),
            r"'cc' has unknown codes \(7 and 0.5\) in rows 'b' and 'c'",
        ),
        (sc.censored, (Y, ["0", "left", "0"]), r"unknown codes \('left'\) in row 'b'"),
        (sc.censored, (Y, labelled("status", 1, 2, 2)), r"only 1 and 2.*survival\(conc, status == 2\)"),
        (sc.censored, (Y, [0, nan, 0]), "missing in row 'b'"),
        (sc.censored, (Y, [0, 3, 0]), "without both bounds in row 'b'"),
        (sc.censored, (Y, [0, 3, 0], [nan] * 3, [nan] * 3), "without both bounds in row 'b'"),
        (sc.censored, (Y, [0, 0, 2], Y, [1, 4, 4]), "two different bounds in rows 'b' and 'c'"),
        (sc.censored, (Y, [0, 2, 0], None, [1, 4, 3]), "two different bounds in row 'b'"),
        (sc.censored, ([1, nan], [0, -1]), "empty.* row 1"),
        (sc.survival, (Y, labelled("status", 1, 2, 2)), "rows 'b' and 'c'.*status == 2"),
        (sc.survival, (Y, ["no", "yes", "no"]), "event == 'yes'"),
        (sc.survival, (Y, [1, None, 0]), "'event' is missing, though 'conc' is not, in row 'b'"),
        (sc.survival, (Y, [1, 0]), "'conc' has 3, 'event' has 2"),
        (sc.survival, (Y, pd.Series([1, 0, 1])), "different indexes"),
        (sc.survival, (np.ones((2, 2)), 1), r"shape is \(2, 2\)"),
        (sc.survival, ([1, inf], [1, 0]), "infinite in row 1"),
        (sc.nondetect, ([1, nan], [0, 1]), "left="),
        (sc.interval, (Y, labelled("hi", 1, 1, 4)), "'conc' is above the upper bound 'hi' in row 'b'"),
        (sc.limits, (Y, [0, nan, 0]), "left limit of 'conc' is missing in row 'b'"),
    ],
)
def test_errors_name_the_column_rows_and_remedy(form, arguments, message):
    with pytest.raises(sc.DataError, match=message):
        form(*arguments)


def test_limits_needs_a_limit():
    with pytest.raises(sc.ModelError, match="left=0"):
        sc.limits(Y)


def test_lowest_rows_coded_1_suggest_nondetect():
    with pytest.warns(sc.DataWarning, match=r"nondetect\(conc, code\)") as caught:
        sc.censored(Y, [1, 0, 0])
    assert caught[0].filename == __file__
    assert sc.censored(Y, [1, 0, 1]).counts()["right"] == 2
