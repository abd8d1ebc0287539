"""Scores of point predictions against a censored outcome."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .arrays import Floats, Integers, running_total
from .censoring import EXACT, MISSING, Censored, check_weights, numbers, refuse_rows
from .errors import DataError

__all__ = ["censoring_rate", "concordance_index", "observed_mae"]


def concordance_index(prediction: ArrayLike, outcome: Censored, *, weights: ArrayLike | None = None) -> float:
    """The share of pairs of rows that the predictions put in the right order.

    A pair counts only if its bounds settle the order. An event at `t` comes before a row right-censored
    at `t`; two equal exact values have no order. Equal predictions score a half. Under right censoring
    this is Harrell's C.

    Args:
        prediction: One value per row on the outcome's scale, so that higher means larger or later.
            Negate a risk score.
        outcome: The observed rows, of any kinds.
        weights: Frequency weights.

    Returns:
        A number from 0 to 1, where 0.5 is chance; NaN if no pair's order is known.
    """
    counts = _weights(weights, outcome)
    ranks = np.unique(_prediction(prediction, outcome, outcome.code != MISSING), return_inverse=True)[1]
    order = np.argsort(outcome.upper)
    # Each row is known to exceed the first `smaller` rows of `order`. Only an exact row holds its lower end.
    start = np.where(outcome.code == EXACT, np.nextafter(outcome.lower, -np.inf), outcome.lower)
    smaller = np.searchsorted(outcome.upper[order], start, side="right")
    pairs = counts @ running_total(counts[order])[smaller]
    return _ratio(counts @ _weight_ranked_below(ranks[order], counts[order], smaller, ranks), pairs)


def observed_mae(prediction: ArrayLike, outcome: Censored, *, weights: ArrayLike | None = None) -> float:
    """The mean absolute error over the exact rows; NaN if there are none.

    Those rows are a selected sample, so the score favours predictions that ignore the censoring.

    Args:
        prediction: One value per row on the outcome's scale.
        outcome: The observed rows.
        weights: Frequency weights.
    """
    counts = _weights(weights, outcome)
    exact = outcome.code == EXACT
    errors = np.abs(_prediction(prediction, outcome, exact)[exact] - outcome.lower[exact])
    return _ratio(counts[exact] @ errors, counts[exact].sum())


def censoring_rate(outcome: Censored, *, weights: ArrayLike | None = None) -> float:
    """The share of left-, right- and interval-censored rows among those that are not missing.

    Args:
        outcome: The observed rows.
        weights: Frequency weights.
    """
    counts = _weights(weights, outcome) * (outcome.code != MISSING)
    return _ratio(counts[outcome.code != EXACT].sum(), counts.sum())


def _weight_ranked_below(ranks: Integers, weights: Floats, lengths: Integers, queries: Integers) -> Floats:
    """For each query, the weight of the first `length` items that rank below it, plus half of the ties.

    This is a wavelet matrix. Items are split stably by each bit of their rank, highest first, and each
    query follows the range of items that agree with it so far.
    """
    below = np.zeros(len(queries))
    ranges = np.stack([np.zeros_like(lengths), lengths])
    for bit in reversed(range(int(ranks.max(initial=0)).bit_length())):
        is_low, query_is_high = (ranks >> bit) & 1 == 0, (queries >> bit) & 1 == 1
        start, stop = running_total(weights * is_low)[ranges]
        below += (stop - start) * query_is_high
        lows_before = running_total(is_low)[ranges]
        ranges = np.where(query_is_high, is_low.sum() + ranges - lows_before, lows_before)
        split = np.argsort(~is_low, kind="stable")
        ranks, weights = ranks[split], weights[split]
    start, stop = running_total(weights)[ranges]
    return below + (stop - start) / 2


def _ratio(total: Any, count: Any) -> float:
    return float(total / count) if count else np.nan


def _prediction(prediction: ArrayLike, outcome: Censored, needed: Any) -> Floats:
    values, index = _one_per_row(prediction, "prediction", outcome)
    refuse_rows(index, np.isnan(values) & needed, "The prediction is missing", "Leave them out of both.")
    return values


def _weights(weights: ArrayLike | None, outcome: Censored) -> Floats:
    if not isinstance(outcome, Censored):
        raise DataError(
            f"The outcome must be a Censored, not {type(outcome).__name__}. "
            "Make one with survival(time, event), limits(y, left=0) or another form."
        )
    if weights is None:
        return np.ones(len(outcome))
    values, index = _one_per_row(weights, "weights", outcome)
    check_weights(values, "weights", index)
    return values


def _one_per_row(given: ArrayLike, name: str, outcome: Censored) -> tuple[Floats, pd.Index]:
    values = numbers(given, name)
    if len(values) != len(outcome):
        raise DataError(f"{name!r} has {len(values)} values, but the outcome has {len(outcome)} rows.")
    return values, given.index if isinstance(given, pd.Series) else pd.RangeIndex(len(values))
