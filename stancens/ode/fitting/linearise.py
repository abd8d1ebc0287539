"""Each unit's log-likelihood as a quadratic in its unconstrained parameters, by Gauss-Newton."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Mask
from ..rows import RowValues, row_log_lik, sum_by_unit
from ..target import Target

_STEP = 1e-4
_FAMILY_STEP = 1e-2
_LEAST_PRIOR_CURVATURE = 0.01


class Quadratics(NamedTuple):
    """For each unit, `value + (slope + pull)' d - d' H d / 2`, where d is its distance from `eta`.

    `pull` is the slope of the term that integrating out the unit's effects adds. Without it, a residual sd
    would be underestimated, as if the effects had cost no degrees of freedom.
    """

    eta: Floats
    value: Floats
    slope: Floats
    pull: Floats
    H: Floats

    @property
    def usable(self) -> Mask:
        return np.isfinite(self.value + (self.slope + self.pull).sum(axis=1) + self.H.sum(axis=(1, 2)))

    @property
    def h(self) -> Floats:
        """Up to a constant, the quadratic is `h' eta - eta' H eta / 2`."""
        return self.slope + (self.H @ self.eta[..., None])[..., 0]

    def updated(self, units: Mask, new: "Quadratics") -> "Quadratics":
        return Quadratics(
            *(np.where(units, theirs.T, ours.T).T for ours, theirs in zip(self, new, strict=True))
        )


@dataclass(frozen=True, eq=False)
class Tangent:
    """Row values at `eta`, with their derivatives by each unit's parameters along a last axis."""

    target: Target
    eta: Floats
    values: Floats
    jacobian: Floats

    def moved(self, eta: Floats) -> "Tangent":
        """The same straight lines, seen from another point."""
        steps = (eta - self.eta)[self.target.hierarchy.study.schedule.unit]
        return replace(self, eta=eta, values=self.values + np.einsum("onjk,nk->onj", self.jacobian, steps))

    def quadratics(self, population: Floats) -> Quadratics:
        h = self.target.hierarchy
        with np.errstate(all="ignore"):
            value, slope, H, by_scale = self._rows()
            self._add_unpooled_priors(value, slope, H)
            own = np.ix_(range(len(H)), h.varying, h.varying)
            covariance = np.zeros_like(H)
            covariance[own] = np.linalg.inv(np.nan_to_num(H[own]) + h.unit_precision(population))
            pull = np.zeros_like(slope)
            for bend, location, scale in by_scale:
                variance = np.einsum("ni,nik,nk->n", location, covariance[h.study.schedule.unit], location)
                pull += sum_by_unit(self.target, (bend * variance)[:, None] * scale * ~location.any(axis=0))
        return Quadratics(self.eta, value, slope, pull, H)

    def _rows(self) -> tuple[Floats, Floats, Floats, list[tuple[Floats, Floats, Floats]]]:
        """Also, for each outcome with a scale: the curvature in its location, and both their derivatives."""
        target, (rows, size) = self.target, self.jacobian.shape[1::2]
        value, slope, H, by_scale = np.zeros(rows), np.zeros((rows, size)), np.zeros((rows, size, size)), []
        for o, (values, jacobian) in enumerate(zip(self.values, self.jacobian, strict=True)):
            family, here = target.responses[o].family, row_log_lik(target, o, values)
            natural = {p.name: p.link.inverse(values[:, j]) for j, p in enumerate(family.free)}
            value += here
            bends = []
            for j, name in enumerate(family.parameters):
                step = _FAMILY_STEP * family.smooth_over(name, natural) * np.ones(rows)
                move = step[:, None] * np.eye(values.shape[1])[j]
                down, up = row_log_lik(target, o, np.stack([values - move, values + move]))
                bends.append(np.maximum(2 * here - up - down, 0) / step**2)
                slope += ((up - down) / (2 * step))[:, None] * jacobian[:, j]
                H += bends[j][:, None, None] * jacobian[:, j, :, None] * jacobian[:, j, None]
                if name == family.scale:
                    by_scale.append((bends[0], jacobian[:, 0], jacobian[:, j]))
        return sum_by_unit(target, value), sum_by_unit(target, slope), sum_by_unit(target, H), by_scale

    def _add_unpooled_priors(self, value: Floats, slope: Floats, H: Floats) -> None:
        """Less the normal around its guess, by which an unpooled parameter is whitened like a random one."""
        h = self.target.hierarchy
        for k, prior in zip(h.unpooled, self.target.priors.unpooled, strict=True):
            scale, step = h.scales[k], _STEP * h.scales[k]
            down, here, up = (prior.log_density(self.eta[:, k] + move) for move in (-step, 0, step))
            z = (self.eta[:, k] - h.link_guesses[k]) / scale
            value += here + z**2 / 2
            slope[:, k] += (up - down) / (2 * step) + z / scale
            H[:, k, k] += (
                np.maximum((2 * here - up - down) / _STEP**2, _LEAST_PRIOR_CURVATURE) - 1
            ) / scale**2


def tangents(target: Target, eta: Floats, row_values: RowValues) -> list[Tangent]:
    """One for each sample of `eta`, by forward differences."""
    steps = _STEP * target.hierarchy.scales
    points = eta[:, None] + np.vstack([0 * steps, np.diag(steps)])[:, None]
    values = row_values(np.concatenate(points))
    with np.errstate(all="ignore"):
        return [
            Tangent(target, at, here, np.moveaxis(moved - here, 0, -1) / steps)
            for at, (here, *moved) in zip(eta, np.split(values, len(eta)), strict=True)
        ]


def linearise(
    target: Target, population: Floats, eta: Floats, row_values: RowValues
) -> tuple[Floats, Floats]:
    """`H` and `h`, averaged over samples, which allows for walls and plateaus that one would not show."""
    each = [tangent.quadratics(population) for tangent in tangents(target, eta, row_values)]
    used = np.maximum(sum(one.usable for one in each), 1)
    H = sum(np.where(one.usable, one.H.T, 0) for one in each)
    h = sum(np.where(one.usable, one.h.T, 0) for one in each)
    return np.transpose(H / used), np.transpose(h / used)
