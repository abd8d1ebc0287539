"""What the hazard families share: z is mu plus a baseline curve in time, which is built on a `Basis`."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ...arrays import Floats
from ...censoring import EXACT, RIGHT
from ...codegen.program import Fragment, fast_vector, library
from ...codegen.rows import StanRows, joined
from ...errors import ModelError
from ..base import EffectMeasure, Values
from ..elementwise import quiet
from ..integration import Curve, mean_between
from ..parameters import IDENTITY, MU, Link, Parameter
from ..transformation import Transformation
from .basis import Basis
from .knots import Events


class BaselineParameter(Parameter):
    """A coefficient of the baseline curve. It differs between strata."""

    role = "baseline"


class TimeEffect(Parameter):
    """A coefficient of the curve that `tve()` adds. It is proportional to the predictor."""

    role = "tve"


@dataclass(frozen=True, repr=False)
class HazardFamily(Transformation):
    """Its parameters are mu, the baseline's coefficients and any `TimeEffect`s. `bound` makes the last two.

    Their *weights* are what multiplies each function of the basis.

    Attributes:
        knots: The baseline's, as times.
        reference: The median event time.
        tve_knots: Those of each curve that `tve()` terms add.
        df: The number of coefficients that was asked for.
    """

    link: ClassVar[Link] = IDENTITY
    smoothed: ClassVar[bool] = False  # whether the baseline's coefficients share a smoothing prior
    stan_name: ClassVar[str]
    # Stan, in terms of the basis's weighted sum, its derivative and the time.
    stan_curve: ClassVar[str]
    stan_log_slope: ClassVar[str]
    stan_argument: ClassVar[str] = "{y}"
    stan_weights: ClassVar[str] = "{}"
    # For proportional hazards, a form with no logarithm to undo: the cumulative and the log hazard.
    stan_hazards: ClassVar[tuple[str, str] | None] = None

    positive: bool = field(default=True, kw_only=True)
    direction: int = field(default=-1, kw_only=True)
    knots: tuple[float, ...] = ()
    reference: float | None = None
    tve_knots: tuple[tuple[float, ...], ...] = ()
    df: int | None = None

    @cached_property
    @abstractmethod
    def basis(self) -> Basis:
        """With a function for each weight."""

    @property
    @abstractmethod
    def default_tve_df(self) -> int: ...

    @abstractmethod
    def _chosen_knots(self, events: Events) -> tuple[float, ...]:
        """The user's, once checked, or the default."""

    @abstractmethod
    def _baseline_parameters(self, events: Events) -> list[BaselineParameter]:
        """With their default priors and starting values."""

    @abstractmethod
    def _curve(self, y: Floats, weights: Floats) -> Floats:
        """z less mu, at finite times above 0."""

    @abstractmethod
    def _time_at(self, curve: Floats, weights: Floats) -> Floats:
        """Its inverse."""

    def bound(self, events: Events, tve_dfs: Sequence[int]) -> Self:
        """With knots and parameters for these events. One that was saved keeps the knots that it had."""
        placed = self
        if self.reference is None:
            placed = replace(self, knots=self._chosen_knots(events), reference=float(events.quantile(0.5)))
        if [len(knots) - 1 for knots in placed.tve_knots] != list(tve_dfs):
            placed = replace(placed, tve_knots=tuple(placed._tve_knots(events, df) for df in tve_dfs))
        effects = (TimeEffect(f"tve_{j + 1}") for j in range(sum(tve_dfs)))
        return replace(placed, declared=(MU, *placed._baseline_parameters(events), *effects))

    def _tve_knots(self, events: Events, df: int) -> tuple[float, ...]:
        return events.knots(df, f"tve(df={df})")

    def tve_scales(self, events: Events) -> tuple[float, Floats]:
        """The spread of time as `tve()` measures it, and each of its curves at the reference time."""
        return events.log_spread, np.zeros(sum(len(knots) - 1 for knots in self.tve_knots))

    def intercept_spread(self, events: Events) -> float:
        """How far the baseline's prior can move the intercept from its value at the reference time."""
        return 0.0

    def slopes_to_keep_positive(self) -> tuple[Floats, Floats] | None:
        """If a hazard could be negative: times, and for each the map from parameters to the curve's slope."""
        return None

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "error": self.error.name,
            **{key: getattr(self, key) for key in ("knots", "reference", "tve_knots", "df")},
        }

    @property
    def breaks(self) -> tuple[float, ...]:
        return self.knots[-1:]

    @property
    def coefficient_scale(self) -> str:
        return "log hazard ratio"

    @property
    def effect_measures(self) -> dict[str, EffectMeasure]:
        return {"hazard_ratio": EffectMeasure(lambda _, p: p["mu"], lambda moved: moved <= {"mu", "cure"})}

    @quiet
    def survival_curve(self, **params: Any) -> Curve:
        mu, *others = self._values(params)
        curve = self._curve_of(self._weights(others))
        return lambda t: self.error.log_sf(mu + _at_all_times(curve, t))

    def _values(self, params: Values) -> tuple[Floats, ...]:
        if len(self.declared) == 1:
            raise ModelError(f"The {self.name} family takes its knots from data. Use a model's `family`.")
        return super()._values(params)

    def _weights(self, values: Sequence[Floats]) -> Floats:
        return np.stack(np.broadcast_arrays(*values))

    def _curve_of(self, weights: Floats) -> Callable[[Floats], Floats]:
        return lambda y: self._curve(y, weights)

    def _has_no_mean(self, weights: Floats) -> Any:
        return False

    def _z(self, y: Any, *values: Floats) -> Floats:
        return values[0] + _at_all_times(self._curve_of(self._weights(values[1:])), y)

    def _y(self, z: Floats, *values: Floats) -> Floats:
        return self._time_at(z - values[0], self._weights(values[1:]))

    def _mass_and_mean(self, lower: Floats, upper: Floats, *values: Floats) -> tuple[Floats, Floats]:
        log_sf = self.survival_curve(**dict(zip(self.parameters, values, strict=True)))
        mean = mean_between(log_sf, lower, upper, self.breaks, self._has_no_mean(self._weights(values[1:])))
        return self.error.log_mass(self._z(lower, *values), self._z(upper, *values)), mean

    def stan_declarations(self) -> str:
        return f"""
            // The baseline is a weighted sum of curve_K piecewise polynomials in {self._argument("y")}.
            int<lower=1> curve_K, curve_M, curve_powers;
            vector[curve_M] knots;
            array[curve_M + 1] matrix[curve_powers, curve_K] pieces;"""

    def stan_data(self) -> dict[str, Any]:
        sizes = {"K": self.basis.size, "M": len(self.basis.knots), "powers": self.basis.pieces.shape[1]}
        return {"knots": self.basis.knots, "pieces": self.basis.pieces} | {
            f"curve_{key}": size for key, size in sizes.items()
        }

    def stan_mixed(self, parameters: str, by_row: bool) -> str:
        """The linear part of `_weights`, of a vector or of a matrix's rows. `stan_weights` is the rest."""
        return parameters

    @property
    def stan_linear_form(self) -> str:
        return f"""// With A = [X, offset], mu is A * w.
            {fast_vector("w", "mu_K + 1", "append_row(mu_b, 1)")}"""

    @property
    def _stan_signature(self) -> tuple[str, str]:
        return self.stan_name, "real mu, vector curve, data vector knots, data array[] matrix pieces"

    def stan_functions(self) -> list[Fragment]:
        return [*super().stan_functions(), library("basis")]

    def stan_log_lik(self, code: str, y: str, y_upper: str, values: Mapping[str, str]) -> str:
        arguments = [code, y, y_upper, values["mu"], values["curve"], "knots, pieces"]
        return f"{self._stan_signature[0]}_log_lik({', '.join(arguments)})"

    def stan_transformed(self, rows: StanRows) -> Fragment:
        parts = [self._stan_mu(rows)]
        for end in rows.ends:
            sums, curve = self._stan_sums(rows, end, self.stan_curve)
            parts += [sums, Fragment(model=f"vector[size({rows.name})] z{end} = eta + {curve};")]
        return joined(*parts)

    def stan_sum(self, rows: StanRows) -> Fragment:
        if self.stan_hazards is None or rows.code not in (EXACT, RIGHT):
            return super().stan_sum(rows)
        sums, cumulative = self._stan_sums(rows, "", self.stan_hazards[0])
        total = f"-dot_product({rows.name}_weight .* exp(eta), {cumulative})"
        parts = [self._stan_mu(rows), sums, Fragment(model=rows.add(total).replace("--", ""))]
        if rows.code == EXACT:
            sums, log_hazard = self._stan_sums(rows, "", self.stan_hazards[1], self.stan_hazards[0])
            total = f"dot_product(exact_weight, eta) + dot_product(exact_weight, {log_hazard})"
            parts += [sums, Fragment(model=rows.add(total))]
        return joined(*parts)

    def stan_log_slopes(self, rows: StanRows) -> tuple[Fragment, str]:
        return self._stan_sums(rows, "", self.stan_log_slope, self.stan_curve)

    def _stan_z(self, y: str, *values: str) -> str:
        return f"mu + {self._stan_for_one(self.stan_curve, y)}"

    def _stan_log_slope(self, y: str, *values: str) -> str:
        return self._stan_for_one(self.stan_log_slope, y)

    def _argument(self, y: str) -> str:
        return self.stan_argument.format(y=y)

    def _stan_for_one(self, template: str, y: str) -> str:
        sums = {key: f"(basis({self._argument(y)}, {d}, knots, pieces) * curve)" for key, d in _SUMS.items()}
        return template.format(y=y, **sums)

    def _stan_mu(self, rows: StanRows) -> Fragment:
        name = rows.name
        if not rows.linear:
            return Fragment(model=f"vector[size({name})] eta = mu[{name}];")
        columns = f"append_col(mu_X[{name}], mu_offset[{name}])"
        return Fragment(
            transformed_data=f"matrix[size({name}), mu_K + 1] {name}_A = {columns};",
            model=f"vector[size({name})] eta = {name}_A * w;",
        )

    def _stan_sums(self, rows: StanRows, end: str, template: str, after: str = "") -> tuple[Fragment, str]:
        """Declares the weighted sums that `template` needs and the template `after` did not; and fills it."""
        name, y, data, model = rows.name, rows.ends[end], [], []
        for key in (key for key in _SUMS if f"{{{key}}}" in template and f"{{{key}}}" not in after):
            matrix = f"{name}_{key}{end}"
            values = f"bases({self._argument(y)}, {_SUMS[key]}, knots, pieces)"
            data.append(f"matrix[size({name}), curve_K] {matrix} = {values};")
            by_row = f"rows_dot_product({matrix}, curve[pattern[{name}]])"
            total = by_row if "curve" in rows.vectors else f"{matrix} * curve"
            model.append(f"vector[size({name})] {key}{end} = {total};")
        filled = template.format(y=y, **{key: key + end for key in _SUMS})
        return Fragment(transformed_data="\n".join(data), model="\n".join(model)), filled


# The weighted sums, and the derivative of the basis that each takes.
_SUMS = {"height": 0, "slope": 1}


def _at_all_times(curve: Callable[[Floats], Floats], y: Any) -> Floats:
    y = np.asarray(y, float)
    if (inside := (y > 0) & (y < np.inf)).all():
        return curve(y)
    ends = np.select([y <= 0, y > 0], [-np.inf, np.inf], np.nan)
    return np.where(inside, curve(np.where(inside, y, 1)), ends)
