"""Maximum-likelihood masses of ordered cells, from rows that each lie in a run of them."""

from typing import Any

import numpy as np

from ..arrays import Floats, Integers, running_total
from ..errors import ConvergenceWarning, warn

Spans = Integers
"""Shape (2, rows): the first cell of each row's run, and one past its last."""

_MAX_ROUNDS = 1000
_TOLERANCE = 1e-9
_SMALLEST = 1e-100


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
