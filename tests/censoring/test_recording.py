import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stancens as sc
from stancens.censoring import LeftSide

pytestmark = pytest.mark.filterwarnings("error")

TRUTH = np.array([0.2, 1.1, 2.3, 3.7, 0.7, 9.0])
FRAME = pd.DataFrame(
    {
        "y": [1, 2, 3, 4, 5, 6],
        "hi": 7.0,
        "lo": np.nan,
        "code": 0,
        "flag": [True, False] * 3,
        "status": [1, 2, 1, 1, 0, 2],
        "word": pd.Categorical(["yes", "no"] * 3),
        "same": "no",
        "text": "3",
        "lod": [0.5, 1, 0.5, 1, 0.9, 1],
    },
    index=list("aabbcc"),
)
FLOOR, CEILING = sc.limits(TRUTH, left=1), sc.limits(TRUTH, right=3)
BOTH, PER_ROW = sc.limits(TRUTH, 1, 3), sc.limits(TRUTH, left=FRAME.lod.to_numpy())
MIXED = sc.interval([np.nan, 1, 2.3, 3, np.nan, 8], [1, 2, 2.3, np.nan, np.nan, 10])


def record(text, censoring):
    return LeftSide.parse(text).record(FRAME, TRUTH, censoring, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("text", "censoring", "expected"),
    [
        ("y", None, sc.Censored(TRUTH, TRUTH)),
        ("1 - 2 / log10(y + 1) ** 3 + 20", None, sc.Censored(TRUTH, TRUTH)),
        ("limits(y, left=1, right=3)", None, BOTH),
        ("limits(y, left=lod)", None, PER_ROW),
        ("limits(log(y), left=log(lod * 3))", None, sc.limits(TRUTH, left=np.log(FRAME.lod * 3))),
        ("limits(y / 7, left=1, right=hi)", {"right": 3}, BOTH),
        ("limits(y, left=lod)", (None, None), sc.Censored(TRUTH, TRUTH)),
        ("limits(y, left=lod)", lambda truth, rng: sc.Censored(FLOOR.lower, FLOOR.upper), FLOOR),
        ("censored(y, code)", (1, 3), BOTH),
        ("censored(y, code)", {"left": "lod"}, PER_ROW),
        ("censored(y, -status)", (FRAME.lod.to_numpy(), None), PER_ROW),
        ("censored(y, code, left=1)", None, FLOOR),
        ("censored(y, code, lower=lo, upper=hi)", lambda truth, rng: MIXED, MIXED),
        ("censored(y, code, lower=y, upper=hi)", lambda truth, rng: MIXED, MIXED),
        ("interval(lo, hi)", lambda truth, rng: MIXED, MIXED),
        ("interval(sqrt(lo), log(hi))", BOTH, BOTH),
        *[
            (f"survival(y, {event})", {"right": 3}, CEILING)
            for event in ("flag", "~flag", "code", "1 - code", "status == 2", "status != 0", "status > 5")
        ],
        ("survival(y, (status == 1) | (status == 2))", {"right": 3}, CEILING),
        ("survival(y, y < 3)", {"right": 3}, CEILING),
        *[
            (f"nondetect(y, {flag})", {"left": 1}, FLOOR)
            for flag in ("flag", "word == 'yes'", "same == 'yes'", "same == 'no'", "flag == False")
        ],
        ("nondetect(y, flag, left=lod)", {"left": 1}, FLOOR),
        ("reported(text, limit=lod)", (1, 3), BOTH),
        ("reported(text, decimal=',', thousands='.', left=lod)", None, PER_ROW),
    ],
)
def test_the_formula_reads_back_what_was_simulated(text, censoring, expected):
    before, side = FRAME.copy(), LeftSide.parse(text)
    result = record(text, censoring)
    outcome = side.evaluate(result)
    assert_array_equal(outcome.code, expected.code)
    assert_allclose([outcome.lower, outcome.upper], [expected.lower, expected.upper])
    pd.testing.assert_frame_equal(FRAME, before)
    others = list(FRAME.columns.difference(side.columns))
    pd.testing.assert_frame_equal(result[others], FRAME[others])


def test_flags_are_written_in_the_datas_own_values():
    assert record("survival(y, status == 2)", (None, 3)).status.tolist() == [2, 2, 2, 1, 2, 1]
    assert record("nondetect(y, word == 'yes')", (1, None)).word.tolist()[:2] == ["yes", "no"]


@pytest.mark.parametrize(
    ("text", "censoring", "message"),
    [
        ("survival(y, flag)", None, "not known.*censoring="),
        ("survival(y, flag)", {"left": 1}, "cannot express.*2 left-censored"),
        ("y", {"right": 3}, "cannot express"),
        ("limits(y, left=0)", {"left": 1}, "must be a column"),
        ("censored(y, code)", lambda truth, rng: MIXED, "cannot express"),
        ("reported(text)", lambda truth, rng: MIXED, "cannot express"),
        ("hi - y", None, "several columns"),
        ("y * y", None, "cannot be inverted"),
        ("-exp(y)", None, "cannot express"),
        ("y", {"lower": 1}, "'left' and 'right'"),
        ("y", lambda truth, rng: truth, "must return a Censored"),
    ],
)
def test_what_cannot_be_written_is_refused(text, censoring, message):
    with pytest.raises(sc.ModelError, match=message):
        record(text, censoring)
