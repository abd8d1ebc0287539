"""Approximate draws are corrected by importance weights, or else replaced by NUTS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..errors import ConvergenceWarning, warn
from .importance import smoothed_weights
from .options import FitOptions
from .posterior import Diagnostics, Draws, Posterior
from .process import StanFailure
from .proposal import Proposal
from .runner import Runner, StanOutput, Values

# Pareto k cannot be estimated from fewer, however few draws were asked for.
_FEWEST_PROPOSALS = 1000
# Under this share, Laplace's sds on small data were off by 10 to 20% although k passed.
# Pathfinder's covariance is rough even for a normal posterior, which weights do correct.
_LEAST_EFFECTIVE = {"laplace": 0.6, "pathfinder": 0.25}
_ROUTES = {"laplace": "Laplace approximation", "pathfinder": "Pathfinder"}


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


def or_nuts(attempt: Posterior | str, method: str, nuts: Callable[[], Posterior]) -> Posterior:
    """The approximation if it passed its check. Otherwise NUTS, with a warning and a note that say so."""
    if isinstance(attempt, Posterior):
        return attempt
    note = f"{_ROUTES[method]} failed its check ({attempt}), so NUTS was run instead."
    warn(note, ConvergenceWarning)
    posterior = nuts()
    return posterior.with_diagnostics(notes=(note, *posterior.diagnostics.notes))


def _proposals(options: FitOptions) -> int:
    return max(options.chains * options.draws, _FEWEST_PROPOSALS)


def _corrected(proposals: Draws, log_ratios: Floats, options: FitOptions) -> Posterior | str:
    """Resample proposals by their importance weights; or say why the weights cannot be trusted."""
    weights = smoothed_weights(log_ratios)
    if fault := weights.fault(_LEAST_EFFECTIVE[options.method]):
        return fault
    shape = (options.chains, options.draws)
    chosen = weights.resample(np.random.default_rng([options.seed, 1]), shape[0] * shape[1])
    route = f"{_ROUTES[options.method]}, importance-weighted"
    ess = min(weights.ess, float(len(chosen)))
    diagnostics = Diagnostics(options.method, route, pareto_k=weights.pareto_k, importance_ess=ess)
    return Posterior(proposals.take(chosen.reshape(shape)), diagnostics)
