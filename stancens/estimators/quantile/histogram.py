"""The standardised outcome's distribution given the predictors, as a histogram fitted to the rows' sets.

Each cell has a free log height, and the features tilt those heights by polynomials in the cell's rank.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Integers
from ...engine.newton import Derivatives, Mode, find_mode
from ...memory import require_memory
from .algebra import gram, weighted_quantile

_POINT = 1e-13  # the standardised length of an exact value
_FEWEST_CELLS, _MOST_CELLS = 6, 40
_MOST_TILTS = 120  # beyond which only location and spread follow the features
_STEP_SD, _TILT_SD = 1.5, 3.0  # of the priors: between neighbouring log heights, and over all features


class _Layout(NamedTuple):
    """Each parameter multiplies a shape over the cells and a feature. `precision` is their prior's."""

    shapes: Floats
    feature: Integers
    precision: Floats


class _Chances(NamedTuple):
    """The cells' chances before and after each row's set is seen, and the chance of the set."""

    before: Floats
    after: Floats
    of_set: Floats


@dataclass(frozen=True, eq=False)
class Histogram:
    """A likelihood for the cells' chances.

    Attributes:
        lower: Where each row's set begins on the standardiser.
        upper: Where it ends.
        edges: The cells' edges, from 0 to 1.
        features: A constant and standardised columns.
        weights: The rows' weights.
    """

    lower: Floats
    upper: Floats
    edges: Floats
    features: Floats
    weights: Floats

    @classmethod
    def of(cls, lower: Floats, upper: Floats, features: Floats, weights: Floats) -> "Histogram":
        count = int(np.clip(2.4 * weights.sum() ** (1 / 3), _FEWEST_CELLS, _MOST_CELLS))
        size = 8 * len(lower) * (16 * count + 20 * features.shape[1])
        require_memory(size, "This quantile regression", "Use fewer rows or terms.")
        # Each cell is about as many standard errors wide, of the quantile that it holds, as any other.
        levels = np.sin(np.linspace(0, np.pi / 2, count + 1)[1:-1]) ** 2
        spaced = lower[:, None] + (upper - lower)[:, None] * np.linspace(0.1, 0.9, 5)
        inner = weighted_quantile(spaced.ravel(), np.repeat(weights, 5), levels)
        return cls(lower, upper, np.unique(np.concatenate([[0, 1], inner.round(6)])), features, weights)

    @cached_property
    def starts(self) -> Floats:
        """Where each row's set begins within each cell."""
        return np.maximum(self.lower[:, None], self.edges[:-1])

    @cached_property
    def lengths(self) -> Floats:
        """How much of each cell it covers."""
        upper = np.maximum(self.upper, self.lower + _POINT)
        return np.maximum(np.minimum(upper[:, None], self.edges[1:]) - self.starts, 0)

    @cached_property
    def shares(self) -> Floats:
        """The chance that each row's value is in each cell, given its set."""
        return self._chances(self._mode.point).after

    def below(self, positions: Floats) -> Floats:
        """The part of each row's set in each cell that is below the row's position."""
        return np.clip((positions[:, None] - self.starts) / np.maximum(self.lengths, _POINT / 2), 0, 1)

    def response(self, values: Floats, design: Floats) -> Floats:
        """How `design' * (each row's mean of its cells' values)` responds to a row's `scores`."""
        centred = values - (self.shares * values).sum(axis=1, keepdims=True)
        return self._mode.covariance @ (self._means(self.shares * centred).T @ design)

    def prior_covariance(self, response: Floats) -> Floats:
        """The uncertainty of such sums that is due to what the rows do not settle."""
        return response.T @ self._layout.precision @ response

    def scores(self, lower: Floats, upper: Floats, positions: Floats) -> tuple[Floats, Floats]:
        """Had the rows these sets: each one's gradient at the fit, and its chance to be below a position."""
        other = replace(self, lower=lower, upper=upper)
        before, after, _ = other._chances(self._mode.point)
        return self._means(after - before), (after * other.below(positions)).sum(axis=1)

    @cached_property
    def _layout(self) -> _Layout:
        cells, count = len(self.edges) - 1, self.features.shape[1] - 1
        degree = 4 if 4 * count <= _MOST_TILTS else 2
        order = np.repeat(np.arange(1, degree + 1), count)
        polynomials = np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, cells), degree)
        feature = np.concatenate([np.zeros(cells, int), np.tile(np.arange(1, count + 1), degree)])
        steps = np.diff(np.eye(cells), axis=0) / _STEP_SD
        precision = np.diag(np.concatenate([np.full(cells, 1e-3), count * (order / _TILT_SD) ** 2]))
        precision[:cells, :cells] += steps.T @ steps
        return _Layout(np.hstack([np.eye(cells), polynomials[:, order]]), feature, precision)

    @cached_property
    def _columns(self) -> Floats:
        return self.features[:, self._layout.feature]

    @cached_property
    def _mode(self) -> Mode:
        return find_mode(self._derivatives, np.zeros(len(self._layout.feature)))

    def _means(self, chances: Floats) -> Floats:
        """Each row's mean, over the cells, of what each parameter multiplies."""
        return (chances @ self._layout.shapes) * self._columns

    def _chances(self, point: Floats) -> _Chances:
        logs = (self._columns * point) @ self._layout.shapes.T
        heights = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -200))
        before, after = heights * np.diff(self.edges), heights * self.lengths
        total, inside = before.sum(axis=1), after.sum(axis=1)
        return _Chances(before / total[:, None], after / inside[:, None], inside / total)

    def _derivatives(self, point: Floats) -> Derivatives:
        (shapes, feature, precision), weights = self._layout, self.weights
        before, after, of_set = self._chances(point)
        expected, seen = self._means(before), self._means(after)
        hessian = gram(expected, weights) - gram(seen, weights) - precision
        for shape, surplus in zip(shapes, (after - before).T * weights, strict=True):
            hessian += np.outer(shape, shape) * gram(self.features, surplus)[feature][:, feature]
        pull = precision @ point
        value = float(weights @ np.log(of_set) - point @ pull / 2)
        return value, weights @ (seen - expected) - pull, hessian
