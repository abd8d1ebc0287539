"""A positive family in which a share of the population never has the event."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import ModelError
from .base import Family
from .cells import open_ended, quiet


@dataclass(frozen=True, repr=False)
class Cured(Family):
    """With probability `cure` the outcome is infinite. Otherwise it follows the `uncured` family."""

    @classmethod
    def of(cls, family: Family) -> "Cured":
        if not family.positive:
            raise ModelError(f"cure= needs a family of times, such as 'weibull', not {family.name!r}.")
        return cls(**_declaration(family))

    @cached_property
    def uncured(self) -> Family:
        return Family(**_declaration(self))

    @property
    def parameters(self) -> tuple[str, ...]:
        return (*self.uncured.parameters, "cure")

    @quiet
    def log_lik(
        self, lower: Any, upper: Any, truncation: tuple[Any, Any] | None = None, **params: Any
    ) -> Floats:
        cure = params.pop("cure")

        def log_mass(lower: Floats, upper: Floats) -> Floats:
            timed = np.log1p(-cure) + self.uncured.log_lik(lower, upper, **params)
            return np.where(np.isposinf(upper), np.logaddexp(np.log(cure), timed), timed)

        (lower, upper), (start, end) = open_ended(lower, upper), open_ended(*(truncation or (None, None)))
        cut_lower, cut_upper = np.maximum(lower, start), np.minimum(upper, end)
        possible = (cut_lower < cut_upper) | ((cut_lower == cut_upper) & (lower == upper))
        result = np.where(possible, log_mass(cut_lower, cut_upper), -np.inf)
        return (result if truncation is None else result - log_mass(start, end))[()]

    @quiet
    def log_pdf(self, y: Any, **params: Any) -> Floats:
        return np.log1p(-params.pop("cure")) + self.uncured.log_pdf(y, **params)

    @quiet
    def log_cdf(self, y: Any, **params: Any) -> Floats:
        timed = np.log1p(-params.pop("cure")) + self.uncured.log_cdf(y, **params)
        return np.where(np.isposinf(y), 0.0, timed)[()]

    @quiet
    def log_sf(self, y: Any, **params: Any) -> Floats:
        cure = params.pop("cure")
        return np.logaddexp(np.log(cure), np.log1p(-cure) + self.uncured.log_sf(y, **params))

    @quiet
    def quantile(self, p: Any, **params: Any) -> Floats:
        among_uncured = p / (1 - params.pop("cure"))
        return np.where(
            among_uncured < 1, self.uncured.quantile(np.minimum(among_uncured, 1), **params), np.inf
        )[()]

    def mean_between(self, lower: Any, upper: Any, **params: Any) -> Floats:
        includes_cured = np.isposinf(open_ended(lower, upper)[1]) & (params.pop("cure") > 0)
        return np.where(includes_cured, np.inf, self.uncured.mean_between(lower, upper, **params))[()]

    @quiet
    def clipped_mean(self, left: Any, right: Any, **params: Any) -> Floats:
        cure = params.pop("cure")
        cured = np.where(cure > 0, cure * open_ended(left, right)[1], 0)
        return cured + (1 - cure) * self.uncured.clipped_mean(left, right, **params)

    @quiet
    def sample(
        self, rng: np.random.Generator, lower: Any = -np.inf, upper: Any = np.inf, **params: Any
    ) -> Floats:
        chance = np.exp(np.log(params["cure"]) - self.log_lik(lower, upper, **params))
        del params["cure"]
        times = self.uncured.sample(
            rng, lower, upper, **params | {"mu": np.broadcast_to(params["mu"], chance.shape)}
        )
        return np.where(
            np.isposinf(open_ended(lower, upper)[1]) & (rng.random(chance.shape) < chance), np.inf, times
        )[()]


def _declaration(family: Family) -> dict[str, Any]:
    return {field.name: getattr(family, field.name) for field in fields(Family)}
