"""A shortcut for costly quantities on many rows.

Where rows differ in their location alone, a quantity is one smooth curve in each draw. Reading it off a
table is several times quicker than the incomplete gamma and beta functions behind a mean with limits.
"""

from functools import partial

import numpy as np

from ...arrays import Floats
from ...families import Distribution
from ...parallel import in_parallel
from .population import Population
from .predictive import Inputs, Parameters, Quantity, QuantityValues

_TRIAL_SIZE, _TRIAL_DRAWS, _LARGEST_SIZE = 64, 16, 1024
# The error allowed, as a share of the curve's range, and a cubic's error for each unit of fourth difference.
_TOLERANCE, _CUBIC_ERROR = 1e-7, 3 / 128


def tabulated(quantity: Quantity, population: Population, inputs: Inputs) -> Quantity:
    """The quantity for these rows: by table look-up if that pays and is accurate, and otherwise itself."""
    predictive, rows, location = population.predictive, population.rows, population.predictive.family.location
    largest = min(len(rows) // 3, _LARGEST_SIZE)
    if largest < _TRIAL_SIZE or any(values.ndim for values in inputs.values()):
        return quantity
    others = {name: values for name, values in predictive.parameters(rows[:2]).items() if name != location}
    if any(values.shape[-1] > 1 for values in others.values()):
        return quantity
    low, high = population.extremes(lambda p: p[location], {})[..., None]

    def build(size: int, samples: slice) -> tuple[list[Floats], Floats]:
        # One spare point at each end keeps every row between the middle two of its four.
        step = (high - low)[samples] / (size - 3)
        grid = np.array_split(low[samples] + step * np.arange(-1, size - 1), size // 32, axis=1)
        fixed = {name: values[samples] for name, values in others.items()}
        parts = in_parallel(lambda mu: quantity(predictive.family, {location: mu, **fixed}, **inputs), grid)
        return [np.hstack(pieces) for pieces in zip(*parts, strict=True) if pieces[0] is not None], step

    # A cubic's error falls with the fourth power of the step. The margin is for the draws not tried.
    needed = 1.3 * _TRIAL_SIZE * _error(build(_TRIAL_SIZE, slice(_TRIAL_DRAWS))[0]) ** 0.25
    if not (needed <= largest and (low < high).all()):
        return quantity
    tables, step = build(max(int(needed), _TRIAL_SIZE), slice(None))
    return partial(_look_up, tables, low, step) if _error(tables) <= 1 else quantity


@np.errstate(all="ignore")
def _error(tables: list[Floats]) -> float:
    """The largest error of a look-up, as a multiple of what is allowed. NaN if a table is not finite."""
    errors = [
        _CUBIC_ERROR
        * np.abs(np.diff(table, 4)).max(axis=1)
        / (_TOLERANCE * np.ptp(table, axis=1) + 1e-13 * np.abs(table).max(axis=1))
        for table in tables
    ]
    return float(np.max(errors))


def _look_up(
    tables: list[Floats], low: Floats, step: Floats, family: Distribution, p: Parameters, **__: Floats
) -> QuantityValues:
    """The cubic through the four nearest points."""
    samples, size = tables[0].shape
    u = (p[family.location] - low) / step
    first = np.clip(u.astype(np.intp), 0, size - 4)
    u -= first
    first += size * np.arange(samples)[:, None]

    def cubic(table: Floats) -> Floats:
        a, b, c, d = (table.ravel()[k:].take(first) for k in range(4))
        slope = c - b
        # Newton's form, from the second differences at the middle two points.
        bend_b, bend_c = slope - (b - a), (d - c) - slope
        return b + u * (slope + (u - 1) * (bend_b / 2 + (u + 1) * (bend_c - bend_b) / 6))

    return QuantityValues(*map(cubic, tables))
