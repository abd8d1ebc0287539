"""Pareto-smoothed importance weights, which correct and check an approximation.

Written here for the reason given in convergence.py, and held to ArviZ's by a test.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..arrays import Floats, Integers

LARGEST_PARETO_K = 0.7
# A tail can look light by chance. Weights this uneven show a poor approximation whatever k is.
_SMALLEST_EFFICIENCY = 0.1


@dataclass(frozen=True)
class Weights:
    """Normalised weights, and the shape of their tail."""

    values: Floats
    pareto_k: float

    @property
    def ess(self) -> float:
        """The effective number of draws."""
        return float(1 / (self.values @ self.values))

    @property
    def fault(self) -> str | None:
        """Why the weights cannot be trusted, if they cannot."""
        if not self.pareto_k < LARGEST_PARETO_K:
            return f"Pareto k is {self.pareto_k:.2f}, and must be under {LARGEST_PARETO_K}"
        if self.ess < _SMALLEST_EFFICIENCY * len(self.values):
            return f"its {len(self.values)} draws are worth {self.ess:.0f} (Pareto k is {self.pareto_k:.2f})"
        return None

    def resample(self, rng: np.random.Generator, size: int) -> Integers:
        """Positions of equally weighted draws, in random order. Systematic resampling adds least noise."""
        points = (rng.random() + np.arange(size)) / size
        return rng.permutation(np.searchsorted(np.cumsum(self.values)[:-1], points))


def smoothed_weights(log_ratios: Floats) -> Weights:
    """Weights from the log of target over proposal density. NaN counts as no density."""
    log_ratios = np.where(np.isfinite(log_ratios), log_ratios, -np.inf)
    size = len(log_ratios)
    length = int(np.ceil(min(size / 5, 3 * np.sqrt(size))))
    if length < 5 or np.isfinite(log_ratios).sum() <= length:
        return Weights(np.full(size, 1 / size), np.inf)
    weights = np.exp(log_ratios - log_ratios.max())
    order = np.argsort(weights)
    tail, cutoff = order[-length:], weights[order[-length - 1]]
    if cutoff > 1 - 1e-6:  # the approximation is exact, and the tail is rounding error
        return Weights(weights / weights.sum(), 0.0)
    with np.errstate(all="ignore"):
        k, scale = _fit_generalised_pareto(weights[tail] - cutoff)
    if np.isfinite(k):
        above = 1 - (np.arange(length) + 0.5) / length
        weights[tail] = np.minimum(cutoff - scale * special.boxcox(above, -k), 1)
    return Weights(weights / weights.sum(), k if np.isfinite(k) else np.inf)


def _fit_generalised_pareto(excess: Floats) -> tuple[float, float]:
    """Zhang and Stephens's (2009) estimate from sorted values, with k drawn slightly towards 0.5."""
    n = len(excess)
    m = 30 + int(np.sqrt(n))
    grid = 1 / excess[-1] + (1 - np.sqrt(m / (np.arange(m) + 0.5))) / (3 * excess[int(n / 4 + 0.5) - 1])
    shapes = np.log1p(-grid[:, None] * excess).mean(axis=1)
    slope = special.softmax(n * (np.log(-grid / shapes) - shapes - 1)) @ grid
    k = np.log1p(-slope * excess).mean()
    return float((n * k + 5) / (n + 10)), float(-k / slope)
