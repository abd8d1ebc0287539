"""The survival curve that the rows imply without a model: Kaplan-Meier, and Turnbull's generalisation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Integers, running_total
from ..censoring import EXACT, LEFT, Censored, Observed
from ..errors import ConvergenceWarning, DataError, warn

# Shape (2, rows): the first cell of each row's run, and one past its last.
Spans = Integers
_MAX_ROUNDS = 1000
_TOLERANCE = 1e-9
_SMALLEST = 1e-100


@dataclass(frozen=True, eq=False)
class SurvivalCurve:
    """A step function that starts at 1. Call it with times for the share of values above each.

    Attributes:
        times: Where it steps down, in increasing order.
        survival: Its height from each of those times on.
        starts: The data place each step's mass only in (start, time]; the two are equal at an exact value.
            Between them the true curve could be anywhere between the two heights.
    """

    times: Floats
    survival: Floats
    starts: Floats

    def __call__(self, times: ArrayLike) -> Floats:
        times = np.asarray(times, dtype=float)
        heights = np.append(1.0, self.survival)[np.searchsorted(self.times, times, side="right")]
        return np.where(np.isnan(times), np.nan, heights)


def nonparametric_survival(observed: Observed) -> SurvivalCurve:
    """The maximum-likelihood survival curve, with weights and truncation, for any mix of rows.

    It is Kaplan-Meier's under right censoring and delayed entry, its mirror image under left censoring,
    and Turnbull's otherwise. A left-censored row counts as below an exact value at its limit. Under
    truncation the curve is conditional on the range that the windows cover, and it falls to 0 early if
    everyone at risk has an event before the next row enters.

    Raises:
        DataError: If every row is missing or has weight 0.
    """
    rows = observed[observed.counted]
    if len(rows) == 0:
        raise DataError(f"A survival curve needs a row in which {observed.name!r} is not missing.")
    starts, ends, sets, windows = _cells(rows.outcome, rows.window)
    mass = masses(sets, windows, rows.weights, len(ends))
    above = np.append(np.cumsum(mass[::-1])[-2::-1], 0.0)
    steps = (mass > 0) & np.isfinite(ends)
    return SurvivalCurve(ends[steps], np.minimum(above[steps], 1.0), starts[steps])


def _cells(outcome: Censored, window: Censored) -> tuple[Floats, Floats, Spans, Spans]:
    """The ends of the only cells that can hold mass, and the cells in each row's set and window.

    A cell runs from where a set opens or a window closes to where, next, a set closes or a window opens
    (Turnbull 1976, with Frydman's 1994 correction for truncation).
    """
    bounds = np.stack([outcome.lower, outcome.upper, window.lower, window.upper])
    values, ranks = np.unique(bounds, return_inverse=True)
    # Cut 2k lies just below the k-th value and cut 2k + 1 just above, which settles every tie.
    opens, closes, enters, leaves = 2 * ranks.reshape(bounds.shape) + 1
    exact = outcome.code == EXACT
    opens, closes = opens - exact, closes - (outcome.code == LEFT)
    enters = np.where(exact, np.minimum(enters, opens), enters)
    opens, closes = np.maximum(opens, enters), np.minimum(closes, leaves)

    can_start, can_end = np.zeros((2, 2 * len(values)), dtype=bool)
    can_start[opens] = can_start[leaves] = can_end[closes] = can_end[enters] = True
    cuts = np.flatnonzero(can_start | can_end)
    is_cell = can_start[cuts[:-1]] & can_end[cuts[1:]]
    first, last = cuts[:-1][is_cell], cuts[1:][is_cell]
    cells_before = np.cumsum(np.bincount(last, minlength=len(can_end)))
    sets, windows = cells_before[np.stack([opens, closes])], cells_before[np.stack([enters, leaves])]
    return values[first // 2], values[last // 2], sets, windows


def masses(sets: Spans, windows: Spans, weights: Floats, cells: int) -> Floats:
    """The masses that maximise the weighted sum of log P(set) - log P(window)."""
    single = sets[1] - sets[0] == 1
    if (single | (sets[1] == cells)).all() and (windows[1] == cells).all():
        return _product_limit(sets[0], single, windows[0], weights, cells)
    if (single | (sets[0] == 0)).all() and (windows[0] == 0).all():
        return _product_limit(cells - sets[1], single, cells - windows[1], weights, cells)[::-1]
    return _turnbull(_Runs(sets, weights, cells), _Runs(windows, weights, cells))


def _covering(first: Integers, stop: Integers, weights: Floats, cells: int) -> Floats:
    """The total weight of the runs that hold each cell."""
    return np.cumsum(np.bincount(first, weights, cells + 1) - np.bincount(stop, weights, cells + 1))[:-1]


def _product_limit(first: Integers, is_event: Any, entry: Integers, weights: Floats, cells: int) -> Floats:
    events = np.bincount(first, weights * is_event, cells)
    at_risk = np.maximum(_covering(entry, first + is_event, weights, cells), events)
    hazard = np.divide(events, at_risk, out=np.zeros(cells), where=events > 0)
    hazard[-1] = 1
    return hazard * np.append(1, np.cumprod(1 - hazard[:-1]))


class _Runs:
    """The distinct runs among the rows, and the sum of their weighted log probabilities."""

    def __init__(self, spans: Spans, weights: Floats, cells: int) -> None:
        keys, rows = np.unique(spans[0] * (cells + 1) + spans[1], return_inverse=True)
        self.first, self.stop = np.divmod(keys, cells + 1)
        self.weights, self.cells = np.bincount(rows, weights) / weights.sum(), cells

    def probability(self, cdf: Floats) -> Floats:
        return np.maximum(cdf[self.stop] - cdf[self.first], _SMALLEST)

    def log_lik(self, cdf: Floats) -> float:
        return float(self.weights @ np.log(self.probability(cdf)))

    def slope(self, cdf: Floats) -> Floats:
        """The derivative in each cell's mass."""
        return _covering(self.first, self.stop, self.weights / self.probability(cdf), self.cells)

    def curvature(self, cdf: Floats) -> Floats:
        """Minus the second derivative in the CDF at each boundary between cells."""
        terms = self.weights / self.probability(cdf) ** 2
        ends = np.append(self.first, self.stop)
        return np.bincount(ends, np.tile(terms, 2), self.cells + 1)[1:-1].astype(float)


def _turnbull(sets: _Runs, windows: _Runs) -> Floats:
    """Alternate two steps, as Wellner and Zhan (1997) do: each is quick where the other crawls."""
    cdf: Floats = np.linspace(0, 1, sets.cells + 1)
    for _ in range(_MAX_ROUNDS):
        previous, cdf = cdf, _isotonic_step(sets, windows, _self_consistent_step(sets, windows, cdf))
        if np.abs(cdf - previous).max() < _TOLERANCE:
            break
    else:
        warn(
            "Turnbull's estimate did not settle, so do not rely on the nonparametric curve. Under truncation "
            "it may not exist, when few windows reach one end of the range. Check the PIT instead.",
            ConvergenceWarning,
        )
    return np.diff(cdf)


def _self_consistent_step(sets: _Runs, windows: _Runs, cdf: Floats) -> Floats:
    ratio = np.maximum(sets.slope(cdf), 0) / np.maximum(windows.slope(cdf), windows.weights.min())
    total = running_total(np.diff(cdf) * ratio)
    return total / total[-1]


def _isotonic_step(sets: _Runs, windows: _Runs, cdf: Floats) -> Floats:
    """A diagonal Newton step, kept monotone, and halved until the likelihood rises."""
    from scipy.optimize import isotonic_regression

    gradient = -np.diff(sets.slope(cdf) - windows.slope(cdf))
    curvature = np.maximum(sets.curvature(cdf), windows.curvature(cdf)) + _SMALLEST
    inner = isotonic_regression(cdf[1:-1] + gradient / curvature, weights=curvature).x
    proposal = np.concatenate([[0], inner.clip(0, 1), [1]])
    current = sets.log_lik(cdf) - windows.log_lik(cdf)
    for _ in range(5):
        possible = sets.probability(proposal).min() > _SMALLEST
        if possible and sets.log_lik(proposal) - windows.log_lik(proposal) >= current:
            return proposal
        proposal = (proposal + cdf) / 2
    return cdf
