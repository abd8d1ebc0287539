"""A positive family in which a share of the population never has the event."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats
from ..censoring import RIGHT
from ..codegen.program import Fragment, library
from ..codegen.rows import StanRows, joined
from ..errors import ModelError
from ..priors import Beta
from .base import EffectMeasure, Family, Values
from .elementwise import open_ended, quiet
from .integration import Curve
from .parameters import LOGIT, Parameter
from .transformation import Transformation


class _Share(Parameter):
    role = "share"


_CURE = _Share("cure", LOGIT, start=0.2, prior=Beta(1, 1))


@dataclass(frozen=True, repr=False)
class Cured(Family):
    """With probability `cure` the outcome is infinite. Otherwise it follows the `uncured` family."""

    uncured: Transformation

    @classmethod
    def of(cls, family: Family) -> "Cured":
        if not (family.positive and isinstance(family, Transformation)):
            raise ModelError(f"cure= needs a family of times, such as 'weibull', not {family.name!r}.")
        return cls(family.name, (*family.declared, _CURE), family, positive=True, direction=family.direction)

    @property
    def effect_measures(self) -> dict[str, EffectMeasure]:
        def among_uncured(measure: EffectMeasure) -> EffectMeasure:
            return EffectMeasure(measure.value, lambda moved: moved != {"cure"} and measure.applies(moved))

        share = EffectMeasure(
            lambda _, p: np.broadcast_to(p["cure"], p[self.location].shape), lambda moved: "cure" in moved
        )
        # The hazards of a mixture are not proportional.
        inner = {name: one for name, one in self.uncured.effect_measures.items() if name != "hazard_ratio"}
        if self.direction < 0:
            inner = {f"uncured_{name}": one for name, one in self.uncured.effect_measures.items()}
        return {"prob_cured": share} | {name: among_uncured(one) for name, one in inner.items()}

    @property
    def inner(self) -> Family:
        return self.uncured

    @property
    def coefficient_scale(self) -> str:
        return f"{self.uncured.coefficient_scale} among the uncured"

    @property
    def breaks(self) -> tuple[float, ...]:
        return self.uncured.breaks

    def describe(self) -> str:
        return self.uncured.describe()

    @property
    def residual_family(self) -> Family | None:
        return self.uncured.residual_family

    def smooth_over(self, name: str, params: Values) -> Any:
        return self.uncured.smooth_over(name, params)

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
        return self.survival_curve(**params)(y)

    def survival_curve(self, **params: Any) -> Curve:
        cure = params.pop("cure")
        uncured = self.uncured.survival_curve(**params)
        # Rounding must not lift it above 0, since searches take the logarithm of its negative.
        return lambda t: np.minimum(np.logaddexp(np.log(cure), np.log1p(-cure) + uncured(t)), 0)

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
        params[self.location] = np.broadcast_to(params[self.location], chance.shape)
        times = self.uncured.sample(rng, lower, upper, **params)
        return np.where(
            np.isposinf(open_ended(lower, upper)[1]) & (rng.random(chance.shape) < chance), np.inf, times
        )[()]

    @property
    def equation(self) -> str:
        return f"y is infinite with probability cure, and otherwise {self.uncured.equation}"

    @property
    def stan_linear_form(self) -> str | None:
        return self.uncured.stan_linear_form

    def stan_declarations(self) -> str:
        return self.uncured.stan_declarations()

    def stan_data(self) -> dict[str, Any]:
        return self.uncured.stan_data()

    def stan_functions(self) -> list[Fragment]:
        return [*self.uncured.stan_functions(), library("cure")]

    def stan_log_lik(self, code: str, y: str, y_upper: str, values: Mapping[str, str]) -> str:
        uncured = self.uncured.stan_log_lik(code, y, y_upper, values)
        return f"with_cure({code}, {uncured}, {values['logit_cure']})"

    def stan_sum(self, rows: StanRows) -> Fragment:
        name, by_row = rows.name, "cure" in rows.vectors
        if rows.code != RIGHT:  # none of these rows is cured
            by_rows = f"dot_product({name}_weight, -log1p_exp(logit_cure[{name}]))"
            uncured = by_rows if by_row else f"sum({name}_weight * log1m(cure))"
            return joined(self.uncured.stan_sum(rows), Fragment(model=rows.add(uncured)))
        logit = _stan_logit(rows)
        log_sf = f"{self.uncured.error.name}_log_sf(sum(z[n:n]){self.uncured.stan_shape})"
        either = rows.add(f"{name}_weight[n] * with_cure(1, {log_sf}, {logit})")
        loop = Fragment(model=f"for (n in 1:size({name})) {{\n{either}\n}}")
        return joined(self.uncured.stan_transformed(rows), loop)

    def stan_by_row(self, rows: StanRows) -> tuple[Fragment, str, str]:
        (prepared, log_pdf, log_sf), logit = self.uncured.stan_by_row(rows), _stan_logit(rows)
        return prepared, f"with_cure(0, {log_pdf}, {logit})", f"with_cure(1, {log_sf}, {logit})"


def _stan_logit(rows: StanRows) -> str:
    return f"sum(logit_cure[{rows.name}[n]:{rows.name}[n]])" if "cure" in rows.vectors else "logit(cure)"
