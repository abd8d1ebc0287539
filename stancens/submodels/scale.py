"""The centre and spread of a censored outcome, which set the default priors and the starting values.

They are those of the true values, from a normal distribution fitted to the rows' sets and windows. The
recorded values would not do: with 10 events among 10,000 rows, their sd is a hundredth of the true one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..censoring import RIGHT, Observed, recorded_value
from ..engine.differences import row_derivatives
from ..engine.newton import Derivatives, find_mode
from ..families import FAMILIES, Family
from ..format_1 import in_format_1

_NORMAL = FAMILIES["normal"]
# Bounds are rounded to this share of their sd, so that the cost does not grow with the rows.
_GRID = 0.05
# Truncation can leave the sd unbounded. It is taken to shrink it at most as a cut 3.3 sds out would.
_MOST_SHRINKAGE = 4.0
_HEAVY_SHRINKAGE = 1.5
# In standard errors of its logarithm. A few events can fall close together, and so hide most of the sd.
_FEW_EVENTS_MARGIN = 4.5
# A rare event tells about as much of the location as this many rows would if none were censored.
_ROWS_PER_EVENT = 10


@dataclass(frozen=True, eq=False)
class OutcomeScale:
    """On the scale of mu, after the offset is taken away.

    Attributes:
        centre: The mean of the fitted normal distribution.
        spread: The upper end of a 95% interval for its sd, or more if the rows are `mostly_censored`.
        sigma: The estimate of its sd if truncation is ignored. If the rows are `mostly_censored`, the
            estimate of the family's own sigma, which in a far tail can be very different.
        mostly_censored: Whether under half of the rows have a value or an interval.
        heavily_truncated: Whether allowing for truncation makes `spread` much larger.
        values: A stand-in for each row: its value, its limit or the middle of its interval.
        weights: The rows' weights; 0 for a row with no bound, or whose follow-up goes on in another row.
        effective_rows: Their sum, or less if nearly all are censored.
    """

    centre: float
    spread: float
    sigma: float
    mostly_censored: bool
    heavily_truncated: bool
    values: Floats
    weights: Floats
    effective_rows: float

    @classmethod
    def of(
        cls, observed: Observed, family: Family, offset: Floats, predictors: pd.DataFrame | None = None
    ) -> "OutcomeScale":
        """With the rows' `predictors`, the result is the same however their follow-up is split into rows."""
        outcome, window, residual = observed.outcome, observed.window, family.residual_family
        offset = family.direction * offset
        bounds = family.linear([outcome.lower, outcome.upper]) - offset
        finite = np.isfinite(bounds)
        values = np.nan_to_num(recorded_value(*bounds), posinf=0)
        leaving, entering = _splits(observed, predictors)
        weights = (observed.weights - leaving) * finite.any(axis=0)
        if not weights.any():
            return cls(0.0, 1.0, 1.0, False, False, values, weights, 1.0)
        bounded = weights * finite.all(axis=0)
        origin = np.average(values, weights=weights)
        squares = np.where(finite, (bounds - origin) ** 2, 0).max(axis=0)
        recorded = np.sqrt(np.average(squares, weights=weights))
        # Rows at one limit say nothing of the unit, however many they are.
        unit = max(recorded, np.sqrt(squares @ bounded / (bounded.sum() or 1)))
        if unit <= 1e-12 * abs(origin):
            unit = recorded = 1.0 if family.positive else abs(origin) or 1.0

        plain = fitted = own = _fit(_NORMAL, (bounds - origin) / unit, weights, np.zeros(2))
        mostly_censored = bool(0 < bounded.sum() < weights.sum() / 2)
        if mostly_censored and residual:
            own = _fit(residual, (bounds - origin) / unit, weights, plain.point)
        windows = family.linear([window.lower, window.upper]) - offset
        entered = (observed.weights - entering) * finite.any(axis=0) * np.isfinite(windows).any(axis=0)
        spread = plain.highest_sd
        if entered.any():
            sets = np.hstack([np.clip(bounds, *windows), windows])
            fitted = _fit(_NORMAL, (sets - origin) / unit, np.append(weights, -entered), plain.point)
            spread = max(spread, fitted.sd, min(fitted.highest_sd, _MOST_SHRINKAGE * plain.sd))
        heavily_truncated = bool(spread > _HEAVY_SHRINKAGE * plain.highest_sd)
        if mostly_censored:
            spread = max(spread, plain.sd * np.exp(_FEW_EVENTS_MARGIN * plain.error))
        # A family with no sigma has a spread of its own.
        least = float(max(recorded, 0 if residual else 1))
        events = bounded.sum() + min((weights @ (finite[k] & ~finite[1 - k])) for k in (0, 1))
        return cls(
            float(family.direction * (origin + unit * fitted.point[0])),
            max(float(unit * spread), least),
            float(unit * max(own.sd, _GRID) if mostly_censored else max(unit * plain.sd, least)),
            mostly_censored,
            heavily_truncated,
            family.direction * values,
            weights,
            float(max(min(weights.sum(), _ROWS_PER_EVENT * events), 1)),
        )


