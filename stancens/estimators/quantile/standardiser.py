"""A rough location and scale for each row, by which rows with different predictors can be compared.

They come from a censored regression with Student t errors on 2 degrees of freedom, which no outlier upsets.
It need not be the right model: the histogram corrects it.
"""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Integers
from ...censoring import recorded_value
from ...engine.differences import row_derivatives
from ...engine.newton import Derivatives, find_mode
from .algebra import weighted_quantile, whitened
from .bounds import Bounds

_MOST_BENT = 20  # columns
_FARTHEST = 1e4  # scales from the location
_LEAST_SCALE = 1e-6  # of the outcome's spread; tied values would take the scale to 0
_LARGEST_RATIO = 30.0  # between a row's scale and the typical one
_LOCATION_SD, _LOG_SCALE_SD = 5.0, 0.5  # of the priors


@dataclass(frozen=True, eq=False)
class Standardiser:
    """Maps each row's outcome to a position between 0 and 1, and back."""

    location: Floats
    scale: Floats

    @classmethod
    def fit(cls, bounds: Bounds, design: Floats, features: Floats) -> "Standardiser":
        """The location is linear in the whitened `design`, and the log scale in `features`."""
        weights, middle = bounds.weights, recorded_value(bounds.lower, bounds.upper)
        low, centre, high = weighted_quantile(middle, weights, [0.05, 0.5, 0.95])
        spread = (high - low) / 3 or np.ptp(middle) or abs(centre) or 1.0
        lower, upper = (bounds.lower - centre) / spread, (bounds.upper - centre) / spread
        exact = upper - lower < _LEAST_SCALE
        matrices, split = (design, features), design.shape[1]
        precision = np.repeat(
            [_LOCATION_SD**-2, 1, (features.shape[1] - 1) / _LOG_SCALE_SD**2],
            [split, 1, features.shape[1] - 1],
        )

        def log_lik(location: Floats, log_scale: Floats) -> Floats:
            scale = np.exp(log_scale) + _LEAST_SCALE
            result = -1.5 * np.log(2 + ((lower - location) / scale) ** 2) - np.log(scale)
            ends = [_cdf((end[~exact] - location[:, ~exact]) / scale[:, ~exact]) for end in (lower, upper)]
            result[:, ~exact] = np.log(ends[1] - ends[0] + 1e-12)
            return result

        def derivatives(point: Floats) -> Derivatives:
            linear = [design @ point[:split], features @ point[split:]]
            value, slopes, bends = row_derivatives(log_lik, linear, [np.exp(linear[1]) + _LEAST_SCALE, 1.0])
            gradient = np.concatenate([(slopes[i] * weights) @ matrices[i] for i in (0, 1)])
            hessian = np.block(
                [[(matrices[i].T * (bends[i, j] * weights)) @ matrices[j] for j in (0, 1)] for i in (0, 1)]
            )
            return (
                value @ weights - precision @ point**2 / 2,
                gradient - precision * point,
                hessian - np.diag(precision),
            )

        with np.errstate(all="ignore"):
            point = find_mode(derivatives, np.zeros(len(precision))).point
        ratio = np.exp(features[:, 1:] @ point[split + 1 :]).clip(1 / _LARGEST_RATIO, _LARGEST_RATIO)
        return cls(
            centre + spread * design @ point[:split], spread * (np.exp(point[split]) + _LEAST_SCALE) * ratio
        )

    def aligned(self, quantile: Floats, weights: Floats) -> "Standardiser":
        """One under which every row's quantile has the same position."""
        usual = np.average((quantile - self.location) / self.scale, weights=weights)
        return Standardiser(quantile - usual * self.scale, self.scale)

    def position(self, values: Floats) -> Floats:
        return _cdf((values - self.location) / self.scale)

    def value(self, positions: Floats, rows: Integers) -> Floats:
        z = (2 * positions - 1) / np.sqrt(2 * positions * (1 - positions))
        return self.location[rows] + self.scale[rows] * z


def features_of(columns: Floats, weights: Floats) -> Floats:
    """A constant, then standardised functions of the columns with which the distribution may change."""
    shares = weights / weights.sum()
    varying = columns[:, np.ptp(columns, axis=0) > 1e-12 * np.abs(columns).max(axis=0)]
    centred = varying - shares @ varying
    # An outlying predictor must not take a direction for itself.
    tamed = 3 * np.tanh(centred / np.sqrt(shares @ centred**2) / 3)
    if tamed.shape[1] <= _MOST_BENT:
        tamed = np.hstack([tamed, np.sqrt(1 + tamed**2)])
    tamed = tamed[:, np.ptp(tamed, axis=0) > 1e-6]
    white = whitened(tamed - shares @ tamed, weights)
    # A row that the fit can pass through, such as one of a rare level, says little about its own spread.
    squares = np.square(white).sum(axis=1, keepdims=True)
    white *= (1 - np.minimum((1 + squares) / weights.sum(), 1)) / np.sqrt(
        1 + squares / (4 * white.shape[1] or 1)
    )
    return np.hstack([np.ones((len(columns), 1)), white])


def _cdf(z: Floats) -> Floats:
    z = z.clip(-_FARTHEST, _FARTHEST)
    return 0.5 + z / (2 * np.sqrt(2 + z * z))
