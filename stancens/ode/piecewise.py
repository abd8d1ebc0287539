"""A curve under many draws, held as polynomial pieces that are halved until its summaries are accurate."""

import numpy as np
from numpy.polynomial import chebyshev

from ..arrays import Floats, Mask, blocks

# Bounds on errors are held to this share of the answer. Where the curve is smooth, errors are far smaller.
_TOLERANCE = 1e-3
_DEGREE = 8
_NODES = chebyshev.chebpts2(_DEGREE + 1)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE)).T
_AREA = np.diff(chebyshev.chebval([-1, 1], chebyshev.chebint(_TO_SERIES.T)))[:, 0] / 2
# A finer grid that holds the nodes, and the maps to it by the polynomial and by straight lines.
_FINE = chebyshev.chebpts2(20 * _DEGREE + 1)
_BY_POLYNOMIAL = _TO_SERIES @ chebyshev.chebvander(_FINE, _DEGREE).T
_BY_LINES = np.array([np.interp(_FINE, _NODES, row) for row in np.eye(_DEGREE + 1)])
# A piece whose error is this share of its range holds a jump or a corner, which a polynomial would overshoot.
_ROUGH = 0.01
# No piece is halved below this share of its distance from the last known jump, or of the time between two.
_FINEST, _SHORTEST = 1 / 256, 1e-7
# Wider than the solver's allowance for times that are the same.
_CLEAR = 1e-12


class Piecewise:
    """Give `take` the curve's values at the times `wanted`, until it wants none.

    Args:
        jumps: The window's ends, and the times between them at which the curve is known to jump or turn.
            Others, such as those after an estimated lag, are found by halving.
        level: The level to measure the time above, if any.
        t0: The model's.
    """

    def __init__(self, jumps: Floats, level: float | None, t0: float) -> None:
        self._jumps, self._level, self._t0 = jumps, level, t0
        # A curve changes fastest just after a dose.
        starts = jumps[:-1, None] + np.diff(jumps)[:, None] * [0, 1 / 64, 1 / 8]
        self._edges = np.append(starts, jumps[-1])
        self.forget_values()

    def forget_values(self) -> None:
        """Keep the pieces, for other draws."""
        self._known = np.zeros(len(self._edges) - 1, dtype=bool)
        self._values = np.empty((0, 0, len(_NODES)))

    @property
    def wanted(self) -> Floats:
        """The window's start, and the nodes of the pieces that have no values, kept clear of their ends."""
        start, end = self._edges[:-1][~self._known, None], self._edges[1:][~self._known, None]
        clear = np.minimum(_CLEAR * (abs(start) + abs(end) + abs(self._t0)), (end - start) / 100)
        times = np.clip(start + (end - start) * (_NODES + 1) / 2, start + clear, end - clear)
        return np.append(self._edges[: min(times.size, 1)], times)

    def take(self, solved: Floats) -> None:
        """The values by (sample, wanted time)."""
        values = np.empty((len(solved), len(self._known), len(_NODES)))
        values[:, ~self._known] = solved[:, 1:].reshape(len(solved), -1, len(_NODES))
        if self._known.any():
            values[:, self._known] = self._values
        # Unless the curve jumps at the start, its value there is exact: 0 before a first oral dose.
        unbroken = abs(values[:, 0, 0] - solved[:, 0]) < 1e-6 * np.ptp(values[:, 0], axis=1)
        values[unbroken, 0, 0] = solved[unbroken, 0]
        halved = self._too_coarse(values[np.isfinite(values).all(axis=(1, 2))])
        self._values, self._known = values[:, ~halved], np.repeat(~halved, 1 + halved)
        self._edges = np.sort([*self._edges, *(self._edges[:-1] + np.diff(self._edges) / 2)[halved]])

    def summaries(self) -> Floats:
        """The area, the peak, the trough and, with a level, the time above it: (summary, sample)."""
        samples = blocks(len(self._values), len(self._known) * len(_FINE))
        return np.hstack([self._summaries(self._values[block]) for block in samples])

    def _summaries(self, values: Floats) -> Floats:
        width, error = np.diff(self._edges), _error(values)
        rough = error > _ROUGH * np.ptp(values, axis=2)
        fine = values @ _BY_POLYNOMIAL
        fine[rough] = values[rough] @ _BY_LINES
        # A dip near the size of the polynomial's error may be its own, and could take a 0 below 0.
        lowest, dip = values.min(axis=2), fine.min(axis=2)
        trough = np.where(lowest - dip > 5 * error, dip, lowest).min(axis=1)
        found = [values @ _AREA @ width, fine.max(axis=(1, 2)), trough]
        if self._level is not None:
            excess = fine - self._level
            high, size = (v[..., 1:] + v[..., :-1] for v in (np.maximum(excess, 0), abs(excess)))
            share = np.divide(high, size, out=np.zeros_like(size), where=size != 0)
            found.append(share @ np.diff(_FINE) @ width / 2)
        return np.array(found)

    def _too_coarse(self, values: Floats) -> Mask:
        """The pieces that leave a summary in doubt under any draw."""
        width, error = np.diff(self._edges), _error(values)
        share = _TOLERANCE / (len(self._jumps) - 1)
        coarse = error * width > share * (abs(values) @ _AREA @ width)[:, None]
        coarse |= _hides_peak(values, error) | _hides_peak(-values, error)
        if self._level is not None:
            low, high = values.min(axis=2), values.max(axis=2)
            crosses = (low - error < self._level) & (self._level < high + error)
            coarse |= crosses & (error * width > share * width.sum() * (high - low) / 10)
        last = np.searchsorted(self._jumps, self._edges[:-1], side="right") - 1
        least = _FINEST * (self._edges[:-1] - self._jumps[last]) + _SHORTEST * np.diff(self._jumps)[last]
        return coarse.any(axis=0) & (width > least)


def _error(values: Floats) -> Floats:
    """Of each piece's polynomial, from the last terms of its Chebyshev series."""
    return abs(values @ _TO_SERIES[:, -2:]).sum(axis=2)


def _hides_peak(values: Floats, error: Floats) -> Mask:
    """The inexact pieces beside each draw's highest node, unless the curve is level on one side of it."""
    flat = values.reshape(len(values), values.shape[1] * len(_NODES))
    # Two nodes away, since neighbouring pieces share an end.
    around = np.clip(flat.argmax(axis=1)[:, None] + [-2, 0, 2], 0, flat.shape[1] - 1)
    before, peak, after = np.take_along_axis(flat, around, axis=1).T
    allowed = _TOLERANCE * abs(peak) + 1e-9 * abs(flat).max(axis=1)
    steep = (peak - np.maximum(before, after) > allowed) | (around[:, 1:] == around[:, :-1]).any(axis=1)
    beside = np.zeros(error.shape, dtype=bool)
    np.put_along_axis(beside, around // len(_NODES), True, axis=1)
    return beside & steep[:, None] & (error > allowed[:, None])
