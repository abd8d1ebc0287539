"""The Gompertz family: the hazard is exp(mu + shape * y). Under a negative shape some never fail."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ...arrays import Floats
from ...errors import ModelError
from ...priors import Normal
from ..gumbel import GumbelError
from ..parameters import MU
from .base import BaselineParameter, HazardFamily
from .basis import Basis
from .knots import Events


@dataclass(frozen=True, repr=False)
class _GompertzFamily(HazardFamily):
    """Every function of its basis is the time itself, so a row's shape is the sum of its weights."""

    equation = "the hazard at y is exp(mu + baseline * y)"
    default_tve_df = 1
    stan_name = "gompertz"
    stan_curve = "log(expm1({height}) ./ {slope})"
    stan_log_slope = "log(-{slope} ./ expm1(-{height}))"
    stan_hazards = "expm1({height}) ./ {slope}", "{height}"

    @cached_property
    def basis(self) -> Basis:
        return Basis(np.zeros(1), np.tile([[0.0], [1.0]], (2, 1, len(self.declared) - 1)))

    def smooth_over(self, name: str, params: Any) -> Any:
        return 1 / (self.reference or 1) if name in self.parameters[1:] else 1.0

    def tve_scales(self, events: Events) -> tuple[float, Floats]:
        return _spread(events), np.full(len(self.tve_knots), self.reference)

    def _chosen_knots(self, events: Events) -> tuple[float, ...]:
        return ()

    def _tve_knots(self, events: Events, df: int) -> tuple[float, ...]:
        if df != 1:
            raise ModelError("Under 'gompertz', tve() is linear in time. Leave out df=, or use 'cox'.")
        return super()._tve_knots(events, df)

    def _baseline_parameters(self, events: Events) -> list[BaselineParameter]:
        # At a shape of exactly 0, Stan would divide by it.
        return [BaselineParameter("shape", start=1e-3 / events.last, prior=Normal(0, 2.5 / _spread(events)))]

    def intercept_spread(self, events: Events) -> float:
        return 2.5 * (self.reference or 1) / _spread(events)

    def log_sf(self, y: Any, **params: Any) -> Floats:
        return super().log_sf(np.minimum(y, 1e300), **params)

    def _curve(self, y: Floats, weights: Floats) -> Floats:
        growth = weights.sum(axis=0) * y
        return np.log(y * special.exprel(-np.abs(growth))) + np.maximum(growth, 0)

    def _time_at(self, curve: Floats, weights: Floats) -> Floats:
        shape = weights.sum(axis=0)
        log_size = np.log(np.abs(shape)) + curve
        growth = np.where(shape > 0, np.logaddexp(0, log_size), np.log1p(-np.exp(np.minimum(log_size, 0))))
        return np.where(shape == 0, np.exp(curve), growth / shape)

    def _log_slope(self, y: Floats, *values: Floats) -> Floats:
        weights = self._weights(values[1:])
        return -self._curve(y, -weights)

    def _has_no_mean(self, weights: Floats) -> Any:
        return weights.sum(axis=0) < 0


def _spread(events: Events) -> float:
    """About the sd of the event times."""
    return float(events.quantile(0.5) * events.log_spread)


GOMPERTZ = _GompertzFamily("gompertz", (MU, BaselineParameter("shape")), GumbelError())
