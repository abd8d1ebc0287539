"""Royston and Parmar's (2002) family: the log cumulative hazard, log odds or probit is a spline in log time.

With one degree of freedom it is the Weibull, the log-logistic or the lognormal.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...arrays import Floats
from ...censoring import EXACT
from ...codegen.program import Fragment
from ...codegen.rows import StanRows, joined
from ...errors import DataError, ModelError, suggest
from ...priors import LogNormal
from ..base import EffectMeasure, Total, Values
from ..elementwise import filled, patch
from ..gumbel import GumbelError
from ..integration import time_at
from ..logistic import LogisticError
from ..normal import NormalError
from ..parameters import LOG, MU
from .base import BaselineParameter, HazardFamily
from .basis import Basis
from .knots import Events, read_df, read_times, refuse_empty_pieces

SCALES = {"hazard": GumbelError(), "odds": LogisticError(), "normal": NormalError()}
_CURVES = {"hazard": "log cumulative hazard", "odds": "log odds of failure", "normal": "probit of failure"}
_MEASURES = {"hazard": "hazard_ratio", "odds": "odds_ratio", "normal": "probit"}
# Where the spline would fall, it rises at this slope instead, so that a hazard is never negative.
_LEAST_SLOPE = 1e-9
_CHECKS_PER_PIECE = 8


@dataclass(frozen=True, repr=False)
class SplineFamily(HazardFamily):
    """Its baseline is 0 at the reference time. Its parameters are slopes: at each end, and means between."""

    link = LOG
    stan_argument = "log({y})"
    stan_curve = "{height}"
    stan_log_slope = "log({slope}) - log({y})"

    @property
    def scale_name(self) -> str:
        return next(name for name, error in SCALES.items() if error == self.error)

    @property
    def _settings(self) -> list[str]:
        knots = [f"knots at {', '.join(f'{knot:.4g}' for knot in self.knots)}"] * (len(self.knots) > 2)
        reference = [f"reference time {self.reference:.6g}"] if self.reference else []
        return [f"{self.scale_name} scale"] * (self.name != "weibull_ph") + knots + reference

    @property
    def equation(self) -> str:
        return f"the {_CURVES[self.scale_name]} at y is mu plus a natural spline in log(y)"

    @property
    def coefficient_scale(self) -> str:
        return {"hazard": "log hazard ratio", "odds": "log odds ratio", "normal": "probit"}[self.scale_name]

    @property
    def effect_measures(self) -> dict[str, EffectMeasure]:
        return {_MEASURES[self.scale_name]: super().effect_measures["hazard_ratio"]}

    @cached_property
    def basis(self) -> Basis:
        own = Basis.of_slopes(np.log(self.knots or (0.5, 1.0)), np.log(self.reference or 1))
        # The slope is most often near 0 at an end. As a positive parameter it cannot cross that and diverge.
        slopes = np.eye(own.size)
        slopes[[0, -1]] = own.derivative(own.knots[[0, -1]])
        own = Basis(own.knots, own.pieces @ np.linalg.inv(slopes))
        return Basis.joined([own, *(Basis.of_slopes(np.log(knots), 0.0) for knots in self.tve_knots)])

    @property
    def breaks(self) -> tuple[float, ...]:
        return tuple(np.exp(self.basis.knots[-1:]))

    @property
    def default_tve_df(self) -> int:
        return min(2, self.df or 1)

    def tve_scales(self, events: Events) -> tuple[float, Floats]:
        return events.log_spread, self.basis(np.log(self.reference or 1))[len(self.knots) - 1 :]

    def slopes_to_keep_positive(self) -> tuple[Floats, Floats]:
        knots = self.basis.knots
        at = np.unique(np.linspace(knots[:-1], knots[1:], _CHECKS_PER_PIECE + 1))
        return np.exp(at), self.basis.derivative(at)

    def _chosen_knots(self, events: Events) -> tuple[float, ...]:
        if not self.knots:
            return events.knots(self.df or 1, f"RoystonParmar(df={self.df})")
        refuse_empty_pieces(self.knots[1:-1], events, "knots=")
        if len(self.knots) > 2 and not self.knots[0] / 1e3 < events.quantile(0.5) < self.knots[-1] * 1e3:
            raise DataError("knots= are far from the event times. Give them in the outcome's own unit.")
        return self.knots

    def _baseline_parameters(self, events: Events) -> list[BaselineParameter]:
        slope, count = 1.2 / events.log_spread, len(self.knots) - 1
        names = ["shape"] if self.name == "weibull_ph" else [f"slope_{j + 1}" for j in range(count)]
        return [BaselineParameter(name, LOG, slope, LogNormal(float(np.log(slope)), 1.25)) for name in names]

    @cached_property
    def _controls(self) -> Floats:
        """The slope is a mixture of these weighted sums, so it cannot be negative unless one of them is."""
        times, slopes = self.slopes_to_keep_positive()
        at = np.log(times)
        middles = slopes[:-1] + np.diff(at)[:, None] / 2 * self.basis.derivative.derivative(at[:-1] + 1e-12)
        return np.vstack([slopes, middles]) if self.basis.pieces.shape[1] > 2 else slopes[:1]

    def _may_fall(self, weights: Floats) -> Any:
        controls = self._controls
        if weights.size and weights.ndim > 1 and weights.shape[-1] > 1:
            # One bound for all the rows usually settles it, at a small part of the cost.
            extremes = np.concatenate([weights.min(axis=-1), weights.max(axis=-1)])
            signed = np.hstack([controls.clip(min=0), controls.clip(max=0)])
            if np.tensordot(signed, extremes, 1).min() >= _LEAST_SLOPE:
                return np.False_
        return np.tensordot(controls, weights, 1).min(axis=0) < _LEAST_SLOPE

    def _curve(self, y: Floats, weights: Floats) -> Floats:
        return self._curve_of(weights)(y)

    def _curve_of(self, weights: Floats) -> Callable[[Floats], Floats]:
        may_fall = self._may_fall(weights)
        return lambda y: patch(
            self.basis.curve(np.log(y), weights), may_fall, self._never_falling, y, *weights
        )

    def _never_falling(self, y: Floats, *values: Floats) -> Floats:
        """The spline at its first knot, plus the integral from there of its slope where that is positive."""
        basis, weights, x = self.basis, self._weights(values), np.log(y)
        start, slope = basis.coefficients(0, weights)[:2]
        total = start + np.maximum(slope, _LEAST_SLOPE) * np.minimum(x - basis.knots[0], 0)
        for piece, (knot, width) in enumerate(zip(basis.knots, np.diff(basis.knots), strict=False), 1):
            c, b, a = [*basis.derivative.coefficients(piece, weights), np.zeros(()), np.zeros(())][:3]
            c, end = c - _LEAST_SLOPE, np.clip(x - knot, 0, width)
            root = -(b + np.copysign(np.sqrt(np.maximum(b * b - 4 * a * c, 0)), b)) / 2
            first, second = (np.clip(np.nan_to_num(r), 0, end) for r in (root / a, c / root))
            ends = np.array(np.broadcast_arrays(0, np.minimum(first, second), np.maximum(first, second), end))
            rises = np.diff(((a / 3 * ends + b / 2) * ends + c) * ends, axis=0)
            total = total + np.maximum(rises, 0).sum(axis=0) + _LEAST_SLOPE * end
        return total + np.maximum(self._last_slope(weights), _LEAST_SLOPE) * np.maximum(
            x - basis.knots[-1], 0
        )

    def _last_slope(self, weights: Floats) -> Floats:
        return self.basis.coefficients(-1, weights)[1]

    def _time_at(self, curve: Floats, weights: Floats) -> Floats:
        def by_search(curve: Floats, *values: Floats) -> Floats:
            return time_at(lambda t, c, *v: -np.exp(self._never_falling(t, *v) - c), -1.0, curve, *values)

        times = np.exp(self.basis.solve(curve, weights))
        return patch(times, self._may_fall(weights), by_search, curve, *weights)

    def _log_slope(self, y: Floats, *values: Floats) -> Floats:
        slope = self.basis.derivative.curve(np.log(y), self._weights(values[1:]))
        return np.log(np.maximum(slope, _LEAST_SLOPE)) - np.log(y)

    def _has_no_mean(self, weights: Floats) -> Any:
        return self._last_slope(weights) <= (1 if self.scale_name == "odds" else _LEAST_SLOPE)

    def linear_total(
        self, lower: Floats, upper: Floats, weights: Floats, matrix: Floats, base: Floats
    ) -> Total | None:
        """z is one matrix product. Where the spline falls the prior is zero, so the total is moot."""
        exact = lower[0] == upper[0]
        if not (exact or upper[0] == np.inf) or lower.min() <= 0:
            return None
        x, function = np.log(lower), self.error.log_pdf if exact else self.error.log_sf
        columns, slopes = np.vstack([matrix.T, self.basis(x).T, base]), self.basis.derivative(x).T

        def total(coefficients: Floats, params: Values) -> Floats:
            own = np.hstack(self._values(params)[1:])
            result = function(np.hstack([coefficients, own, filled(1.0, own[:, :1])]) @ columns) @ weights
            return result + np.log(own @ slopes) @ weights - x @ weights if exact else result

        return total

    @property
    def stan_name(self) -> str:  # type: ignore[override]
        return f"{self.scale_name}_spline"

    def _stan_slopes(self, rows: StanRows) -> Fragment:
        assert rows.code == EXACT
        sums, _ = self.stan_log_slopes(rows)
        return joined(sums, Fragment(model=rows.add("dot_product(exact_weight, log(slope))")))


ROYSTON_PARMAR = SplineFamily(
    "royston_parmar", (MU,), GumbelError(), df=3, aliases="rp flexsurvspline stpm2 spline"
)
WEIBULL_PH = SplineFamily(
    "weibull_ph", (MU, BaselineParameter("shape", LOG)), GumbelError(), df=1, aliases="weibullph"
)


def RoystonParmar(df: int | None = None, knots: Any = None, scale: str = "hazard") -> HazardFamily:
    """A flexible parametric family: a natural cubic spline in log time.

    Args:
        df: The number of the spline's coefficients, 3 by default. Its knots are then the first and last
            event times, and `df - 1` quantiles between them.
        knots: The knots as times, the two boundaries included.
        scale: What the spline describes, and the predictors shift: `"hazard"` for the log cumulative hazard,
            `"odds"` for the log odds of failure, or `"normal"` for its probit.
    """
    if not isinstance(scale, str) or scale not in SCALES:
        raise ModelError(f"There is no scale={scale!r}. {suggest(scale, SCALES)}")
    times = () if knots is None else read_times(knots, "knots=", 2)
    count = len(times) - 1 if times else read_df(3 if df is None else df)
    if df is not None and df != count:
        raise ModelError(f"{len(times)} knots make df={count}, not {df!r}. Give knots= or df=, not both.")
    return replace(ROYSTON_PARMAR, error=SCALES[scale], knots=times, df=count)
