"""Bins along an axis, such as time, that keep each visit's rows together."""

from typing import Any

import numpy as np

from ..arrays import Floats, Integers
from ..errors import ModelError, whole_number

_USUAL_BINS, _MOST_BINS = 18, 40
_FEWEST_ROWS = (4, 8)  # with few units, and with many


def bin_rows(x: Floats, bins: Any, units: int) -> list[Integers]:
    """The positions in each bin, in order. `bins` is None to choose, a number of equal counts, or edges."""
    if bins is None:
        least = max(
            min(len(x) / _USUAL_BINS, 0.6 * units), len(x) / _MOST_BINS, np.clip(units, *_FEWEST_ROWS)
        )
        cuts = np.array(_cuts(np.sort(x), int(least), units, gap=0))
    elif np.ndim(bins) == 0:
        count = min(whole_number(bins, "bins", 1), len(x))
        cuts = np.sort(x)[np.arange(1, count) * len(x) // count]
    else:
        cuts = _checked_edges(np.asarray(bins), x)[1:-1]
    of_row = np.searchsorted(cuts, x, side="right")
    return [np.flatnonzero(of_row == b) for b in np.unique(of_row)]


def _cuts(x: Floats, least: int, units: int, gap: float) -> list[float]:
    """Split sorted values where the sum of squares falls most, as long as `least` stay on each side.

    About a row for each unit, spread over less than the `gap` that set them apart, are one visit.
    """
    before = np.arange(least, len(x) - least + 1)
    before = before[x[before] > x[before - 1]]
    if not len(before) or (len(x) < 1.5 * units and np.ptp(x) < gap):
        return []
    at = before[np.argmax(np.cumsum(x - x.mean())[before - 1] ** 2 / (before * (len(x) - before)))]
    gap = x[at] - x[at - 1]
    return [*_cuts(x[:at], least, units, gap), x[at], *_cuts(x[at:], least, units, gap)]


def _checked_edges(edges: Floats, x: Floats) -> Floats:
    if edges.ndim > 1 or len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise ModelError("bins must be a number of bins, or two or more edges in increasing order.")
    if x.min() < edges[0] or x.max() > edges[-1]:
        raise ModelError(
            f"The bins run from {edges[0]:g} to {edges[-1]:g}, but the rows from {x.min():g} to {x.max():g}. "
            "Add an edge, so that every row is in a bin."
        )
    return edges
