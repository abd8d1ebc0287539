"""Weighted linear algebra."""

import numpy as np

from ...arrays import Floats, Integers

_SHORTEST = 1e-6


def totals(groups: Integers, values: Floats, count: int = 0) -> Floats:
    """The sum of the values in each group, for at least `count` groups."""
    return np.asarray(np.bincount(groups, values, count), float)


def weighted_quantile(values: Floats, weights: Floats, levels: Floats | list[float]) -> Floats:
    """Equal values are pooled, so a weight of 3 gives what three rows give."""
    distinct, position = np.unique(values, return_inverse=True)
    mass = totals(position, weights)
    return np.interp(levels, (np.cumsum(mass) - mass / 2) / mass.sum(), distinct)


def mixture_quantile(centres: Floats, lengths: Floats, weights: Floats, levels: Floats) -> Floats:
    """As `weighted_quantile`, with each weight spread evenly over a length. Both are of order 1."""
    lengths = np.where(lengths > _SHORTEST, lengths, 0)
    knots, ends = np.unique([centres - lengths / 2, centres + lengths / 2], return_inverse=True)
    first, last = ends.reshape(2, -1)
    heights = weights / np.where(first < last, lengths, np.inf)
    density = np.cumsum(totals(first, heights, len(knots)) - totals(last, heights, len(knots)))
    points = totals(first, weights * (first == last), len(knots))
    mass = points + np.r_[0, np.maximum(density[:-1], 0) * np.diff(knots)]
    return np.interp(levels, (np.cumsum(mass) - points / 2) / mass.sum(), knots)


def whitened(matrix: Floats, weights: Floats) -> Floats:
    """Orthogonal columns with the same span, each with a mean square of 1."""
    products = gram(matrix, weights / weights.sum())
    lengths = np.sqrt(np.maximum(np.diag(products), 1e-300))
    sizes, directions = np.linalg.eigh(products / lengths / lengths[:, None])
    kept = sizes > 1e-10
    return matrix / lengths @ (directions[:, kept] / np.sqrt(sizes[kept]))


def gram(matrix: Floats, weights: Floats) -> Floats:
    return (matrix.T * weights) @ matrix


def eigen_relative(matrix: Floats, reference: Floats) -> tuple[Floats, Floats]:
    """`sizes` and `root` such that `reference` is `root @ root.T` and `matrix` is `root * sizes @ root.T`."""
    triangle = np.linalg.cholesky(reference)
    relative = np.linalg.solve(triangle, np.linalg.solve(triangle, matrix).T)
    sizes, directions = np.linalg.eigh((relative + relative.T) / 2)
    return sizes, triangle @ directions
