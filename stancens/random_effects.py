"""Normal random effects with correlations, for a regression's groups and an ODE model's units alike.

Their Stan twin is stan/random_effects.stan. Arrays may have any leading axes, such as one for samples.
"""

from collections.abc import Sequence

import numpy as np

from .arrays import Floats
from .errors import ModelError

# Each is (later, earlier): a position below the diagonal of the correlation matrix.
Pairs = Sequence[tuple[int, int]]


def correlation_root(size: int, pairs: Pairs, correlations: Floats) -> Floats:
    """The Cholesky factor of the matrix in which these pairs have these correlations, and others none."""
    matrix = np.tile(np.eye(size), (*correlations.shape[:-1], 1, 1))
    matrix[..., *_positions(pairs)] = correlations
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ModelError("These correlations are not possible together. Make them weaker.") from None


def correlations(root: Floats, pairs: Pairs) -> Floats:
    """The inverse of `correlation_root`."""
    return (root @ root.mT)[..., *_positions(pairs)]


def draw_correlation_root(rng: np.random.Generator, eta: float, count: int, size: int) -> Floats:
    """Cholesky factors of `count` draws from LKJ(eta): Wishart factors with rows of length 1."""
    root = np.tril(rng.standard_normal((count, size, size)))
    steps = np.arange(size)
    root[:, steps, steps] = np.sqrt(rng.chisquare(2 * eta + size - 1 - steps, (count, size)))
    return root / np.linalg.norm(root, axis=2, keepdims=True)


def draw_effects(rng: np.random.Generator, root: Floats, groups: int) -> Floats:
    """By (..., effect, group), given a root of their covariance."""
    return root @ rng.standard_normal((*root.shape[:-1], groups))


def new_group_effects(root: Floats, label: str) -> Floats:
    """By (sample, effect). A label gets the same ones in every call, but others in another fit."""
    seed = f"{label} {root.flat[0]:.6g}" if root.size else label
    return draw_effects(np.random.default_rng(list(seed.encode())), root, 1)[..., 0]


def _positions(pairs: Pairs) -> np.ndarray:
    return np.array(pairs, int).reshape(-1, 2).T
