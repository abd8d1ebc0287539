import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from stancens import DataError
from stancens.censoring import LeftSide, as_frame, column, describe_rows, numbers

DAYS = [timedelta(days=1), None, timedelta(hours=72)]


@pytest.mark.parametrize(
    "values",
    [
        *[
            pd.Series([1, None, 3], dtype=dtype)
            for dtype in (float, "Int8", "Float32", object, "category", "int64[pyarrow]", "Sparse[float]")
        ],
        *[pd.Series([" 1", None, "3e0"], dtype=dtype) for dtype in (object, "string", "category")],
        pd.Series(DAYS),
        pd.Series(DAYS, dtype=object),
        pd.Series(DAYS, dtype="duration[s][pyarrow]"),
        [Decimal(1), pd.NA, "3"],
        ["1", " ", "3"],
        (1, None, 3),
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pl.Series([1, None, 3]),
        pa.array([1, None, 3]),
    ],
)
def test_any_dtype_gives_the_same_numbers(values):
    result = numbers(values, "x")
    assert result.dtype == float
    assert_array_equal(result, [1, nan, 3])


def test_32_bit_floats_move_less_than_their_precision():
    rng = np.random.default_rng(1)
    stored = np.append(rng.normal(size=999) * 10.0 ** rng.integers(-30, 30, 999), 0).astype("float32")
    assert_array_equal(numbers(stored, "x").astype("float32"), stored)


@pytest.mark.parametrize(
    ("cell", "remedy"),
    [("1,5", "decimal=','"), ("<0.5", "reported"), ("n/a", "empty"), (date(2020, 1, 1), "Subtract")],
)
def test_ambiguous_cells_are_refused(cell, remedy):
    with pytest.raises(DataError, match=f"'dose' .* in row 20.*{remedy}"):
        numbers(pd.Series([1, cell], index=[10, 20]), "dose")


def test_datetimes_are_refused():
    with pytest.raises(DataError, match="Subtract"):
        numbers(pd.to_datetime(["2020-01-01"]), "when")


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_any_table_gives_the_same_outcome(table):
    data = table({"t": DAYS, "dead": [True, None, False], "arm": ["a", None, "b"], "xs": [[1], [2], [3]]})
    for text in ("survival(t, dead)", "survival(t, arm == 'a')"):
        assert_array_equal(LeftSide.parse(text).evaluate(as_frame(data)).upper, [1, np.inf, np.inf])


def test_polars_needs_no_pyarrow_and_keeps_the_order_of_levels():
    script = """
import sys
sys.modules["pyarrow"] = None
import polars as pl
from stancens.censoring import as_frame
schema = {"g": pl.Enum(["b", "a"]), "c": pl.Categorical, "s": pl.String}
frame = as_frame(pl.DataFrame({name: ["a", None] for name in schema}, schema=schema))
assert list(frame.g.cat.categories) == ["b", "a"]
assert frame.iloc[0].tolist() == ["a"] * 3 and frame.iloc[1].isna().all()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": []}, "no rows"),
        ({"y": [1], "x": [1, 2]}, "do not form a table"),
        (pd.DataFrame([[1, 2]], columns=["y", "y"]), "named 'y'"),
        (np.ones((2, 2)), "not ndarray"),
    ],
)
def test_unusable_tables(data, message):
    with pytest.raises(DataError, match=message):
        as_frame(data)


def test_columns_are_found_by_their_names_as_text():
    frame = as_frame({"Time": [1], 2020: [2]})
    assert column(frame, "2020")[0] == 2
    with pytest.raises(DataError, match="Did you mean 'Time'"):
        column(frame, "tme")


def test_rows_are_named_by_their_labels():
    assert describe_rows(pd.RangeIndex(3, 20), np.ones(17, bool)) == "rows 3, 4, 5, 6, 7 and 12 more"
    assert describe_rows(pd.Index(["a", "a"]), [False, True]) == "row 'a' (position 1)"
    assert describe_rows(pd.MultiIndex.from_tuples([("a", 1)]), [True]) == "row ('a', 1)"
