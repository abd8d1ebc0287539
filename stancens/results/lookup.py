"""A shortcut for costly quantities on many rows.

Where rows differ in mu alone, a quantity is one smooth curve in each draw. Reading it off a table is several
times quicker than the incomplete gamma and beta functions behind a mean with limits.
"""

from functools import partial

import numpy as np

from ..arrays import Floats
from ..families import Family
from .cases import in_parallel
from .population import Population
from .quantities import Cells, Inputs, Parameters, Quantity

_TABLE_SIZES = (128, 512)
# The error allowed, as a share of the curve's range, and a cubic's error for each unit of fourth difference.
_TOLERANCE, _CUBIC_ERROR = 1e-7, 3 / 128


def tabulated(quantity: Quantity, population: Population, inputs: Inputs) -> Quantity:
    """The quantity for these rows: by table look-up if that pays and is accurate, and otherwise itself."""
    cases, rows = population.cases, population.rows
    sizes = [size for size in _TABLE_SIZES if 4 * size <= len(rows)]
    others = {name: values for name, values in cases.parameters(rows[:2]).items() if name != "mu"}
    if not sizes or any(v.ndim for v in inputs.values()) or any(v.shape[-1] > 1 for v in others.values()):
        return quantity
    low, high = population.extremes(lambda p: p["mu"])[..., None]
    for size in sizes:
        # One spare point at each end keeps every row between the middle two of its four.
        step = (high - low) / (size - 3)
        grid = low + step * np.arange(-1, size - 1)
        parts = in_parallel(
            lambda mu: quantity(cases.family, {"mu": mu, **others}, **inputs),
            np.array_split(grid, size // 32, 1),
        )
        tables = [np.hstack(pieces) for pieces in zip(*parts, strict=True) if pieces[0] is not None]
        if (step > 0).all() and all(map(_is_smooth, tables)):
            return partial(_look_up, tables, low, step)
    return quantity


def _is_smooth(table: Floats) -> bool:
    if not np.isfinite(table).all():
        return False
    error = _CUBIC_ERROR * np.abs(np.diff(table, 4)).max(axis=1)
    return bool((error <= _TOLERANCE * np.ptp(table, axis=1) + 1e-13 * np.abs(table).max(axis=1)).all())


def _look_up(
    tables: list[Floats], low: Floats, step: Floats, _: Family, p: Parameters, **__: Floats
) -> Cells:
    """The cubic through the four nearest points."""
    samples, size = tables[0].shape
    u = (p["mu"] - low) / step
    first = np.clip(u.astype(np.intp), 0, size - 4)
    u -= first
    first += size * np.arange(samples)[:, None]

    def cubic(table: Floats) -> Floats:
        a, b, c, d = (table.ravel()[k:].take(first) for k in range(4))
        slope = c - b
        # Newton's form, from the second differences at the middle two points.
        bend_b, bend_c = slope - (b - a), (d - c) - slope
        return b + u * (slope + (u - 1) * (bend_b / 2 + (u + 1) * (bend_c - bend_b) / 6))

    return Cells(*map(cubic, tables))
