"""Pareto-smoothed importance weights, which correct and check an approximation, and give LOO.

Written here for the reason given in convergence.py, and held to ArviZ's by a test.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..arrays import Floats, Integers

LARGEST_PARETO_K = 0.7


@dataclass(frozen=True)
class Weights:
    """Normalised weights, and the shape of their tail."""

    values: Floats
    pareto_k: float

    @property
    def ess(self) -> float:
        """The effective number of draws."""
        return float(1 / (self.values @ self.values))

    def fault(self, least_share: float) -> str | None:
        """Why the weights cannot be trusted, if they cannot.

        A tail can look light by chance, so `least_share` of the draws must be effective whatever k is.
        """
        if not self.pareto_k < LARGEST_PARETO_K:
            return f"Pareto k is {self.pareto_k:.2f}, and must be under {LARGEST_PARETO_K}"
        if self.ess < least_share * len(self.values):
            return f"its {len(self.values)} draws are worth {self.ess:.0f} (Pareto k is {self.pareto_k:.2f})"
        return None

    def resample(self, rng: np.random.Generator, size: int) -> Integers:
        """Positions of equally weighted draws, in random order. Systematic resampling adds least noise."""
        return rng.permutation(_systematic(self.values, rng, size))

    def resample_chains(self, rng: np.random.Generator, shape: tuple[int, int]) -> Integers:
        """The same within each chain and in order, so that a repeated draw counts as autocorrelation."""
        chains = enumerate(self.values.reshape(shape))
        return np.array([c * shape[1] + _systematic(own / own.sum(), rng, shape[1]) for c, own in chains])


def _systematic(weights: Floats, rng: np.random.Generator, size: int) -> Integers:
    return np.searchsorted(np.cumsum(weights)[:-1], (rng.random() + np.arange(size)) / size)


def smoothed_weights(log_ratios: Floats) -> Weights:
    """Weights from the log of target over proposal density. NaN counts as no density."""
    log_ratios = np.where(np.isfinite(log_ratios), log_ratios, -np.inf)
    size = len(log_ratios)
    length = int(np.ceil(min(size / 5, 3 * np.sqrt(size))))
    if length < 5 or np.isfinite(log_ratios).sum() <= length:
        return Weights(np.full(size, 1 / size), np.inf)
    weights, pareto_k = pareto_smooth(log_ratios[None], length)
    return Weights(weights[0], float(pareto_k[0]))


def pareto_smooth(log_ratios: Floats, length: int) -> tuple[Floats, Floats]:
    """Each row's normalised weights, with the largest `length` smoothed; and each row's Pareto k."""
    weights = np.exp(log_ratios - log_ratios.max(axis=1, keepdims=True))
    row = np.arange(len(weights))[:, None]
    top = np.argpartition(weights, -length - 1, axis=1)[:, -length - 1 :]
    top = top[row, np.argsort(weights[row, top], axis=1)]
    cutoff, tail = weights[row, top[:, :1]], weights[row, top[:, 1:]]
    above = 1 - (np.arange(length) + 0.5) / length
    with np.errstate(all="ignore"):
        k, scale = _fit_generalised_pareto(tail - cutoff)
        smoothed = np.minimum(cutoff - scale * special.boxcox(above, -k), 1)
    flat = cutoff > 1 - 1e-6  # the weights are equal, and the tail is rounding error
    weights[row, top[:, 1:]] = np.where(np.isfinite(k) & ~flat, smoothed, tail)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights, np.select([flat, np.isfinite(k)], [0.0, k], np.inf)[:, 0]


def _fit_generalised_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Zhang and Stephens's (2009) estimate from each sorted row, with k drawn slightly towards 0.5."""
    n = excess.shape[1]
    m = 30 + int(np.sqrt(n))
    quartile = excess[:, [int(n / 4 + 0.5) - 1]]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(m / (np.arange(m) + 0.5))) / (3 * quartile)
    terms = -grid[:, :, None] * excess[:, None, :]
    shapes = np.log1p(terms, out=terms).mean(axis=2)
    support = special.softmax(n * (np.log(-grid / shapes) - shapes - 1), axis=1)
    slope = (support * grid).sum(axis=1, keepdims=True)
    k = np.log1p(-slope * excess).mean(axis=1, keepdims=True)
    return (n * k + 5) / (n + 10), -k / slope
