"""A Student t that proposes draws of a skewed posterior, and a search for what it leaves out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from ..arrays import Floats
from .importance import Weights

_WALKERS, _STEPS = 200, 60
_STEP_SIZES = (1.0, 2.4, 3.6)  # the middle one is best for a normal posterior
# With more of the walk than this at such weights, 95% intervals were seen to leave out over 4% on one side.
_HEAVY, _MOST_HEAVY = 10, 0.004


@dataclass(frozen=True, eq=False)
class Proposal:
    """`root` is the lower Cholesky factor of its scale matrix."""

    mean: Floats
    root: Floats

    @classmethod
    def around(cls, points: Floats, weights: Weights) -> "Proposal":
        """With the weighted points' moments."""
        count, size = points.shape
        mean = weights.values @ points
        # A few heavy points give a poor covariance, so the unweighted one counts as five points a dimension.
        trust = weights.ess / (weights.ess + 5 * size)
        mixed = trust * weights.values + (1 - trust) / count
        return cls(mean, np.linalg.cholesky(((points - mean).T * mixed) @ (points - mean)))

    @property
    def _nu(self) -> int:
        return 6 + 2 * len(self.mean)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        normal = rng.standard_normal((count, len(self.mean)))
        return self.mean + normal / np.sqrt(rng.chisquare(self._nu, (count, 1)) / self._nu) @ self.root.T

    def log_density(self, points: Floats) -> Floats:
        """Up to a constant."""
        standard = linalg.solve_triangular(self.root, (points - self.mean).T, lower=True)
        return -(self._nu + len(self.mean)) / 2 * np.log1p(np.square(standard).sum(axis=0) / self._nu)

    def misses_a_tail(
        self, target: Callable[[Floats], Floats], points: Floats, log_ratios: Floats, rng: np.random.Generator
    ) -> bool:
        """Whether Metropolis walks from the heaviest points linger where few points are proposed.

        Pareto k cannot see a curved tail that no point has reached, but a walk follows it.
        """
        log_ratios = np.where(np.isfinite(log_ratios), log_ratios, -np.inf)
        heavy = special.logsumexp(log_ratios) + np.log(_HEAVY / len(points))
        chosen = np.argsort(log_ratios)[-_WALKERS:]
        at, steps = points[chosen], self.root.T / np.sqrt(len(self.mean))
        height, visits = log_ratios[chosen] + self.log_density(at), 0
        for _ in range(_STEPS):
            moved = at + rng.choice(_STEP_SIZES, (len(at), 1)) * rng.standard_normal(at.shape) @ steps
            there = target(moved)
            taken = np.log(rng.random(len(at))) < there - height
            at[taken], height[taken] = moved[taken], there[taken]
            visits += int(np.count_nonzero(height - self.log_density(at) > heavy))
        return visits > _MOST_HEAVY * _WALKERS * _STEPS
