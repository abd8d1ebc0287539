"""Proposals for effects: their normal prior under each draw, times a normal guess at their likelihood.

So a proposal follows each draw's medians, sds and correlations, and the values of its shared parameters.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...arrays import Floats, Integers

# A guess is raised to each of these powers for a share of the proposals. The prior bounds the weights.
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

    def widened(self) -> "Mixture":
        """Itself, with flatter copies for the tails."""
        H, h = _POWERS[:, None, None] * self.H[..., None, :, :], _POWERS[:, None] * self.h[..., None, :]
        return Mixture(Quadratic(H, h), _SHARES)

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


@dataclass(frozen=True, eq=False)
class Mixture:
    """Several guesses, along a last leading axis, each for a share of the proposals."""

    parts: Quadratic
    shares: Floats

    @property
    def first(self) -> Quadratic:
        return Quadratic(self.parts.H[..., 0, :, :], self.parts.h[..., 0, :])

    def of_units(self, units: Integers) -> "Mixture":
        return Mixture(Quadratic(self.parts.H[units], self.parts.h[units]), self.shares[units])

    def of_moves(self, mean: Floats, root: Floats) -> "Mixture":
        return Mixture(self.parts.of_moves(mean[..., None, :], root[..., None, :, :]), self.shares)


class Proposal:
    """For a standard normal z, given guesses at its log-likelihood."""

    def __init__(self, guesses: Mixture) -> None:
        sharpness, self._axes = np.linalg.eigh(guesses.parts.H)
        self._precision, self._shares = 1 + np.maximum(sharpness, 0), guesses.shares
        self._centre = (guesses.parts.h[..., None, :] @ self._axes)[..., 0, :] / self._precision

    def sample(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """z by (sample, unit or cluster, effect), and the log of its prior density over this one."""
        shape = self._centre.shape[:-2]
        part = (rng.random((*shape, 1)) > np.cumsum(self._shares, axis=-1)[..., :-1]).sum(axis=-1)
        at = (*np.indices(shape), part)
        turned = self._centre[at] + rng.standard_normal(self._centre[at].shape) / np.sqrt(self._precision[at])
        z = (self._axes[at] @ turned[..., None])[..., 0]
        turned = (z[..., None, None, :] @ self._axes)[..., 0, :]
        terms = np.log(self._precision) - self._precision * (turned - self._centre) ** 2 + turned**2
        return z, -special.logsumexp(terms.sum(axis=-1) / 2, axis=-1, b=self._shares)
