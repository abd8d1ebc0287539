import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

from stancens import DataError, DataWarning, ModelError
from stancens.censoring import LeftSide, read_observed

pytestmark = pytest.mark.filterwarnings("error")

FRAME = pd.DataFrame(
    {"lo": [2, nan, 0, 0, nan], "hi": [2, 3, nan, 4, nan], "entry": [2, 1, 0, 1, 9], "n": [1, 2, 0, 0.5, 1]},
    index=list("abcde"),
)


def read(changes=(), positive=True, **options):
    frame = FRAME.astype(float)
    for (row, name), value in dict(changes).items():
        frame.loc[row, name] = value
    return read_observed(LeftSide.parse("interval(lo, hi)"), frame, positive=positive, **options)


def test_defaults_and_bounds_at_zero():
    observed = read()
    assert_array_equal(observed.outcome.lower, [2, -inf, 0, 0, -inf])
    assert_array_equal([observed.window.lower, observed.window.upper], [[-inf] * 5, [inf] * 5])
    assert_array_equal(observed.weights, np.ones(5))


@pytest.mark.parametrize("rows", [1, [1], slice(1, 2), FRAME.n == 2])
def test_rows_stay_together(rows):
    part = read(truncation=("entry", 10), weights="n", weight_kind="frequency")[rows]
    assert (len(part), part.index[0], part.weights[0], part.outcome.upper[0]) == (1, "b", 2, 3)
    assert (part.window.lower[0], part.window.upper[0]) == (1, 10)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({("a", "lo"): 0, ("a", "hi"): 0}, {}, "positive values.* row 'a'"),
        ({("b", "hi"): 0}, {}, "positive values.* row 'b'"),
        ({}, {"truncation": (None, 0)}, "window ends at or below 0"),
        ({("a", "entry"): 2.5}, {"truncation": ("entry", None)}, "outside its window.*'entry'.* row 'a'"),
        ({("b", "entry"): 3}, {"truncation": ("entry", None)}, "outside its window.* row 'b'"),
        ({("c", "lo"): 5}, {"truncation": (None, 5)}, "outside its window.* row 'c'"),
        ({("b", "entry"): nan}, {"truncation": ("entry", None)}, "missing end in row 'b'"),
        ({}, {"truncation": ("entry", 9)}, "empty in row 'e'"),
        ({}, {"truncation": ("entyr", None)}, "Did you mean 'entry'"),
        *[({("d", "n"): bad}, {"weights": "n"}, "'n' is .* in row 'd'") for bad in (-1, nan, inf)],
        ({(row, "n"): 0 for row in "abde"}, {"weights": "n"}, "no row counts"),
    ],
)
def test_impossible_rows(changes, options, message):
    with pytest.raises(DataError, match=message):
        read(changes, **options)


def test_negative_values_suit_other_families():
    assert read({("b", "hi"): -1}, positive=False).outcome.upper[1] == -1


def test_censoring_before_entry_warns():
    with pytest.warns(DataWarning, match="row 'c'"):
        read({("c", "entry"): 1}, truncation=("entry", None))


@pytest.mark.parametrize("options", [{"truncation": "entry"}, {"truncation": (1,)}, {"weights": [1] * 5}])
def test_malformed_options(options):
    with pytest.raises(ModelError, match="must be"):
        read(**options)
