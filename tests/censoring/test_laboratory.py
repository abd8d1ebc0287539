import pandas as pd
import pytest
from numpy import inf
from numpy.testing import assert_array_equal

import stancens as sc

COMMA = {"decimal": ","}
WORDS = ["ND", "n.d.", "BQL", "blq", "BDL", "<LOD", "< LLOQ", "<MDL", "Not detected", "non-detect"]


@pytest.mark.parametrize(
    ("text", "options", "lower", "upper"),
    [
        (" 12.3 ", {}, 12.3, 12.3),
        ("=4", {}, 4, 4),
        ("<0.5", {}, -inf, 0.5),
        ("<=.5", {}, -inf, 0.5),
        ("≤\u00a050", {}, -inf, 50),
        ("＜2", {}, -inf, 2),
        ("< −1", {}, -inf, -1),
        ("> 1e5", {}, 1e5, inf),
        ("≥1.2E+03", {}, 1200, inf),
        ("<0,5", COMMA, -inf, 0.5),
        (1.5, COMMA, 1.5, 1.5),
        ("1.234,5", COMMA | {"thousands": "."}, 1234.5, 1234.5),
        ("1.234", COMMA | {"thousands": "."}, 1234, 1234),
        ("> 10\u202f000,5", COMMA | {"thousands": " "}, 10000.5, inf),
        ("1,234,567", {"thousands": ","}, 1234567, 1234567),
        (">ULOQ", {"right": 9}, 9, inf),
        ("ND", {"left": 2}, -inf, 2),
        ("<1", {"limit": 2}, -inf, 1),
        *[(word, {"limit": 2}, -inf, 2) for word in WORDS],
        *[(empty, {}, -inf, inf) for empty in ("", "  ", None, float("nan"), pd.NA)],
    ],
)
def test_one_result(text, options, lower, upper):
    outcome = sc.reported([text], **options)
    assert (outcome.lower[0], outcome.upper[0]) == (lower, upper)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        *[
            (text, {})
            for text in ("1,5", "1 000", "1_0", "10³", "1-2", "5 mg", "<", "<>1", "nan", "inf", True)
        ],
        ("1.5", COMMA),
        ("1,5", {"thousands": ","}),
        ("0,500", {"thousands": ","}),
        ("1.5", COMMA | {"thousands": "."}),
    ],
)
def test_other_text_is_refused(text, options):
    with pytest.raises(sc.DataError, match=r"'lead' has .* in row 'S2'"):
        sc.reported(pd.Series(["3", text], index=["S1", "S2"], name="lead"), **options)


@pytest.mark.parametrize("dtype", [object, "string", "category", "string[pyarrow]"])
def test_limits_per_row_in_the_same_notation(dtype):
    text = pd.Series(["ND", "2,5", None, "ND"], dtype=dtype)
    outcome = sc.reported(text, pd.Series(["0,5", None, "", "1"], dtype=dtype), decimal=",")
    assert_array_equal(outcome.upper, [0.5, 2.5, inf, 1])


def test_a_limit_in_another_notation_is_refused():
    with pytest.raises(sc.DataError, match="'lod' is not a number"):
        sc.reported(["ND"], pd.Series(["1.000"], name="lod"), decimal=",")


@pytest.mark.parametrize("limit", [None, [1, None]])
def test_a_word_needs_its_limit(limit):
    with pytest.raises(sc.DataError, match=r"'ND', but no limit, in row 1.*limit="):
        sc.reported(["1", "ND"], limit)


def test_marks_must_differ():
    with pytest.raises(sc.ModelError, match="different mark"):
        sc.reported(["1"], decimal=",", thousands=",")
