"""Tied values as the intervals that were rounded to them.

Taken as exact, they have a quantile that jumps from one value to the next, and seems to have no error.
"""

import numpy as np

from ...arrays import Floats
from ...censoring import EXACT, LEFT, RIGHT, Observed
from .algebra import totals

_DIGITS = 12  # to which values must agree, since 3 * 0.1 is not 0.3


def unrounded(observed: Observed, positive: bool) -> Floats | None:
    """The rows' lower and upper ends, with exact values widened. None unless most of those are tied."""
    outcome = observed.outcome
    exact = (outcome.code == EXACT) & observed.counted
    values, which = np.unique(_tidied(outcome.lower[exact]), return_inverse=True)
    counts = totals(which, np.ones(len(which)) if observed.sampled else observed.weights[exact])
    others = np.sort(counts)[:-1]  # one heap, as of zeros, is not rounding
    if others[others >= 2].sum() <= others.sum() / 2:
        return None
    starts, ends = _cells(values)
    if positive:
        starts = np.maximum(starts, values / 2)
    lower, upper = sets = np.stack([outcome.lower, outcome.upper])
    lower[exact], upper[exact] = starts[which], ends[which]
    left, right = outcome.code == LEFT, outcome.code == RIGHT
    upper[left] = _joined(upper[left], values, starts)
    lower[right] = -_joined(-lower[right], -values[::-1], -ends[::-1])
    return sets


def _tidied(values: Floats) -> Floats:
    mantissas, exponents = np.frexp(values)
    return np.ldexp(mantissas.round(_DIGITS), exponents)


def _cells(values: Floats) -> tuple[Floats, Floats]:
    """Each value reaches half way to its neighbours, unless one is across a stretch with no data."""
    gaps = np.pad(np.diff(values), 1, mode="reflect")
    steps = np.minimum(gaps[:-1], gaps[1:])
    down, up = np.minimum([gaps[:-1] / 2, gaps[1:] / 2], steps)
    down[0], up[-1] = steps[0] / 2, steps[-1] / 2
    return values - down, values + up


def _joined(limits: Floats, values: Floats, starts: Floats) -> Floats:
    """Left limits. Where 0 stands for "0 or less" and the next value is 1, it holds all that is below 0.5."""
    above = np.searchsorted(values, _tidied(limits)).clip(max=len(values) - 1)
    gap = starts[above] - limits
    return np.where((gap > 0) & (gap < 1.001 * (values - starts)[above]), starts[above], limits)
