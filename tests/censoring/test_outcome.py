import pickle

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

from stancens import Censored, DataError, limits, nondetect, survival

MIXED = Censored([1, -inf, 3, -inf, 5], [1, 2, inf, inf, 6])


def test_kinds_follow_from_the_bounds():
    assert_array_equal(MIXED.code, [0, -1, 1, 2, 3])
    assert_array_equal(MIXED.value, [1, 2, 3, nan, nan])
    assert MIXED.counts() == {"exact": 1, "left": 1, "right": 1, "interval": 1, "missing": 1}
    assert repr(MIXED[:3]) == "Censored(1 exact, 1 left-censored, 1 right-censored)"
    assert_array_equal(pickle.loads(pickle.dumps(MIXED)).code, MIXED.code)


@pytest.mark.parametrize("rows", [1, [1], slice(1, 2), np.array([False, True, False])])
def test_rows_keep_their_limits(rows):
    part = limits([5, 1, 7], left=[0, 2, 4])[rows]
    assert (len(part), part.upper[0], part.left[0], part.right) == (1, 2, 2, None)


def test_it_is_frozen_and_owns_its_arrays():
    values = np.ones(2)
    outcome = Censored(values, values)
    values[0] = 5
    assert outcome.lower[0] == 1
    with pytest.raises(ValueError, match="read-only"):
        outcome.lower[0] = 0


def test_within_cuts_each_set():
    cut = MIXED.within(0.5, 5.5)
    assert_array_equal([cut.lower, cut.upper], [[1, 0.5, 3, 0.5, 5], [1, 2, 5.5, 5.5, 5.5]])


@pytest.mark.parametrize(
    ("outcome", "known"),
    [
        (Censored([1, -inf], [1, inf]), True),
        (limits([0, 1, 9], left=0, right=5), True),
        (survival([1, 5], [1, 0]), False),
        (survival([1, 5], [1, 0], right=5), True),
        (survival([1, 3, 5], [1, 0, 0], right=5), False),  # one dropped out early
        (survival([1, 5], [1, 0], left=0), False),
        (nondetect([1.69897, 3], [1, 0], left=np.log10(50)), True),
        (Censored([1], [2], left=0, right=5), False),
    ],
)
def test_limits_are_known_only_if_they_explain_every_censored_row(outcome, known):
    assert outcome.limits_known is known


def test_limits_clip_replicates():
    outcome = limits([1, 1], left=[0, -inf], right=2)
    assert_array_equal(outcome.apply_limits([[-1, -1], [1, 3]]), [[0, -1], [1, 2]])
    assert_array_equal(MIXED.apply_limits(np.arange(5)), np.arange(5))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 3], [1, 2]), "above its upper bound in row 1"),
        (([1, inf], [1, inf]), "infinite in row 1"),
        (([1, 2], [1, 2, 3]), "one value per row"),
        (([1, 3], [1, 3], 2), "below its left limit.* row 0"),
        (([1, 3], [1, inf], None, 2), "above its right limit.* row 1"),
        (([1], [1], 1, 1), "not below its right limit"),
        (([1, -inf], [1, inf], [nan, nan]), r"left limit .* missing in row 0\."),
    ],
)
def test_contradictions_are_refused(arguments, message):
    with pytest.raises(DataError, match=message):
        Censored(*arguments)
