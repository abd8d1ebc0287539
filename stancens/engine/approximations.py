"""Laplace's approximation and Pathfinder, corrected and checked by importance weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from ..arrays import Floats
from .importance import Weights, smoothed_weights
from .options import FitOptions
from .posterior import Diagnostics, Draws, Posterior
from .process import StanFailure
from .runner import Runner, StanOutput, Values

# Pareto k cannot be estimated from fewer, however few draws were asked for.
_FEWEST_PROPOSALS = 1000
# With a smaller share of effective draws, sds on small data were off by up to 20% although k passed.
_LEAST_EFFECTIVE = 0.6
ROUTES = {"laplace": "Laplace approximation", "pathfinder": "Pathfinder"}
_WALKERS, _STEPS = 200, 60
_STEP_SIZES = (1.0, 2.4, 3.6)  # the middle one is best for a normal posterior
# With more of the walk than this at such weights, 95% intervals were seen to leave out over 4% on one side.
_HEAVY, _MOST_HEAVY = 10, 0.004


@dataclass(frozen=True, eq=False)
class Laplace:
    """The normal distribution at a mode, with a root of its covariance; and the density it stands in for."""

    point: Floats
    root: Floats
    log_density: Callable[[Floats], Floats]

    def propose(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draws, and their log importance ratios."""
        normal = rng.standard_normal((count, len(self.point)))
        points = self.point + normal @ self.root.T
        return points, self.log_density(points) + np.square(normal).sum(axis=1) / 2

    def run(
        self, to_draws: Callable[[Floats], Draws], options: FitOptions, rng: np.random.Generator
    ) -> Posterior | str:
        """Corrected draws, or why they cannot be trusted."""
        points, log_ratios = self.propose(_proposals(options), rng)
        weights = smoothed_weights(log_ratios)
        if weights.pareto_k <= 0.45 and weights.ess >= 0.9 * len(points):
            return _corrected(to_draws(points), log_ratios, options)
        # A skewed posterior has a tail that normal draws seldom reach, and weights cannot supply it.
        wider = Proposal.around(points, weights)
        points = wider.sample(len(points), rng)
        log_ratios = self.log_density(points) - wider.log_density(points)
        attempt = _corrected(to_draws(points), log_ratios, options)
        if isinstance(attempt, Posterior) and wider.misses_a_tail(self.log_density, points, log_ratios, rng):
            return "the posterior has a tail that its draws do not reach"
        return attempt


def run_pathfinder(
    runner: Runner, inits: Sequence[Values], to_draws: Callable[[StanOutput], Draws]
) -> Posterior | str:
    """Pathfinder from each of `inits`, corrected; or why it cannot be trusted."""
    options = runner.options
    each = -(-_proposals(options) // len(inits))
    try:
        output = runner.pathfinder(inits, each, history_size=50)
    except StanFailure:
        return "no path could be completed"
    return _corrected(to_draws(output), (output.stats["lp"] - output.stats["lp_approx"]).ravel(), options)


def _proposals(options: FitOptions) -> int:
    return max(options.chains * options.draws, _FEWEST_PROPOSALS)


def _corrected(proposals: Draws, log_ratios: Floats, options: FitOptions) -> Posterior | str:
    """Resample proposals by their importance weights; or say why the weights cannot be trusted."""
    weights = smoothed_weights(log_ratios)
    if fault := weights.fault(_LEAST_EFFECTIVE):
        return fault
    shape = (options.chains, options.draws)
    chosen = weights.resample(np.random.default_rng([options.seed, 1]), shape[0] * shape[1])
    route = f"{ROUTES[options.method]}, importance-weighted"
    ess = min(weights.ess, float(len(chosen)))
    diagnostics = Diagnostics(options.method, route, pareto_k=weights.pareto_k, importance_ess=ess)
    return Posterior(proposals.take(chosen.reshape(shape)), diagnostics)


@dataclass(frozen=True, eq=False)
class Proposal:
    """A Student t for a skewed posterior. `root` is the lower Cholesky factor of its scale matrix."""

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
