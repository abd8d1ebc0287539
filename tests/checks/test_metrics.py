import itertools

import formulaic
import numpy as np
import pytest
import reference

import stancens as sc
from stancens.metrics import censoring_rate, concordance_index, observed_mae


def mixed_rows(rng, n):
    """Every kind of row, on a coarse grid so that bounds often tie."""
    lower, kind = rng.integers(0, 6, n).astype(float), rng.integers(0, 5, n)
    upper = lower + (kind == 4) * rng.integers(1, 3, n)
    return sc.interval(
        np.where(np.isin(kind, [1, 3]), np.nan, lower), np.where(kind // 2 == 1, np.nan, upper)
    )


@pytest.mark.parametrize("seed", range(12))
def test_concordance_equals_a_count_of_all_pairs(seed):
    rng = np.random.default_rng(seed)
    outcome, prediction = mixed_rows(rng, 60), rng.integers(0, 1 + seed**2, 60)
    scores = [
        (np.sign(prediction[j] - prediction[i]) + 1) / 2
        for i, j in itertools.permutations(range(60), 2)
        if outcome.upper[i] < outcome.lower[j]
        or (outcome.upper[i] == outcome.lower[j] and outcome.code[j] != 0)
    ]
    assert concordance_index(prediction, outcome) == pytest.approx(np.mean(scores))


def test_concordance_equals_r():
    cases = [case for case in reference.answers("cases.json") if case["concordance"] is not None]
    assert cases
    for case in cases:
        data = reference.table(case["file"])
        design = formulaic.model_matrix(case["rhs"], data)
        mu = sum(design[name] * coefficient["est"] for name, coefficient in case["coef"].items())
        index = concordance_index(mu, sc.interval(data.lower, data.upper))
        assert index == pytest.approx(case["concordance"], abs=1e-9), case["name"]


def test_by_hand():
    outcome = sc.censored([1, 2, 2, 4, np.nan], [0, 0, 1, -1, 2])
    prediction = [1.5, 4, 3, 0, np.nan]
    assert concordance_index(prediction, outcome) == pytest.approx(2 / 3)
    assert observed_mae(prediction, outcome) == 1.25
    assert censoring_rate(outcome) == 0.5


def test_weights_count_as_copies():
    rng = np.random.default_rng(0)
    outcome, prediction, weights = mixed_rows(rng, 40), rng.normal(size=40), rng.integers(0, 4, 40)
    copies = np.repeat(np.arange(40), weights)
    for score in (concordance_index, observed_mae):
        expected = score(prediction[copies], outcome[copies])
        assert score(prediction, outcome, weights=weights) == pytest.approx(expected)
    assert censoring_rate(outcome, weights=weights) == pytest.approx(censoring_rate(outcome[copies]))


def test_undefined_scores_are_nan():
    outcome = sc.survival([1, 2], [0, 0])
    assert np.isnan([concordance_index([1, 2], outcome), observed_mae([1, 2], outcome)]).all()


@pytest.mark.parametrize(
    ("prediction", "outcome", "message"),
    [
        ([1], sc.survival([1, 2], 1), "1 values, but the outcome has 2"),
        ([1, np.nan], sc.survival([1, 2], 1), "missing in row 1"),
        ([1, 2], [1, 2], "must be a Censored"),
    ],
)
@pytest.mark.parametrize("score", [concordance_index, observed_mae])
def test_bad_input(score, prediction, outcome, message):
    with pytest.raises(sc.DataError, match=message):
        score(prediction, outcome)
