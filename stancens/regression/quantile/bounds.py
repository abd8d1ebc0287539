"""What is known of each row's value, on the scale of mu."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Integers, Mask
from ...censoring import Observed
from ...errors import DataError
from ...families import Family


@dataclass(frozen=True, eq=False)
class Bounds:
    """The rows that count, on the scale of mu and less their offsets.

    Attributes:
        rows: Their positions in the data.
        lower: With `upper`, the set that holds each value.
        upper: See `lower`.
        floor: With `ceiling`, the limits beyond which no value could be told from another.
        ceiling: See `floor`.
        weights: Frequency weights.
    """

    rows: Integers
    lower: Floats
    upper: Floats
    floor: Floats
    ceiling: Floats
    weights: Floats

    @classmethod
    def of(cls, observed: Observed, family: Family, offset: Floats) -> "Bounds":
        outcome, far = observed.outcome, np.full(len(observed), np.inf)
        left = -far if outcome.left is None else outcome.left
        ends = np.stack([outcome.lower, outcome.upper, left, far if outcome.right is None else outcome.right])
        ends = family.linear(ends)
        rows = np.flatnonzero(np.isfinite(ends[:2]).any(axis=0) & (observed.weights > 0))
        if not len(rows):
            raise DataError(
                f"There is nothing to fit: {observed.name!r} is missing on every row that counts."
            )
        lower, upper, floor, ceiling = ends[:, rows]
        floor = np.maximum(floor, -_last_limit(-upper, -lower))
        ceiling = np.minimum(ceiling, _last_limit(lower, upper))
        lower, upper, floor, ceiling = np.stack([lower, upper, floor, ceiling]) - offset[rows]
        return cls(rows, lower, upper, floor, ceiling, observed.weights[rows])

    def within_limits(self, mu: Floats, margin: Floats | float = 0.0) -> Mask:
        return (self.floor < mu - margin) & (mu + margin < self.ceiling)


def _last_limit(lower: Floats, upper: Floats) -> float:
    """The highest limit at which a row is right-censored, unless some value is known to be above it."""
    limit = lower[np.isposinf(upper)].max(initial=-np.inf)
    return limit if np.isfinite(limit) and limit >= lower.max() else np.inf