def _splits(observed: Observed, predictors: pd.DataFrame | None) -> tuple[Floats, Floats]:
    """The weight with which each row is censored just where a like row enters, and with which it so enters.

    In the likelihood the two cancel.
    """
    outcome, window, rows = observed.outcome, observed.window, len(observed)
    sides = np.append(outcome.code == RIGHT, window.code == RIGHT) & np.tile(observed.counted, 2)
    if predictors is None or not sides[rows:].any() or in_format_1():
        return np.zeros(rows), np.zeros(rows)
    sides[:rows] &= np.isposinf(window.upper)
    keys = pd.concat([predictors, predictors], ignore_index=True).set_axis(range(predictors.shape[1]), axis=1)
    keys["time"] = np.append(outcome.lower, window.lower)
    key = pd.factorize(pd.util.hash_pandas_object(keys, index=False))[0].reshape(2, rows)
    weights = sides.reshape(2, rows) * observed.weights
    totals = np.array([np.bincount(key[k], weights[k], 2 * rows) for k in (0, 1)])
    shares = totals.min(axis=0) / np.where(totals > 0, totals, 1)
    return weights[0] * shares[0, key[0]], weights[1] * shares[1, key[1]]


class _Estimate(NamedTuple):
    point: Floats  # mu and log sigma
    sd: float
    error: float  # the standard error of log sigma

    @property
    def highest_sd(self) -> float:
        return self.sd * np.exp(2 * self.error)


def _fit(family: Family, sets: Floats, weights: Floats, start: Floats) -> _Estimate:
    """On the scale of mu. It and log sigma are held near `start`, so that they exist if all is censored.

    A truncation window is a set with a negative weight.
    """
    rounded = np.round(np.clip(sets[:, weights != 0] / _GRID, -1e6, 1e6)).astype(np.int64) + 10**6
    keys, position = np.unique(rounded[0] << 32 | rounded[1], return_inverse=True)
    ends = np.stack([keys >> 32, keys & 0xFFFFFFFF]) - 10**6
    lower, upper = np.where(np.abs(ends) == 10**6, np.copysign(np.inf, ends), ends * _GRID)
    counts = np.bincount(position, weights[weights != 0])
    precision = np.array([1e-3 * np.exp(-2 * start[1]), 1.0])

    def derivatives(point: Floats) -> Derivatives:
        value, gradient, hessian = row_derivatives(
            lambda mu, log_sigma: family.log_lik(lower, upper, mu=mu, sigma=np.exp(log_sigma)),
            list(point[:, None]),
            [np.exp(point[1]), 1.0],
        )
        return (
            value @ counts - precision @ (point - start) ** 2 / 2,
            gradient @ counts - precision * (point - start),
            hessian @ counts - np.diag(precision),
        )

    mode = find_mode(derivatives, start)
    return _Estimate(mode.point, np.exp(mode.point[1]), min(np.sqrt(mode.covariance[1, 1]), 1))
