"""Distributions that exist only for prediction, each made from a fitted one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats
from .base import Distribution
from .elementwise import quiet
from .integration import Curve
from .numerical import Numerical


def part_of(params: Mapping[str, Any], k: int) -> dict[str, Any]:
    """The parameters of part k. The first part's have no prefix."""
    if k == 0:
        return {name: values for name, values in params.items() if ":" not in name}
    return {name.removeprefix(f"{k}:"): values for name, values in params.items() if name.startswith(f"{k}:")}


def as_part(params: Mapping[str, Any], k: int) -> dict[str, Any]:
    return {f"{k}:" * (k > 0) + name: values for name, values in params.items()}


@dataclass(frozen=True, repr=False, eq=False)
class WithPopulation(Numerical):
    """The hazard of `excess`, plus a life table's at the attained age.

    Its further parameters are `table:row`, the row of `rates` that applies, and `table:age`, at time 0.
    Ages and rates are in the outcome's unit of time.
    """

    excess: Distribution
    ages: Floats
    rates: Floats

    @property
    def breaks(self) -> tuple[float, ...]:
        return self.excess.breaks

    def survival_curve(self, **params: Any) -> Curve:
        row, age = params.pop("table:row").astype(int), params.pop("table:age")
        totals = np.pad(np.cumsum(self.rates[:, :-1] * np.diff(self.ages), axis=1), [(0, 0), (1, 0)])
        excess = self.excess.survival_curve(**params)

        def cumulative(t: Any) -> Floats:
            attained = age + np.maximum(t, 0)
            k = self.ages.searchsorted(attained, side="right") - 1
            return totals[row, k] + self.rates[row, k] * (attained - self.ages[k])

        return lambda t: excess(t) - (cumulative(t) - cumulative(0))

    @quiet
    def log_sf(self, y: Any, **params: Any) -> Floats:
        return self.survival_curve(**params)(y)

    @quiet
    def log_hazard(self, y: Any, **params: Any) -> Floats:
        row, age = params.pop("table:row").astype(int), params.pop("table:age")
        rate = self.rates[row, self.ages.searchsorted(age + np.maximum(y, 0), side="right") - 1]
        return np.logaddexp(self.excess.log_hazard(y, **params), np.log(rate * np.greater_equal(y, 0)))


@dataclass(frozen=True, repr=False, eq=False)
class AlongPath(Numerical):
    """The hazard of `each` under the parameters of part k, from the time `start:k` until the next one's."""

    each: Distribution
    parts: int
    changes: tuple[float, ...]

    @property
    def breaks(self) -> tuple[float, ...]:
        return (*self.each.breaks, *self.changes)

    def survival_curve(self, **params: Any) -> Curve:
        curves = [self.each.survival_curve(**part_of(params, k)) for k in range(self.parts)]
        starts = [np.zeros(()), *(params[f"start:{k}"] for k in range(1, self.parts)), np.array(np.inf)]
        # A subject with fewer parts than others has the rest start at infinity.
        before = [curve(np.where(np.isinf(s), 0, s)) for curve, s in zip(curves, starts, strict=False)]

        def log_sf(t: Any) -> Floats:
            pieces = zip(curves, starts, starts[1:], before, strict=False)
            return sum(
                (np.where(t > a, own(np.minimum(t, b)) - at, 0) for own, a, b, at in pieces), np.zeros(())
            )

        return log_sf

    @quiet
    def log_sf(self, y: Any, **params: Any) -> Floats:
        return self.survival_curve(**params)(y)

    def log_hazard(self, y: Any, **params: Any) -> Floats:
        found = self.each.log_hazard(y, **part_of(params, 0))
        for k in range(1, self.parts):
            found = np.where(y > params[f"start:{k}"], self.each.log_hazard(y, **part_of(params, k)), found)
        return found


@dataclass(frozen=True, repr=False, eq=False)
class OneOf(Distribution):
    """Under each draw, the one of `choices` that the parameter `choice:` names."""

    choices: tuple[Distribution, ...]

    def _chosen(self, method: str, params: Mapping[str, Any], *arguments: Any) -> Floats:
        each = (getattr(one, method)(*arguments, **part_of(params, k)) for k, one in enumerate(self.choices))
        return np.select([params["choice:"] == k for k in range(len(self.choices))], list(each))

    @property
    def breaks(self) -> tuple[float, ...]:
        return tuple(time for one in self.choices for time in one.breaks)

    def survival_curve(self, **params: Any) -> Curve:
        curves = [one.survival_curve(**part_of(params, k)) for k, one in enumerate(self.choices)]
        chosen = [params["choice:"] == k for k in range(len(curves))]
        return lambda t: np.select(chosen, [curve(t) for curve in curves])

    def log_lik(self, lower: Any, upper: Any, truncation: Any = None, **params: Any) -> Floats:
        return self._chosen("log_lik", params, lower, upper, truncation)

    def log_pdf(self, y: Any, **params: Any) -> Floats:
        return self._chosen("log_pdf", params, y)

    def log_cdf(self, y: Any, **params: Any) -> Floats:
        return self._chosen("log_cdf", params, y)

    def log_sf(self, y: Any, **params: Any) -> Floats:
        return self._chosen("log_sf", params, y)

    def quantile(self, p: Any, **params: Any) -> Floats:
        return self._chosen("quantile", params, p)

    def inverse_log_sf(self, log_p: Any, **params: Any) -> Floats:
        return self._chosen("inverse_log_sf", params, log_p)

    def mean_between(self, lower: Any, upper: Any, **params: Any) -> Floats:
        return self._chosen("mean_between", params, lower, upper)

    def clipped_mean(self, left: Any, right: Any, **params: Any) -> Floats:
        return self._chosen("clipped_mean", params, left, right)

    def sample(
        self, rng: np.random.Generator, lower: Any = -np.inf, upper: Any = np.inf, **params: Any
    ) -> Floats:
        cells = np.broadcast_shapes(*map(np.shape, params.values()))
        return self._chosen(
            "sample", {k: np.broadcast_to(v, cells) for k, v in params.items()}, rng, lower, upper
        )
