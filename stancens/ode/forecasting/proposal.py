"""Proposals for effects: their normal prior under each draw, times a normal guess at their likelihood.

So a proposal follows each draw's medians, sds and correlations, and the values of its shared parameters.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...arrays import Floats, Integers

# The guess is raised to each of these powers for a share of the proposals. The prior bounds the weights.
_POWERS, _SHARES = np.array([1, 0.3, 0]), np.array([0.75, 0.2, 0.05])


def whitening(draws: Floats) -> Floats:
    """The matrix that makes centred draws standard, in the directions in which they vary."""
    _, spread, axes = np.linalg.svd((draws - draws.mean(axis=0)) / np.sqrt(len(draws)), full_matrices=False)
    free = spread > 1e-8 * np.abs(draws).max(initial=0)
    return axes[free] / spread[free, None]


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A log-likelihood `h @ eta - eta @ H @ eta / 2`. Leading axes broadcast to (sample, unit or group)."""

    H: Floats
    h: Floats

    @classmethod
    def between(cls, prior: Floats, points: Floats, weights: Floats) -> "Quadratic":
        """The one that takes the moments of draws from the `prior` to those of the weighted `points`."""
        centre, whiten = prior.mean(axis=0), whitening(prior)
        standard = (points - centre) @ whiten.T
        mean = weights @ standard
        variances, axes = np.linalg.eigh((standard - mean).T * weights @ (standard - mean))
        precision = axes / np.clip(variances, 1e-12, 1) @ axes.T
        H = whiten.T @ (precision - np.eye(len(mean))) @ whiten
        return cls(H, whiten.T @ precision @ mean + H @ centre)

    def of_moves(self, mean: Floats, root: Floats) -> "Quadratic":
        """As a function of z, where `eta = mean + root @ z`."""
        slope = self.h[..., None] - self.H @ mean[..., None]
        return Quadratic(root.mT @ self.H @ root, (root.mT @ slope)[..., 0])

    def log_mean(self, mean: Floats, root: Floats) -> Floats:
        """The log of the likelihood's mean over standard normal z, up to a constant."""
        moved = self.of_moves(mean, root)
        precision = np.eye(root.shape[-1]) + moved.H
        gained = (moved.h * np.linalg.solve(precision, moved.h[..., None])[..., 0]).sum(axis=-1)
        at_mean = (mean * (2 * self.h - (self.H @ mean[..., None])[..., 0])).sum(axis=-1)
        return (at_mean + gained - np.linalg.slogdet(precision)[1]) / 2

    def without_effects(self, root: Floats) -> "Quadratic":
        """With effects `root @ z` integrated out, for standard normal z."""
        across = self.H @ root
        gain = root @ np.linalg.solve(np.eye(root.shape[-1]) + root.mT @ across, across.mT)
        return Quadratic(self.H - self.H @ gain, self.h - (gain.mT @ self.h[..., None])[..., 0])

    def summed(self, members: Integers, count: int) -> "Quadratic":
        """Over the units of each group."""
        H, h = (np.zeros((len(one), count, *one.shape[2:])) for one in (self.H, self.h))
        np.add.at(H.swapaxes(0, 1), members, self.H.swapaxes(0, 1))
        np.add.at(h.swapaxes(0, 1), members, self.h.swapaxes(0, 1))
        return Quadratic(H, h)


class Proposal:
    """For a standard normal z, given a guess at its log-likelihood."""

    def __init__(self, guess: Quadratic) -> None:
        sharpness, self._axes = np.linalg.eigh(guess.H)
        self._precision = 1 + _POWERS[:, None] * np.maximum(sharpness, 0)[..., None, :]
        self._centre = _POWERS[:, None] * (guess.h[..., None, :] @ self._axes) / self._precision

    def sample(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """z by (sample, unit or group, effect), and the log of its prior density over this one."""
        *shape, _, size = self._centre.shape
        part = rng.choice(len(_SHARES), (*shape, 1, 1), p=_SHARES)
        centre, precision = (
            np.take_along_axis(one, part, -2) for one in np.broadcast_arrays(self._centre, self._precision)
        )
        z = centre + rng.standard_normal((*shape, 1, size)) / np.sqrt(precision)
        log_ratios = (np.log(self._precision) - self._precision * (z - self._centre) ** 2 + z**2).sum(-1) / 2
        return (z @ self._axes.mT)[..., 0, :], -special.logsumexp(log_ratios, axis=-1, b=_SHARES)
