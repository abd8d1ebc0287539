"""Censoring replicates as the data were censored. Otherwise even a right model's would differ from them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import Floats, Integers, running_total
from ..censoring import EXACT, INTERVAL, LEFT, RIGHT, Censored, Observed, recorded_value
from .nonparametric import nonparametric_survival

Bounds = tuple[Floats, Floats]
# From true values of shape (sample, row) and their rows' positions, the bounds that would be recorded.
Recorder = Callable[[Floats, Integers, np.random.Generator], Bounds]
_MOST_TRIES = 200


def recorder(observed: Observed, location: Floats) -> Recorder:
    """The closest imitation of these rows' censoring that they allow. None of them may be missing.

    Censoring may depend on the predictors, so a row borrows only from rows whose mu, `location`, is similar.
    """
    outcome = observed.outcome
    if outcome.limits_known:
        left, right = (outcome.apply_limits(np.full(len(outcome), end)) for end in (-np.inf, np.inf))
        return lambda truth, rows, rng: _censor(truth, left[rows], right[rows])
    from_zero = (outcome.code == INTERVAL) & (outcome.lower == 0)
    if (np.isin(outcome.code, (LEFT, RIGHT)) | from_zero).all():
        # Current status: each row's one visit is known.
        visit, floor = (
            np.where(outcome.code == RIGHT, outcome.lower, outcome.upper),
            0 if from_zero.any() else -np.inf,
        )
        return lambda truth, rows, rng: (
            np.where(truth > visit[rows], visit[rows], np.where(truth > floor, floor, -np.inf)),
            np.where(truth > visit[rows], np.inf, visit[rows]),
        )
    # In single precision, rows with the same predictors are not told apart by rounding.
    location = location.astype(np.float32)
    shares = np.linspace(0, 1, 2 + int(np.sqrt(len(observed)) / 2))[1:-1]
    edges = np.quantile(location, shares, method="lower")
    stratum = np.unique(np.searchsorted(edges, location), return_inverse=True)[1]
    members = [np.flatnonzero(stratum == k) for k in range(stratum.max() + 1)]
    recorders = [_among_like_rows(observed[own]) for own in members]

    def record(truth: Floats, rows: Integers, rng: np.random.Generator) -> Bounds:
        lower, upper = np.empty(truth.shape), np.empty(truth.shape)
        for k in np.unique(stratum[rows]):
            own = stratum[rows] == k
            lower[:, own], upper[:, own] = recorders[k](
                truth[:, own], np.searchsorted(members[k], rows[own]), rng
            )
        return lower, upper

    return record


def with_limits(outcome: Censored) -> Censored:
    """Where no limit was given, a value at which all of a side's rows are censored is every row's limit."""
    limits = {"left": outcome.left, "right": outcome.right}
    for side, code, furthest in (("left", LEFT, outcome.upper.min()), ("right", RIGHT, outcome.lower.max())):
        values = outcome.value[outcome.code == code]
        if limits[side] is None and len(values) and (values == furthest).all():
            limits[side] = values[:1]
    left, right = limits.values()
    if left is not None and right is not None and (left >= right).any():
        return outcome
    return Censored(outcome.lower, outcome.upper, left, right)


def _among_like_rows(observed: Observed) -> Recorder:
    outcome = observed.outcome
    if np.isin(outcome.code, (EXACT, RIGHT)).all():
        right_limits = _right_limits(observed)
        return lambda truth, rows, rng: _censor(truth, -np.inf, right_limits(rng.random(truth.shape), rows))
    if np.isin(outcome.code, (EXACT, LEFT)).all():
        mirrored = _right_limits(
            replace(observed, outcome=_negated(outcome), window=_negated(observed.window))
        )
        return lambda truth, rows, rng: _censor(truth, -mirrored(rng.random(truth.shape), rows), np.inf)
    return _BorrowedSets(observed)


def observed_values(outcome: Censored) -> Floats:
    """The data's own recorded values. A censored row lies exactly at a known limit, as replicates do."""
    if outcome.limits_known:
        return outcome.apply_limits(np.where(outcome.code == LEFT, -np.inf, outcome.upper))
    return recorded_value(outcome.lower, outcome.upper)


def _censor(truth: Floats, left: Floats | float, right: Floats | float) -> Bounds:
    value = np.clip(truth, left, right)
    return np.where(truth < left, -np.inf, value), np.where(truth > right, np.inf, value)


