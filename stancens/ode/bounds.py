"""The map between a bounded parameter and the whole line. Its twin is in stan/ode_hierarchy.stan."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ..arrays import Floats

_NONE, _LOWER, _UPPER, _BOTH = range(4)


@dataclass(frozen=True)
class Bounds:
    """An open interval. A value's *link* is its logarithm, its logit or itself, by which ends are finite."""

    lower: float = -np.inf
    upper: float = np.inf

    @property
    def kind(self) -> int:
        return int(np.isfinite(self.lower)) + 2 * int(np.isfinite(self.upper))

    @property
    def stan_row(self) -> list[float]:
        return [self.kind, *(end if np.isfinite(end) else 0.0 for end in (self.lower, self.upper))]

    def holds(self, value: Any) -> Any:
        return (self.lower < value) & (value < self.upper)

    def link(self, value: Any) -> Floats:
        if self.kind == _BOTH:
            return special.logit((value - self.lower) / (self.upper - self.lower))
        if self.kind == _NONE:
            return np.asarray(value, dtype=float)
        return np.log(value - self.lower) if self.kind == _LOWER else -np.log(self.upper - value)

    def natural(self, link: Any) -> Floats:
        if self.kind == _BOTH:
            return self.lower + (self.upper - self.lower) * special.expit(link)
        if self.kind == _NONE:
            return np.asarray(link, dtype=float)
        return self.lower + np.exp(link) if self.kind == _LOWER else self.upper - np.exp(-link)

    def log_slope(self, link: Floats) -> Floats:
        """Of `natural`, up to a constant."""
        return link - 2 * np.logaddexp(0, link) if self.kind == _BOTH else [0, 1, -1][self.kind] * link

    def describe_link(self, name: str) -> str:
        above = f"{name} - {self.lower:g}" if self.lower else name
        width = self.upper - self.lower
        share = above if width == 1 else f"({above}) / {width:g}"
        return [name, f"log({above})", f"-log({self.upper:g} - {name})", f"logit({share})"][self.kind]


UNBOUNDED, POSITIVE = Bounds(), Bounds(0.0)
