"""Coordinates that straighten the posterior when only one tail of the outcome is seen.

A tail is fitted about as well by a larger sigma with mu further away. The coefficients then follow a narrow,
curved ridge in sigma, which NUTS is slow to travel. So it samples their distance from that ridge.
In the gamma family, the shape plays the part of sigma.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Floats
from ..codegen.program import Fragment
from ..engine.newton import Derivatives, Mode, find_mode

_POWERS = np.arange(-1, 3)
_MOST_SLICES, _LONGEST_STEP = 12, 0.3  # on each side of the mode; in log sigma
_CURVED = 1.0  # below this NUTS copes, and following the ridge would not repay a compile
_NEGLIGIBLE = 7.0  # log density below the highest


@dataclass(frozen=True, eq=False)
class Ridge:
    """A point holds mu's coefficients, then log sigma, and then any other parameters.

    Attributes:
        curve: The coefficients' centre, as multiples of sigma's powers from -1 to 2.
        power: That of sigma with which their spread about it grows.
        unit: What sigma is first divided by, so that the user's unit does not matter.
    """

    curve: Floats
    power: float
    unit: float

    @classmethod
    def trace(
        cls, derivatives: Callable[[Floats], Derivatives], mode: Mode, size: int
    ) -> tuple["Ridge", Floats, Floats] | None:
        """From the modes at fixed values of sigma; with the mean and covariance in the new coordinates.

        None if the ridge is nearly straight, or cannot be followed.
        """
        slices = _slices(derivatives, mode, size)
        if len(slices) <= len(_POWERS):
            return None
        log_sigma, heights, centres, covariances = (np.array(part) for part in zip(*slices, strict=True))
        mass = np.exp(heights - heights.max())
        mass /= mass.sum()
        if _curvature(log_sigma, mass, centres[:, :size], covariances[:, :size, :size]) < _CURVED:
            return None
        spread = np.linalg.slogdet(covariances[:, :size, :size])[1] / (2 * size)
        power = float(np.polyfit(log_sigma, spread, 1, w=mass**0.25)[0])
        unit, weights = float(np.exp(mass @ log_sigma)), (mass**0.25 / np.exp(spread))[:, None]
        ratios = np.exp(log_sigma[:, None]) / unit
        curve = np.linalg.lstsq(weights * ratios**_POWERS, weights * centres[:, :size])[0]
        ridge = cls(curve.T, power, unit)

        points = ridge.straighten(np.insert(centres, size, log_sigma, axis=1))
        scales = np.ones(centres.shape)
        scales[:, :size] = ratios**-power
        within = np.einsum("s,si,sij,sj->ij", mass, scales, covariances, scales)
        within = np.insert(np.insert(within, size, 0, axis=0), size, 0, axis=1)
        covariance = within + np.cov(points.T, aweights=mass, ddof=0)
        return ridge, mass @ points, (covariance + covariance.T) / 2

    def straighten(self, points: Floats) -> Floats:
        centre, spread = self._at(points)
        size = len(self.curve)
        return np.concatenate([(points[..., :size] - centre) / spread, points[..., size:]], axis=-1)

    def bend(self, points: Floats) -> Floats:
        """The inverse of `straighten`."""
        centre, spread = self._at(points)
        size = len(self.curve)
        return np.concatenate([centre + spread * points[..., :size], points[..., size:]], axis=-1)

    def log_density(self, density: Callable[[Floats], Floats], points: Floats) -> Floats:
        """`density`, at straightened points."""
        size = len(self.curve)
        return density(self.bend(points)) + size * self.power * points[..., size]

    def stan_data(self) -> dict[str, Any]:
        return {"ridge_curve": self.curve, "ridge_power": self.power, "ridge_unit": self.unit}

    def _at(self, points: Floats) -> tuple[Floats, Floats]:
        ratio = np.exp(points[..., len(self.curve), None]) / self.unit
        return ratio**_POWERS @ self.curve.T, ratio**self.power


def fragment(sigma: str) -> Fragment:
    """`Ridge.bend` in Stan."""
    return Fragment(
        data=f"""
            // The coefficients move with {sigma} along a curve, and mu_raw is their distance from it.
            // These set the curve, and change how fast the posterior is sampled but not what it is.
            matrix[mu_K, 4] ridge_curve;
            real ridge_power;
            real<lower=0> ridge_unit;""",
        parameters="vector[mu_K] mu_raw;",
        transformed_parameters=f"""
            real ratio = {sigma} / ridge_unit;
            vector[mu_K] mu_b = ridge_curve * [1 / ratio, 1, ratio, ratio^2]'
            + ratio^ridge_power * mu_raw;""",
        model="target += mu_K * ridge_power * log(ratio);  // the Jacobian",
    )


def _slices(
    derivatives: Callable[[Floats], Derivatives], mode: Mode, size: int
) -> list[tuple[float, float, Floats, Floats]]:
    """Log sigma; its log marginal density by Laplace's method; and the mode and covariance of the rest."""
    rest = np.delete(np.arange(len(mode.point)), size)

    def given(log_sigma: float, others: Floats) -> Derivatives:
        value, gradient, hessian = derivatives(np.insert(others, size, log_sigma))
        return value, gradient[rest], hessian[np.ix_(rest, rest)]

    step, slices = min(np.sqrt(mode.covariance[size, size]), _LONGEST_STEP), []
    for direction in (1, -1):
        start = mode.point[rest]
        for k in range(direction < 0, _MOST_SLICES):
            log_sigma = mode.point[size] + direction * k * step
            if not (found := find_mode(partial(given, log_sigma), start)).found:
                break
            height, start = found.log_density + np.linalg.slogdet(found.root)[1], found.point
            slices.append((log_sigma, height, found.point, found.covariance))
            if height < max(other[1] for other in slices) - _NEGLIGIBLE:
                break
    return slices


def _curvature(log_sigma: Floats, mass: Floats, centres: Floats, covariances: Floats) -> float:
    """The root mean square distance of the ridge from a straight line, in units of its own width."""
    intercepts, slopes = np.polynomial.polynomial.polyfit(log_sigma, centres, 1, w=np.sqrt(mass))
    gaps = centres - intercepts - np.outer(log_sigma, slopes)
    return float(np.sqrt(mass @ np.vecdot(gaps, np.linalg.solve(covariances, gaps[..., None])[..., 0])))