def _negated(sets: Censored) -> Censored:
    return Censored(-sets.upper, -sets.lower)


def _right_limits(observed: Observed) -> Callable[[Floats, Integers], Floats]:
    """Limits from uniform numbers: a censored row keeps its own, and an exact row draws one above its value.

    The limits' distribution is Kaplan-Meier's with the roles swapped, as in the conditional bootstrap.
    """
    value, censored = observed.outcome.lower, observed.outcome.code == RIGHT
    entry = np.minimum(observed.window.lower, np.nextafter(value, -np.inf))
    # An exact row's limit may equal its value.
    below = np.maximum(np.nextafter(value, -np.inf), entry)
    limits = Censored(np.where(censored, value, below), np.where(censored, value, np.inf))
    curve = nonparametric_survival(
        replace(observed, outcome=limits, window=Censored(entry, np.array(np.inf)))
    )
    times, beyond = np.append(curve.times, np.inf), curve(below)

    def draw(uniform: Floats, rows: Integers) -> Floats:
        drawn = times[np.searchsorted(-curve.survival, -uniform * beyond[rows], side="right")]
        return np.where(censored[rows], value[rows], drawn)

    return draw


class _BorrowedSets:
    """For any mix of rows: a true value is recorded as one of the data's sets that hold it, or else exactly.

    If censoring is at random, a set's chance of being recorded is the same for every value in it: its
    share of the rows over its nonparametric mass (Gill, van der Laan and Robins 1997).
    """

    def __init__(self, observed: Observed) -> None:
        outcome, weights = observed.outcome, observed.weights
        curve = nonparametric_survival(
            replace(observed, window=Censored(np.full(len(outcome), -np.inf), np.array(np.inf)))
        )
        mass = curve(outcome.lower) - np.where(outcome.code == RIGHT, 0, curve(outcome.upper))
        share = weights / weights.sum()
        chance = share / np.maximum(mass, share)

        def ordered(code: int, key: Floats) -> tuple[Censored, Floats]:
            rows = np.flatnonzero(outcome.code == code)
            rows = rows[np.argsort(key[rows])]
            return outcome[rows], running_total(chance[rows])

        # In these orders, the half-lines that hold a value come first.
        self._right, self._right_total = ordered(RIGHT, outcome.lower)
        self._left, self._left_total = ordered(LEFT, -outcome.upper)
        self._opening, self._opened = ordered(INTERVAL, outcome.lower)
        self._closing, self._closed = ordered(INTERVAL, outcome.upper)
        self._reach = np.maximum.accumulate(self._opening.upper)
        self._can_be_exact = bool((outcome.code == EXACT).any())

    def __call__(self, truth: Floats, rows: Integers, rng: np.random.Generator) -> Bounds:
        values = truth.ravel()
        right = self._right_total[np.searchsorted(self._right.lower, values)]
        left = self._left_total[np.searchsorted(-self._left.upper, -values, side="right")]
        opened = self._opened[np.searchsorted(self._opening.lower, values)]
        total = (
            right + left + np.maximum(opened - self._closed[np.searchsorted(self._closing.upper, values)], 0)
        )
        point = rng.random(len(values)) * np.maximum(total, self._can_be_exact)
        lower, upper = values.copy(), values.copy()

        def record(cells: Integers, sets: Censored, chosen: Integers) -> None:
            lower[cells], upper[cells] = sets.lower[chosen], sets.upper[chosen]

        cells = np.flatnonzero(point < right)
        record(cells, self._right, _pick(self._right_total, point[cells]))
        cells = np.flatnonzero((point >= right) & (point < right + left))
        record(cells, self._left, _pick(self._left_total, point[cells] - right[cells]))

        # The intervals that hold a value lie in one run of the order, among others that are rejected.
        cells = np.flatnonzero((point >= right + left) & (point < total))
        start = self._opened[np.searchsorted(self._reach, values[cells])]
        for _ in range(_MOST_TRIES):
            if not len(cells):
                break
            chosen = _pick(self._opened, start + rng.random(len(cells)) * (opened[cells] - start))
            holds = self._opening.upper[chosen] >= values[cells]
            record(cells[holds], self._opening, chosen[holds])
            cells, start = cells[~holds], start[~holds]
        return lower.reshape(truth.shape), upper.reshape(truth.shape)


def _pick(totals: Floats, points: Floats) -> Integers:
    return np.searchsorted(totals[1:-1], points, side="right")
