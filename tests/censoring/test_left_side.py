import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stancens import DataError, DataWarning, ModelError
from stancens.censoring import LeftSide

pytestmark = pytest.mark.filterwarnings("error")

FRAME = pd.DataFrame(
    {"y": [1.0, 4, 9], "status": [1, 2, 3], "state": ["dead ", "alive", "dead"], "gap": [1, None, 0]},
    index=[10, 20, 30],
)


def read(text, frame=FRAME):
    return LeftSide.parse(text).evaluate(frame)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("y", [1, 4, 9]),
        ("-sqrt(y) * 2 + 1e1", [8, 6, 4]),
        ("np.log(exp(y)) / status ** 2", [1, 1, 1]),
        ("log10(y * 0 + 100) - 1.e0", [1, 1, 1]),
        ("y ** (gap - gap)", [1, np.nan, 1]),
    ],
)
def test_arithmetic(text, values):
    assert_allclose(read(text).value, values)


@pytest.mark.parametrize(
    ("event", "happened"),
    [
        ("status == 2", [0, 1, 0]),
        ("status == '2'", [0, 1, 0]),
        ("2 <= status", [0, 1, 1]),
        ("state == 'dead'", [1, 0, 1]),
        ('"dead" != state', [0, 1, 0]),
        ("~(status > 1) | (y == 9)", [1, 0, 1]),
        ("(status != 2) & gap", [1, 0, 0]),  # false whatever the missing value is
        ("True", [1, 1, 1]),
    ],
)
def test_conditions(event, happened):
    assert_array_equal(read(f"survival(y, {event})").code == 0, happened)


@pytest.mark.parametrize("event", ["gap == 1", "gap != 1", "~gap", "gap > 0", "word == 'a'", "word != 'a'"])
def test_a_missing_value_does_not_become_false(event):
    with pytest.raises(DataError, match=r"missing.* row 20"):
        read(f"survival(y, {event})", FRAME.assign(word=["a", None, "b"]))


@pytest.mark.parametrize(
    ("words", "message"),
    [(["died", "alive", "died"], "never"), (["dead", "Dead", "x"], "'Dead'"), (["dead", "", "x"], "row 20")],
)
def test_text_that_probably_should_have_matched(words, message):
    with pytest.warns(DataWarning, match=message):
        read("survival(y, state == 'dead')", FRAME.assign(state=words))


@pytest.mark.parametrize(
    "name", ["yield", "ph.ecog", "µg", "durée", "_0", "log", "left", "`a b`", "`it's (µg/l) ~ #1`", "`inf`"]
)
def test_any_column_name(name):
    side, plain = LeftSide.parse(f"limits({name}, left=2, right=inf)"), name.strip("`")
    assert (side.name, side.columns) == (plain, (plain,))
    assert_array_equal(side.evaluate(FRAME.rename(columns={"y": plain})).value, [2, 4, 9])


def test_description():
    side = LeftSide.parse(" censored(code=c, y=log(v), left=lod / v, right=None) ")
    assert (side.name, side.columns) == ("log(v)", ("v", "c", "lod"))
    assert pickle.loads(pickle.dumps(side)) == LeftSide.parse(side.text)


@pytest.mark.parametrize("convert", [lambda dates: dates, lambda dates: dates.date])
def test_dates_subtract_to_days(convert):
    start, end = (convert(pd.to_datetime(["2020-01-01", day])) for day in ("2020-02-01", "2020-03-01"))
    assert_array_equal(read("end - start", pd.DataFrame({"start": start, "end": end})).value, [0, 29])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cannot hold"),
        ("viral load", "backticks"),
        ("survial(y, status)", "Did you mean 'survival'"),
        ("Surv(y, status)", "Did you mean 'survival'"),
        ("survival(y)", "event"),
        ("limits(y, lower=0)", "takes y, left, right"),
        ("limits(y, left=0, left=1)", "repeated"),
        ("survival('y', 'status')", "without quotes"),
        ("limits(y, left='gap')", "without quotes"),
        ("survival(y, status == 1 | status == 2)", "parentheses"),
        ("survival(y, state > 'a')", "== and !="),
        ("reported(y, decimal=y)", "in quotes"),
        ("print(y)", "not a way of recording"),
        ("y + len(y)", "use one of log"),
        ("y.mean()", "not a way of recording"),
        ("log(y).real", "cannot hold"),
        ("y[0]", "cannot hold"),
        ("limits(*y)", "cannot hold"),
        ("limits(y, **status)", "Cannot read"),
        ("(lambda: y)()", "Cannot read"),
        ("[v for v in y]", "Cannot read"),
        ("(y := 1)", "cannot hold"),
        *[
            pytest.param("-" * depth + "y", "deeply|Cannot read", id=f"deep-{depth}")
            for depth in (210, 400, 9000)
        ],
        pytest.param(f"limits({'-' * 400}y, floor=1)", "deeply|Cannot read", id="deep-and-wrong"),
    ],
)
def test_only_listed_syntax_is_read(text, message):
    with pytest.raises(ModelError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("survival(y, statsu)", "Did you mean 'status'"),
        ("log(y - 2)", "undefined in row 10"),
        ("log(y - 1)", "infinite in row 10"),
        ("survival(y, state == 1)", "'state' must hold numbers"),
        ("censored(y, status == 1)", "booleans"),
    ],
)
def test_data_errors(text, message):
    with pytest.raises(DataError, match=message):
        read(text)
