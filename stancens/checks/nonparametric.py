"""The survival curve that the rows imply without a model: Kaplan-Meier, and Turnbull's generalisation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..censoring import EXACT, LEFT, Censored, Observed
from ..errors import DataError
from .npmle import Spans, masses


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
