"""Normalised prediction distribution errors (Brendel and others 2006), from replicates of whole units."""

from collections.abc import Iterable

import numpy as np
from scipy import linalg, special

from ..arrays import Floats, Integers
from ..parallel import single_threaded_blas


@single_threaded_blas
def npde(values: Floats, replicates: Floats, units: Iterable[Integers], rng: np.random.Generator) -> Floats:
    """For complete `values`, given `replicates` (replicate, row) and each unit's rows in order of time.

    The data are treated as one more replicate throughout, so under a right model every rank is as likely.
    Rows that are in no unit are NaN.
    """
    errors = np.full(len(values), np.nan)
    score_of_rank = special.ndtri((np.arange(len(replicates) + 1) + 0.5) / (len(replicates) + 1))
    for rows in filter(len, units):
        pooled = np.vstack([values[rows], replicates[:, rows]]).T
        # Normal scores keep a few extreme replicates from ruling the covariance. A shuffle breaks any ties.
        shuffle = rng.permuted(np.tile(np.arange(len(score_of_rank)), (len(rows), 1)), axis=1)
        order = np.take_along_axis(shuffle, np.take_along_axis(pooled, shuffle, 1).argsort(axis=1), 1)
        scores = np.empty(pooled.shape)
        np.put_along_axis(scores, order, score_of_rank, 1)
        covariance = scores @ scores.T / len(score_of_rank) + 1e-10 * np.eye(len(rows))
        white = linalg.solve_triangular(np.linalg.cholesky(covariance), scores, lower=True)
        errors[rows] = score_of_rank[(white[:, 1:] < white[:, :1]).sum(axis=1)]
    return errors
