"""New units' exact log-likelihood, and a normal guess at it."""

import numpy as np
from scipy import special

from ...arrays import Floats, Integers, blocks
from ...errors import DataError, collect_warnings
from ..data.units import describe_units
from ..integrator import Integrator
from .population import Population
from .proposal import Proposal, Quadratic

_POINTS, _MOST_STEPS = 500, 20
# The share of the points that each step keeps effective.
_KEPT = 0.2
_POWERS = np.geomspace(1, 1e-12, 161)
_CELLS = 10_000_000


class Likelihood:
    """It counts the values that it was `asked` about, and those that were `unsolved`."""

    def __init__(self, integrator: Integrator, cores: int) -> None:
        self._integrator, self._cores, self._h = integrator, cores, integrator.target.hierarchy
        self.asked = self.unsolved = 0

    def __call__(self, eta: Floats, units: Integers) -> Floats:
        """Of these `units`, in ascending order, by (sample, unit)."""
        schedule, rows = self._h.study.schedule.of_units(units)
        outcomes = [outcome[rows] for outcome in self._integrator.target.outcomes]
        totals = np.zeros(eta.shape[:2])
        for block in blocks(len(eta), len(rows) * len(outcomes), _CELLS):
            with collect_warnings(), np.errstate(over="ignore"):
                theta = self._h.natural(eta[block])
                solved = self._integrator.solve(
                    schedule, theta, "log_lik", outcomes=outcomes, cores=self._cores, allow_failures=True
                )
            np.add.at(totals[block].T, np.tile(schedule.unit, len(outcomes)), solved["log_lik"].T)
        self.asked, self.unsolved = self.asked + totals.size, self.unsolved + int(np.isnan(totals).sum())
        return np.where(np.isfinite(totals), totals, -np.inf)

    def guess(self, population: Population, rng: np.random.Generator) -> Quadratic:
        """Each unit's alone. Its proposals move from the prior to the posterior as fast as weights allow."""
        some = np.linspace(0, len(population.vector) - 1, _POINTS).astype(int)
        centres = population.smoothed(0).take(some)
        means, root = centres.means, np.concatenate([centres.root, population.kernel_root[some]], axis=-1)
        count, size = means.shape[1:]
        H, h, progress, prior = np.zeros((count, size, size)), np.zeros((count, size)), np.zeros(count), None
        for _ in range(_MOST_STEPS):
            if not (units := np.flatnonzero(progress < 2)).size:
                break
            guess = Quadratic(H[units], h[units]).of_moves(means[:, units], root[:, units])
            z, log_ratios = Proposal(guess).sample(rng)
            eta = means[:, units] + (root[:, units] @ z[..., None])[..., 0]
            prior = eta if prior is None else prior
            for u, points, own in zip(
                units, eta.swapaxes(0, 1), (self(eta, units) + log_ratios).T, strict=True
            ):
                if np.isinf(own).all():
                    raise DataError(
                        f"The rows of {describe_units([self._h.study.units.labels[u]])} are impossible under "
                        "the fitted population. Check their times, doses and units of measurement."
                    )
                power, weights = _tempered(own)
                better = Quadratic.between(prior[:, u], points, weights)
                H[u], h[u], progress[u] = better.H, better.h, progress[u] + power
        return Quadratic(H, h)


def _tempered(log_weights: Floats) -> tuple[float, Floats]:
    """The highest power of the weights that keeps enough of the points effective, and those weights."""
    weights = special.softmax(_POWERS[:, None] * log_weights, axis=1)
    effective = 1 / np.square(weights).sum(axis=1)
    at = np.argmax(effective >= min(_KEPT * len(log_weights), 0.9 * effective.max()))
    return _POWERS[at], weights[at]
