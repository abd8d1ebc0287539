"""Scores of predictions against a censored outcome."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .arrays import Floats, Integers, Mask, running_total
from .censoring import EXACT, MISSING, RIGHT, Censored, check_weights, numbers, refuse_rows
from .errors import DataError

__all__ = ["auc", "brier_score", "censoring_rate", "concordance_index", "observed_mae", "uno_concordance"]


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


def brier_score(
    survival: ArrayLike, outcome: Censored, t: float, *, weights: ArrayLike | None = None
) -> float:
    """The mean squared error of predicted chances of surviving past `t` (Graf and others 1999).

    Each row whose state at `t` is known is weighted by the inverse of the chance of that, from Kaplan-Meier's
    estimate of the censoring. So censoring must not depend on the predictors.

    Args:
        survival: Each row's predicted P(T > t).
        outcome: Exact and right-censored times.
        t: The horizon, which some row must outlive.
        weights: Frequency weights.
    """
    at = _AtHorizon(survival, outcome, t, weights)
    errors = at.inverse_chances * np.where(at.cases, at.survival**2, at.controls * (1 - at.survival) ** 2)
    return _ratio(at.counts @ errors, at.counts.sum())


def auc(survival: ArrayLike, outcome: Censored, t: float, *, weights: ArrayLike | None = None) -> float:
    """The chance that a row with an event by `t` has a lower predicted survival than one that outlives `t`.

    This is the cumulative/dynamic AUC (Uno and others 2007). The arguments are those of `brier_score`.
    """
    at = _AtHorizon(survival, outcome, t, weights)
    return at.share_in_order(np.flatnonzero(at.controls), np.full(at.cases.sum(), at.controls.sum()), 1)


def uno_concordance(
    survival: ArrayLike, outcome: Censored, t: float, *, weights: ArrayLike | None = None
) -> float:
    """The concordance of pairs whose first event is by `t`, weighted so that censoring does not move it.

    See Uno and others (2011). The arguments are those of `brier_score`.
    """
    at = _AtHorizon(survival, outcome, t, weights)
    keys = np.where(outcome.code == EXACT, at.times, np.nextafter(at.times, np.inf))
    order = np.argsort(-keys)
    return at.share_in_order(order, np.searchsorted(-keys[order], -at.times[at.cases]), 2)


class _AtHorizon:
    """The rows that have had their event by t, those that outlive it, and the chance of knowing that."""

    survival: Floats
    cases: Mask
    controls: Mask
    inverse_chances: Floats

    def __init__(self, survival: ArrayLike, outcome: Censored, t: float, weights: ArrayLike | None) -> None:
        self.counts = _weights(weights, outcome) * (outcome.code != MISSING)
        values, index = _one_per_row(survival, "survival", outcome)
        known, self.times = outcome.code != MISSING, outcome.lower
        problem, remedy = (
            "The predicted survival is missing or not a probability",
            "Give P(T > t), from 0 to 1.",
        )
        refuse_rows(index, known & ~((values >= 0) & (values <= 1)), problem, remedy)
        problem, remedy = "The outcome is left- or interval-censored", "Use log_score or concordance_index."
        refuse_rows(index, known & ~np.isin(outcome.code, (EXACT, RIGHT)), problem, remedy)
        if isinstance(t, bool) or not isinstance(t, Real) or not (self.counts * (self.times > t)).any():
            raise DataError(
                f"t must be one time before the end of follow-up, {self.times.max():g}, not {t!r}."
            )
        self.survival = np.where(known, values, 0)
        self.cases, self.controls = (outcome.code == EXACT) & (self.times <= t), self.times > t
        moments, position = np.unique(self.times, return_inverse=True)
        censored, leaving = (np.bincount(position, self.counts * k) for k in (outcome.code == RIGHT, 1))
        # Events leave first, so a row censored at the time of one was still being followed.
        followed = censored + leaving.sum() - leaving.cumsum()
        kept = np.append(1, np.cumprod(1 - censored / np.where(followed > 0, followed, 1)))
        self.inverse_chances = 1 / kept[np.minimum(position, moments.searchsorted(t, side="right"))]

    def share_in_order(self, later: Integers, lengths: Integers, power: int) -> float:
        """Each case is paired with so many of the rows `later`."""
        ranks = np.unique(-self.survival, return_inverse=True)[1]
        above = _weight_ranked_below(ranks[later], self.counts[later], lengths, ranks[self.cases])
        weights = (self.counts * self.inverse_chances**power)[self.cases]
        return _ratio(weights @ above, weights @ running_total(self.counts[later])[lengths])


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
