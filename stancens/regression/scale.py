"""The centre and spread of a censored outcome, which set the default priors and the starting values."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..censoring import Observed, recorded_value
from ..engine.newton import Derivatives, find_mode
from ..families import FAMILIES, Family
from .differences import row_derivatives

# Bounds are rounded to this share of their sd, so that the cost does not grow with the rows.
_GRID = 0.05


@dataclass(frozen=True, eq=False)
class OutcomeScale:
    """On the scale of mu, after the offset is taken away.

    Attributes:
        centre: The mean of a normal distribution fitted to the bounds.
        spread: Its sd. Heavy censoring makes this far larger than the sd of what was recorded.
        values: A stand-in for each row: its value, its limit or the middle of its interval.
        weights: The rows' weights, and 0 for a row with no bound.
    """

    centre: float
    spread: float
    values: Floats
    weights: Floats

    @classmethod
    def of(cls, observed: Observed, family: Family, offset: Floats) -> "OutcomeScale":
        bounds = family.linear([observed.outcome.lower, observed.outcome.upper]) - offset
        finite = np.isfinite(bounds)
        values = np.nan_to_num(recorded_value(*bounds), posinf=0)
        weights = observed.weights * finite.any(axis=0)
        if not weights.any():
            return cls(0.0, 1.0, values, weights)
        centre = np.average(values, weights=weights)
        spread = np.sqrt(np.average(np.where(finite, (bounds - centre) ** 2, 0).max(axis=0), weights=weights))
        if spread <= 1e-12 * abs(centre):
            spread = 1.0 if family.positive else abs(centre) or 1.0
        else:
            counted = weights > 0
            mean, log_sd = _fit_normal((bounds[:, counted] - centre) / spread, weights[counted])
            centre, spread = centre + spread * mean, spread * max(1, np.exp(log_sd))
        # A family with no sigma has a spread of its own.
        return cls(float(centre), float(spread if family.has_sigma else max(spread, 1)), values, weights)


def _fit_normal(bounds: Floats, weights: Floats) -> Floats:
    """The mean and log sd, each held near 0 just enough to exist when every row is censored."""
    rounded = np.round(np.clip(bounds / _GRID, -1e6, 1e6)).astype(np.int64) + 10**6
    keys, position = np.unique(rounded[0] << 32 | rounded[1], return_inverse=True)
    ends = np.stack([keys >> 32, keys & 0xFFFFFFFF]) - 10**6
    lower, upper = np.where(np.abs(ends) == 10**6, np.copysign(np.inf, ends), ends * _GRID)
    counts, precision = np.bincount(position, weights), np.array([0.1, 1.0])

    def derivatives(point: Floats) -> Derivatives:
        value, gradient, hessian = row_derivatives(
            lambda mu, log_sigma: FAMILIES["normal"].log_lik(lower, upper, mu=mu, sigma=np.exp(log_sigma)),
            list(point[:, None]),
            [np.exp(point[1]), 1.0],
        )
        return (
            value @ counts - precision @ point**2 / 2,
            gradient @ counts - precision * point,
            hessian @ counts - np.diag(precision),
        )

    return find_mode(derivatives, np.zeros(2)).point
