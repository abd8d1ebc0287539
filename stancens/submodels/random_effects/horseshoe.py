"""`horseshoe(x0 + x1 + ..., expected=3)`: coefficients of which most are thought to be near zero."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...codegen.program import Fragment
from ...errors import DataError, ModelError
from ...formulas import Design, read_call
from ...priors import HalfStudentT, Normal, Prior
from .base import RandomEffect

# The default sd of a coefficient that escapes shrinkage, in units of the outcome's spread.
_SLAB = 2.5


@dataclass(frozen=True, eq=False)
class Horseshoe(RandomEffect):
    """The regularised horseshoe (Piironen and Vehtari 2017), on centred columns.

    Times its column's sd, a coefficient has precision `1 / (sd * local)^2 + 1 / slab^2`,
    where `local` is half-Cauchy.
    """

    stan_label = "horseshoe"
    kept: tuple[int, ...]
    expected: float

    @classmethod
    def fixed_part(cls, term: str) -> str | None:
        return "" if read_call(term, "horseshoe", expected=None) else None

    @classmethod
    def build(
        cls, term: str, frame: pd.DataFrame, fixed: Design, scope: Mapping[str, Any] | None
    ) -> list[Self]:
        arguments, options = read_call(term, "horseshoe", expected=None) or ([], {})
        design = Design.build(" + ".join(arguments), frame, scope).without_empty_cells(shrunk=True)
        kept = tuple(k for k, name in enumerate(design.names) if name not in ("Intercept", *fixed.names))
        if not kept:
            raise ModelError(f"{term!r} has no term that is not already outside it.")
        for name in (design.names[k] for k in kept if not np.ptp(design.fitted[:, k])):
            raise DataError(f"The term {name!r} in {term!r} is constant. Remove it.")
        expected = min(len(kept) / 4, 5) if options["expected"] is None else options["expected"]
        if not isinstance(expected, Real) or not 0 < float(expected) < len(kept):
            raise ModelError(
                f"In {term!r}, expected= must be above 0 and below {len(kept)}, its number of columns."
            )
        return [cls(design, kept, float(expected))]

    @property
    def scale_names(self) -> tuple[str, ...]:
        return (f"{self.setting.prefix}sd(horseshoe)",)

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        return tuple(self.setting.prefix + self.design.names[k] for k in self.kept)

    def default_priors(self) -> dict[str, Prior]:
        odds = self.expected / (len(self.kept) - self.expected)
        scale = odds * self.setting.spread / np.sqrt(self.setting.effective_rows)
        slab = Normal(0, float(_SLAB * self.setting.spread))
        return {self.scale_names[0]: HalfStudentT(3, float(scale)), self._slab_name: slab}

    def check_priors(self) -> None:
        slab = self.priors[self._slab_name]
        if not isinstance(slab, Normal) or slab.mu:
            raise ModelError(f"{self._slab_name!r} takes a prior Normal(0, sd), not {slab!r}.")
        super().check_priors()

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        return self.setting.moments(self.design.fitted[:, self.kept])

    @property
    def _slab_name(self) -> str:
        return f"{self.setting.prefix}slab(horseshoe)"

    @property
    def _slab(self) -> float:
        prior = self.priors[self._slab_name]
        assert isinstance(prior, Normal)
        return prior.sigma

    def matrix(self, frame: pd.DataFrame | None) -> Floats:
        return self.design.matrix(frame)[:, self.kept] - self._moments[0]

    def draw_coefficients(self, rng: np.random.Generator, scales: Floats) -> Floats:
        size = (len(scales), self.size)
        precision = (scales * rng.standard_cauchy(size)) ** -2 + self._slab**-2
        return rng.standard_normal(size) / np.sqrt(precision) / self._moments[1]

    def starting_covariance(self) -> Floats:
        return (self._slab / 10 / self._moments[1][:, None, None]) ** 2

    def pilot_covariance(self, second_moments: Floats) -> Floats:
        # A coefficient that the data do not support falls towards the global scale.
        sds = self._moments[1][:, None, None]
        floor = self.sd_priors[0].quantile(0.5, True) ** 2
        return np.minimum((second_moments * sds**2 + floor) / 2, self._slab**2 / 2) / sds**2

    def scale_fragment(self) -> Fragment:
        k, shared = self.setting.key, super().scale_fragment()
        return replace(
            shared,
            data=f"{shared.data}\nvector[{k}_J] {k}_column_variance;\nreal<lower=0> {k}_slab;",
            parameters=f"{shared.parameters}\nvector<lower=0>[{k}_J] {k}_local;",
            model=f"{shared.model}\ntarget += -sum(log1p(square({k}_local)));  // half-Cauchy",
        )

    def stan_data(self, precision: Floats) -> dict[str, Any]:
        return super().stan_data(precision) | {"column_variance": self._moments[1] ** 2, "slab": self._slab}

    def stan_scales(self, covariance: Floats) -> dict[str, Floats]:
        precision = 1 / (covariance[:, 0, 0] * self._moments[1] ** 2)
        scales = np.maximum(precision - self._slab**-2, 1e-3 * precision) ** -0.5
        return {"sd": np.median(scales, keepdims=True), "local": scales / np.median(scales)}

    def scale_variances(self, log_sds: Floats) -> list[Floats]:
        return [log_sds, np.ones(self.size)]

    def _stan_sd(self) -> str:
        return f"inv_sqrt({self._stan_precision()})"

    def _stan_precision(self) -> str:
        k = self.setting.key
        return f"{k}_column_variance .* (inv_square({k}_sd[1] * {k}_local) + inv_square({k}_slab))"
