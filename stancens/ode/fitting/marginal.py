"""The population's posterior if each unit's log-likelihood is a quadratic, so that effects integrate out."""

from collections.abc import Callable

import numpy as np

from ...arrays import Floats
from ...engine.newton import Derivatives, find_mode
from ..target import Target
from .linearise import Quadratics

_STEP = 1e-4
_NEWTON_STEPS = 2
# Standardised effects of a given shape (sample, unit or group, effect), such as normal draws.
Standard = Callable[[tuple[int, ...]], Floats]


class _Level:
    """Normal effects with a prior `precision`, under a log-likelihood of this `slope` and curvature `H`."""

    def __init__(self, slope: Floats, H: Floats, precision: Floats) -> None:
        self.covariance = np.linalg.inv(H + precision[:, None])
        self.mode = _times(self.covariance, slope)
        log_volumes = np.linalg.slogdet(self.covariance)[1] + np.linalg.slogdet(precision)[1][:, None]
        self.log_mass = ((slope * self.mode).sum(axis=-1) + log_volumes).sum(axis=1) / 2

    def noise(self, standard: Standard | None) -> Floats | float:
        return _times(np.linalg.cholesky(self.covariance), standard(self.mode.shape)) if standard else 0.0


class Marginal:
    """The effects given each row of `population`, and the log density with them integrated out."""

    def __init__(self, target: Target, quadratics: Quadratics, population: Floats) -> None:
        self._target, self._population = target, population
        h, H = target.hierarchy, quadratics.H
        own, grouped, groups = h.varying, h.grouped, h.study.groups
        self._means = h.means(population, h.study.cohort.X)
        away, slope = self._means - quadratics.eta, quadratics.slope + quadratics.pull
        value = quadratics.value + ((slope - _times(H, away) / 2) * away).sum(axis=-1)
        slope = slope - _times(H, away)

        self._units = _Level(slope[..., own], H[:, own][:, :, own], h.unit_precision(population))
        slope = slope - _times(H[:, :, own], self._units.mode)
        # How far a unit's effects give way when those of its group move.
        self._gain = self._units.covariance @ H[:, own][:, :, grouped]
        left = H[:, :, grouped] - H[:, :, own] @ self._gain

        self._group_of = groups.of_row if groups else np.zeros(len(H), dtype=int)
        precision = np.eye(len(grouped)) / h.effect_scales(population)[1][:, None] ** 2
        self._groups = _Level(
            self._by_group(slope[..., grouped]), self._by_group(left[:, :, grouped]), precision
        )
        self._slope = slope - _times(left, self._groups.mode[:, self._group_of])
        masses = self._units.log_mass + self._groups.log_mass
        self.log_density = value.sum(axis=1) + masses + target.priors.log_density(population)

    def effects(
        self, of_groups: Standard | None = None, of_units: Standard | None = None
    ) -> tuple[Floats, Floats]:
        """The groups' effects, and eta: at their modes, or so many conditional sds away."""
        h, eta = self._target.hierarchy, self._means.copy()
        by_group = self._groups.mode + self._groups.noise(of_groups)
        eta[..., h.grouped] += by_group[:, self._group_of]
        eta[..., h.varying] += self._unit_modes(by_group) + self._units.noise(of_units)
        return by_group[:, : len(h.group_labels)], eta

    def gradient(self) -> Floats:
        """Of `log_density`. For the sds it is the mean gradient of the effects' own (Fisher's identity)."""
        h, priors, groups = self._target.hierarchy, self._target.priors, self._groups
        modes = self._unit_modes(groups.mode)
        covariance = (
            self._units.covariance + self._gain @ groups.covariance[:, self._group_of] @ self._gain.mT
        )
        unit_squares = modes.mT @ modes + covariance.sum(axis=1)
        group_squares = (groups.mode**2 + np.diagonal(groups.covariance, 0, -2, -1)).sum(axis=1)

        def log_prior(population: Floats) -> Floats:
            precision, sds = h.unit_precision(population), h.effect_scales(population)[1]
            of_units = modes.shape[1] * np.linalg.slogdet(precision)[1] - (precision * unit_squares).sum(
                (-2, -1)
            )
            of_groups = -2 * len(h.group_labels) * np.log(sds) - group_squares / sds**2
            return priors.log_density(population) + (of_units + of_groups.sum(axis=-1)) / 2

        moves = _STEP * np.diag(priors.steps)[:, None]
        up, down = log_prior(self._population + np.stack([moves, -moves]))
        gradient = (up - down).T / (2 * _STEP * priors.steps)
        X = h.study.cohort.X[:, : len(h.owner)]
        gradient[:, : len(h.owner)] += (self._slope[..., h.owner] * X).sum(axis=1)
        return gradient

    def _unit_modes(self, by_group: Floats) -> Floats:
        return self._units.mode - _times(self._gain, by_group[:, self._group_of])

    def _by_group(self, by_unit: Floats) -> Floats:
        totals = np.zeros((self._group_of.max() + 1, len(by_unit), *by_unit.shape[2:]))
        np.add.at(totals, self._group_of, by_unit.swapaxes(0, 1))
        return totals.swapaxes(0, 1)


def towards_mode(target: Target, quadratics: Quadratics, start: Floats) -> Floats:
    """The population vector after a few steps up the marginal density."""
    if not len(start):
        return start
    factor = target.around(start).factor
    moves = _STEP * np.vstack([0 * start, np.eye(len(start))])

    def derivatives(point: Floats) -> Derivatives:
        marginal = Marginal(target, quadratics, start + (point + moves) @ factor.T)
        gradients = marginal.gradient() @ factor
        hessian = (gradients[1:] - gradients[0]) / _STEP
        return marginal.log_density[0], gradients[0], (hessian + hessian.T) / 2

    with np.errstate(all="ignore"):
        return start + factor @ find_mode(derivatives, 0 * start, _NEWTON_STEPS).point


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("...ij,...j->...i", matrices, vectors)
