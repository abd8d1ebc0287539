"""Weighted linear algebra."""

import numpy as np

from ...arrays import Floats, Integers


def totals(groups: Integers, values: Floats, count: int = 0) -> Floats:
    """The sum of the values in each group, for at least `count` groups."""
    return np.asarray(np.bincount(groups, values, count), float)


def weighted_quantile(values: Floats, weights: Floats, levels: Floats | list[float]) -> Floats:
    """Equal values are pooled, so a weight of 3 gives what three rows give."""
    distinct, position = np.unique(values, return_inverse=True)
    mass = totals(position, weights)
    return np.interp(levels, (np.cumsum(mass) - mass / 2) / mass.sum(), distinct)


def whitened(matrix: Floats, weights: Floats) -> Floats:
    """Orthogonal columns with the same span, each with a mean square of 1."""
    products = gram(matrix, weights / weights.sum())
    lengths = np.sqrt(np.maximum(np.diag(products), 1e-300))
    sizes, directions = np.linalg.eigh(products / lengths / lengths[:, None])
    kept = sizes > 1e-10
    return matrix / lengths @ (directions[:, kept] / np.sqrt(sizes[kept]))


def gram(matrix: Floats, weights: Floats) -> Floats:
    return (matrix.T * weights) @ matrix


def leverage(matrix: Floats, each: Floats, weights: Floats) -> Floats:
    """One copy of each row's share of a weighted least-squares fit."""
    inverse = np.linalg.pinv(gram(matrix, each * weights), hermitian=True)
    return np.minimum(each * (matrix @ inverse * matrix).sum(axis=1), 1)


def eigen_relative(matrix: Floats, reference: Floats) -> tuple[Floats, Floats]:
    """`sizes` and `root` such that `reference` is `root @ root.T` and `matrix` is `root * sizes @ root.T`."""
    triangle = np.linalg.cholesky(reference)
    relative = np.linalg.solve(triangle, np.linalg.solve(triangle, matrix).T)
    sizes, directions = np.linalg.eigh((relative + relative.T) / 2)
    return sizes, triangle @ directions
