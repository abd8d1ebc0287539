"""Guesses at each unit's likelihood, by population Monte Carlo.

Proposals move from the prior to the posterior as fast as their weights allow. They are a mixture, since a
few precise rows leave a thin, curved ridge, and absorption and elimination can swap roles.
"""

import numpy as np
from scipy import special

from ...arrays import Floats
from ...errors import DataError
from ..data.units import describe_units
from .likelihood import Likelihood
from .population import Population
from .proposal import Mixture, Proposal, Quadratic, whitening

_POINTS, _MOST_STEPS = 1000, 25
# The share of the points that each step keeps effective.
_KEPT = 0.3
_POWERS = np.geomspace(1, 1e-12, 161)
# The number of local guesses, and the factor on the variances of their wider copies.
_LOCAL, _WIDER = 6, 4.0
# Of the proposals: those from the guess for the whole, from the local ones, and from their copies.
_SHARES = (0.3, 0.45, 0.25)
_EM_STEPS = 15
# Adaptation ends when the powers of its steps add up to this.
_SETTLED = 2.5


def adapt(likelihood: Likelihood, population: Population, rng: np.random.Generator) -> Mixture:
    """By (unit, guess). The first guess is for the whole of a unit's posterior."""
    some = np.linspace(0, len(population.vector) - 1, _POINTS).astype(int)
    centres = population.smoothed(0).take(some)
    means, root = centres.means, np.concatenate([centres.root, population.kernel_root[some]], axis=-1)
    count, size = means.shape[1:]
    flat = Quadratic(np.zeros((size, size)), np.zeros(size)).widened()
    each, progress, prior = [flat] * count, np.zeros(count), None
    for _ in range(_MOST_STEPS):
        if not (units := np.flatnonzero(progress < _SETTLED)).size:
            break
        guesses = _stacked([each[u] for u in units])
        z, log_ratios = Proposal(guesses.of_moves(means[:, units], root[:, units])).sample(rng)
        eta = means[:, units] + (root[:, units] @ z[..., None])[..., 0]
        prior = eta if prior is None else prior
        for u, points, own in zip(
            units, eta.swapaxes(0, 1), (likelihood(eta, units) + log_ratios).T, strict=True
        ):
            if np.isinf(own).all():
                raise DataError(
                    f"The rows of {describe_units([population.h.study.units.labels[u]])} are impossible "
                    "under the fitted population. Check their times, doses and units of measurement."
                )
            power, weights = _tempered(own)
            each[u] = _fitted(prior[:, u], points, weights, rng)
            progress[u] += power
    return _stacked(each)


def _tempered(log_weights: Floats) -> tuple[float, Floats]:
    """The highest power of the weights that keeps enough of the points effective, and those weights."""
    weights = special.softmax(_POWERS[:, None] * log_weights, axis=1)
    effective = 1 / np.square(weights).sum(axis=1)
    at = np.argmax(effective >= min(_KEPT * len(log_weights), 0.9 * effective.max()))
    return _POWERS[at], weights[at]


def _fitted(prior: Floats, points: Floats, weights: Floats, rng: np.random.Generator) -> Mixture:
    """Guesses that take the moments of draws from the `prior` to those of the weighted `points`."""
    centre, whiten = prior.mean(axis=0), whitening(prior)
    standard = (points - centre) @ whiten.T

    def guess(mean: Floats, covariance: Floats) -> Quadratic:
        variances, axes = np.linalg.eigh(covariance)
        precision = axes / np.clip(variances, 1e-12, 1)[..., None, :] @ axes.mT
        H = whiten.T @ (precision - np.eye(len(whiten))) @ whiten
        return Quadratic(H, (whiten.T @ precision @ mean[..., None])[..., 0] + H @ centre)

    shares, means, covariances = _normal_mixture(standard, weights, rng)
    whole = guess(*_moments(standard, weights)).widened()
    # The wider copies reach along a ridge, past the last of the points.
    parts = [whole.parts, guess(means, covariances), guess(means, _WIDER * covariances)]
    return Mixture(
        Quadratic(np.concatenate([one.H for one in parts]), np.concatenate([one.h for one in parts])),
        np.concatenate([_SHARES[0] * whole.shares, _SHARES[1] * shares, _SHARES[2] * _evened(shares)]),
    )


def _evened(shares: Floats) -> Floats:
    return np.sqrt(shares) / np.sqrt(shares).sum()


def _normal_mixture(
    points: Floats, weights: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Shares, means and covariances, by EM. Each covariance is drawn a little towards that of all points."""
    whole = _moments(points, weights)[1] + 1e-12 * np.eye(points.shape[1])
    shares, means = np.full(_LOCAL, 1 / _LOCAL), points[rng.choice(len(points), _LOCAL, p=weights)]
    covariances: Floats = np.tile(whole / 2, (_LOCAL, 1, 1))
    for _ in range(_EM_STEPS):
        apart = points - means[:, None]
        distances = (apart @ np.linalg.inv(covariances) * apart).sum(axis=-1)
        fits = np.log(shares)[:, None] - (np.linalg.slogdet(covariances)[1][:, None] + distances) / 2
        own = special.softmax(fits, axis=0) * weights + 1e-100
        shares = own.sum(axis=1)
        own /= shares[:, None]
        means, covariances = _moments(points, own)
        covariances += whole * np.square(own).sum(axis=1)[:, None, None]
    return shares, means, covariances


def _moments(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    mean = weights @ points
    apart = points - mean[..., None, :]
    return mean, (apart * weights[..., None]).mT @ apart


def _stacked(each: list[Mixture]) -> Mixture:
    parts = Quadratic(np.stack([one.parts.H for one in each]), np.stack([one.parts.h for one in each]))
    return Mixture(parts, np.stack([one.shares for one in each]))
