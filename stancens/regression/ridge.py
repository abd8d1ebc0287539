"""Coordinates that straighten the posterior of a truncated outcome.

Rows from one tail are fitted about as well by a larger sigma with mu further away. The coefficients then
follow a narrow, curved ridge in sigma, which NUTS is slow to travel. So it samples their distance from it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Floats
from ..codegen.program import Fragment
from ..engine.newton import Derivatives, Mode, find_mode

FRAGMENT = Fragment(
    data="""
        // Under truncation the coefficients can move with sigma along a curve, and mu_raw is their distance
        // from it. These set the curve, and change how fast the posterior is sampled but not what it is.
        matrix[mu_K, 3] mu_ridge;
        real mu_power;
        real<lower=0> sigma_unit;""",
    parameters="vector[mu_K] mu_raw;",
    transformed_parameters="""
        real sigma_ratio = sigma / sigma_unit;
        vector[mu_K] mu_b = mu_ridge * [1, sigma_ratio, square(sigma_ratio)]'
        + sigma_ratio^mu_power * mu_raw;""",
    model="target += mu_K * mu_power * log(sigma_ratio);  // the Jacobian",
)

_MOST_SLICES, _LONGEST_STEP = 12, 0.3  # on each side of the mode; in log sigma
_NEGLIGIBLE = 7.0  # log density below the highest


@dataclass(frozen=True, eq=False)
class Ridge:
    """A point holds mu's coefficients, then log sigma, and then any other parameters.

    Attributes:
        curve: The coefficients' centre, as multiples of 1, sigma and its square.
        power: That of sigma with which their spread about it grows.
        unit: What sigma is first divided by, so that the user's unit does not matter.
    """

    curve: Floats
    power: float = 0.0
    unit: float = 1.0

    @classmethod
    def neutral(cls, size: int) -> "Ridge":
        return cls(np.zeros((size, 3)))

    @classmethod
    def trace(
        cls, derivatives: Callable[[Floats], Derivatives], mode: Mode, size: int
    ) -> tuple["Ridge", Floats, Floats] | None:
        """From the modes at fixed values of sigma. Also the mean and covariance in the new coordinates."""
        slices = _slices(derivatives, mode, size)
        if len(slices) < 4:
            return None
        log_sigma, heights, centres, covariances = (np.array(part) for part in zip(*slices, strict=True))
        mass = np.exp(heights - heights.max())
        mass /= mass.sum()
        spread = np.linalg.slogdet(covariances[:, :size, :size])[1] / (2 * size)
        power = float(np.polyfit(log_sigma, spread, 1, w=mass**0.25)[0])
        unit, weights = float(np.exp(mass @ log_sigma)), mass**0.25 / np.exp(spread)
        ratios = np.exp(log_sigma) / unit
        ridge = cls(np.polynomial.polynomial.polyfit(ratios, centres[:, :size], 2, w=weights).T, power, unit)

        points = ridge.straighten(np.insert(centres, size, log_sigma, axis=1))
        scales = np.ones(centres.shape)
        scales[:, :size] = ratios[:, None] ** -power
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
        return {"mu_ridge": self.curve, "mu_power": self.power, "sigma_unit": self.unit}

    def _at(self, points: Floats) -> tuple[Floats, Floats]:
        ratio = np.exp(points[..., len(self.curve), None]) / self.unit
        return ratio ** np.arange(3) @ self.curve.T, ratio**self.power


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
