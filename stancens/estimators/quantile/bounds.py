"""What is known of each row's value, on the scale of mu."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Integers, Mask
from ...censoring import EXACT, Observed
from ...errors import DataError
from ...families import BaseFamily
from .algebra import gram


@dataclass(frozen=True, eq=False)
class Bounds:
    """The rows that count, on the scale of mu and less their offsets.

    Attributes:
        rows: Their positions in the data.
        lower: With `upper`, the set that holds each value.
        upper: See `lower`.
        floor: With `ceiling`, the limits beyond which no value could be told from another.
        ceiling: See `floor`.
        weights: How much each row counts.
        unit: The weight of one observation: 1 if the weights are frequencies, and otherwise the row's own.
    """

    rows: Integers
    lower: Floats
    upper: Floats
    floor: Floats
    ceiling: Floats
    weights: Floats
    unit: Floats

    @classmethod
    def of(
        cls, observed: Observed, family: BaseFamily, offset: Floats, sets: Floats | None = None
    ) -> "Bounds":
        """`sets` are lower and upper ends to use in place of the outcome's."""
        outcome, far = observed.outcome, np.full(len(observed), np.inf)
        left = -far if outcome.left is None else outcome.left
        right = far if outcome.right is None else outcome.right
        own = (outcome.lower, outcome.upper) if sets is None else sets
        ends = family.linear(np.stack([*own, left, right]))
        rows = np.flatnonzero(np.isfinite(ends[:2]).any(axis=0) & (observed.weights > 0))
        if not len(rows):
            raise DataError(
                f"There is nothing to fit: {observed.name!r} is missing on every row that counts."
            )
        lower, upper, floor, ceiling = ends[:, rows]
        floor = np.maximum(floor, -_last_limit(-upper, -lower))
        ceiling = np.minimum(ceiling, _last_limit(lower, upper))
        widened = (outcome.code[rows] == EXACT) & (lower < upper)
        lower, upper = np.where(widened, np.clip([lower, upper], floor, ceiling), [lower, upper])
        lower, upper, floor, ceiling = np.stack([lower, upper, floor, ceiling]) - offset[rows]
        weights = observed.weights[rows]
        return cls(rows, lower, upper, floor, ceiling, weights, weights if observed.sampled else weights**0)

    def leverage(self, design: Floats, each: Floats) -> Floats:
        """One observation's share of a least-squares fit in which rows count by weight times `each`."""
        inverse = np.linalg.pinv(gram(design, each * self.weights), hermitian=True)
        return np.minimum(each * self.unit * (design @ inverse * design).sum(axis=1), 1)

    def within_limits(self, mu: Floats, margin: Floats | float = 0.0) -> Mask:
        return (self.floor < mu - margin) & (mu + margin < self.ceiling)


def _last_limit(lower: Floats, upper: Floats) -> float:
    """The highest limit at which a row is right-censored, unless some value is known to be above it."""
    limit = lower[np.isposinf(upper)].max(initial=-np.inf)
    return limit if np.isfinite(limit) and limit >= lower.max() else np.inf
