"""A transformation model: an increasing function z of the outcome has a standard error distribution.

A family of this kind gives that function, its inverse and its slope. Every kind of censoring follows.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Floats
from ..censoring import EXACT
from ..codegen.program import Fragment
from ..codegen.rows import KINDS, StanRows, call, joined
from .base import Family
from .elementwise import filled, open_ended, patch, quiet
from .error import ErrorDistribution
from .stan_sums import error_functions


@dataclass(frozen=True, repr=False)
class Transformation(Family):
    """`values` are those of the declared parameters. If the `error` has a shape, it is the last of them."""

    error: ErrorDistribution

    @abstractmethod
    def _z(self, y: Any, *values: Floats) -> Floats:
        """The transformation."""

    @abstractmethod
    def _y(self, z: Floats, *values: Floats) -> Floats:
        """Its inverse."""

    @abstractmethod
    def _log_slope(self, y: Floats, *values: Floats) -> Floats:
        """The logarithm of its derivative in y."""

    @abstractmethod
    def _mass_and_mean(self, lower: Floats, upper: Floats, *values: Floats) -> tuple[Floats, Floats]:
        """The log mass of (lower, upper], and the mean of Y within it."""

    @abstractmethod
    def _stan_z(self, y: str, *values: str) -> str:
        """`_z` in Stan, for numbers and vectors alike."""

    @abstractmethod
    def _stan_log_slope(self, y: str, *values: str) -> str:
        """`_log_slope` likewise."""

    @quiet
    def log_lik(
        self, lower: Any, upper: Any, truncation: tuple[Any, Any] | None = None, **params: Any
    ) -> Floats:
        values = self._values(params)
        lower, upper = open_ended(lower, upper)
        start, end = open_ended(*(truncation or (None, None)))
        cut_lower, cut_upper = np.maximum(lower, start), np.minimum(upper, end)
        exact = (lower == upper) & (cut_lower == cut_upper)
        result = filled(-np.inf, cut_lower, cut_upper, *values)
        result = patch(result, exact, self._log_pdf, lower, *values)
        result = self._patch_log_mass(result, ~(cut_lower >= cut_upper), cut_lower, cut_upper, values)
        if np.isfinite(start).any() or np.isfinite(end).any():
            result -= self._patch_log_mass(filled(0.0, start, end, *values), True, start, end, values)
        return result[()]

    @quiet
    def log_pdf(self, y: Any, **params: Any) -> Floats:
        return self._log_pdf(np.asarray(y, float), *self._values(params))[()]

    @quiet
    def log_cdf(self, y: Any, **params: Any) -> Floats:
        values = self._values(params)
        return self.error.log_cdf(self._z(y, *values), *self._shape(values))[()]

    @quiet
    def log_sf(self, y: Any, **params: Any) -> Floats:
        values = self._values(params)
        return self.error.log_sf(self._z(y, *values), *self._shape(values))[()]

    @quiet
    def quantile(self, p: Any, **params: Any) -> Floats:
        values = self._values(params)
        return self._y(
            self.error.inverse_log_cdf(np.log(np.asarray(p, float)), *self._shape(values)), *values
        )

    @quiet
    def inverse_log_sf(self, log_p: Any, **params: Any) -> Floats:
        values = self._values(params)
        return self._y(self.error.inverse_log_sf(np.asarray(log_p, float), *self._shape(values)), *values)

    @quiet
    def mean_between(self, lower: Any, upper: Any, **params: Any) -> Floats:
        return self._mass_and_mean(*open_ended(lower, upper), *self._values(params))[1][()]

    @quiet
    def clipped_mean(self, left: Any, right: Any, **params: Any) -> Floats:
        left, right = open_ended(left, right)
        log_mass, mean = self._mass_and_mean(left, right, *self._values(params))
        total = np.where(np.isinf(mean), mean, np.exp(log_mass) * mean)
        for limit, log_beyond in ((left, self.log_cdf), (right, self.log_sf)):
            if np.isfinite(limit).any():
                total += np.where(np.isinf(limit), 0, limit) * np.exp(log_beyond(limit, **params))
        return total[()]

    @quiet
    def sample(
        self, rng: np.random.Generator, lower: Any = -np.inf, upper: Any = np.inf, **params: Any
    ) -> Floats:
        values, (lower, upper) = self._values(params), open_ended(lower, upper)

        def bounded(lower: Floats, upper: Floats, *values: Floats) -> Floats:
            p = rng.uniform(2.0**-54, 1, filled(0.0, lower, upper, *values).shape)
            ends = self._z(lower, *values), self._z(upper, *values)
            z = self.error.quantile_between(p, *ends, *self._shape(values))
            return np.minimum(np.maximum(self._y(z, *values), np.nextafter(lower, np.inf)), upper)

        size = np.broadcast_shapes(*map(np.shape, (lower, upper, *values)))
        draws = self._y(self.error.sample(rng, size, *self._shape(values)), *values)
        if not (np.isfinite(lower).any() or np.isfinite(upper).any()):
            return draws
        # A free draw that lands inside its bounds already has the right distribution.
        return patch(draws, (draws <= lower) | (draws > upper), bounded, lower, upper, *values)[()]

    def _shape(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return values[-1:] if self.error.shape else ()

    def _log_pdf(self, y: Floats, *values: Floats) -> Floats:
        log_pdf = self.error.log_pdf(self._z(y, *values), *self._shape(values)) + self._log_slope(y, *values)
        return patch(log_pdf, np.isinf(y) | (self.positive & (y <= 0)), lambda: -np.inf)

    def _patch_log_mass(
        self, result: Floats, where: Any, lower: Floats, upper: Floats, values: tuple[Floats, ...]
    ) -> Floats:
        """Write log P(lower < Y <= upper) into `result`, splitting rows by kind before they meet draws."""

        def standardised(method: Any, count: int, *arguments: Floats) -> Floats:
            ends, values = arguments[:count], arguments[count:]
            return method(*(self._z(end, *values) for end in ends), *self._shape(values))

        no_lower, no_upper = np.isneginf(self.linear(lower)), np.isposinf(upper)
        for kind, method, ends in (
            (no_lower & ~no_upper, self.error.log_cdf, (upper,)),
            (~no_lower & no_upper, self.error.log_sf, (lower,)),
            (~no_lower & ~no_upper, self.error.log_interval, (lower, upper)),
        ):
            result = patch(result, where & kind, partial(standardised, method, len(ends)), *ends, *values)
        return patch(result, where & no_lower & no_upper, lambda: 0.0)

    @property
    def _stan_signature(self) -> tuple[str, str]:
        """The name of its Stan function, and that function's parameters."""
        return self.name, ", ".join(f"real {p.name}" for p in self.declared)

    def stan_functions(self) -> list[Fragment]:
        e, names, shape = self.error.name, [p.name for p in self.declared], self.stan_shape
        function, declared = self._stan_signature
        log_lik = f"""
            // One row's log-likelihood. y is the value, the limit, or the lower end of an interval.
            real {function}_log_lik(int code, data real y, data real y_upper, {declared}) {{
              real z = {self._stan_z("y", *names)};
              real result = 0;  // code 2: missing
              if (code == 0) {{  // exact
                result = {e}_log_pdf(z{shape}) + {self._stan_log_slope("y", *names)};
              }} else if (code == -1) {{  // left-censored
                result = {call(f"{e}_log_cdf", "z" + shape)};
              }} else if (code == 1) {{  // right-censored
                result = {e}_log_sf(z{shape});
              }} else if (code == 3) {{  // in (y, y_upper]
                result = {e}_log_interval(z, {self._stan_z("y_upper", *names)}{shape});
              }}
              return result;
            }}"""
        return [Fragment(log_lik.replace("+ -", "- ")), *error_functions(self.error)]

    def stan_log_lik(self, code: str, y: str, y_upper: str, values: Mapping[str, str]) -> str:
        return (
            f"{self.name}_log_lik({', '.join([code, y, y_upper, *(values[p.name] for p in self.declared)])})"
        )

    def stan_sum(self, rows: StanRows) -> Fragment:
        arguments = f"{', '.join(f'z{end}' for end in rows.ends)}, {rows.name}_weight{self.stan_shape}"
        total = rows.add(call(f"{self.error.name}_sum_log_{KINDS[rows.code][1]}", arguments))
        slopes = self._stan_slopes(rows) if rows.code == EXACT else Fragment()
        return joined(self.stan_transformed(rows), Fragment(model=total), slopes)

    def stan_by_row(self, rows: StanRows) -> tuple[Fragment, str, str]:
        prepared, slopes = self.stan_log_slopes(rows)
        vector = Fragment(model=f"vector[size({rows.name})] log_slope = {slopes};")
        log_pdf, log_sf = (f"{self.error.name}_log_{f}(sum(z[n:n]){self.stan_shape})" for f in ("pdf", "sf"))
        return (
            joined(self.stan_transformed(rows), prepared, vector),
            f"{log_pdf} + sum(log_slope[n:n])",
            log_sf,
        )

    def stan_log_slopes(self, rows: StanRows) -> tuple[Fragment, str]:
        """Statements to follow `stan_transformed`, and then the vector of these rows' log slopes."""
        return Fragment(), self._stan_log_slope(rows.ends[""], *self._stan_values(rows))

    @property
    def stan_shape(self) -> str:
        """The trailing argument of the error's functions, with its comma."""
        return "".join(f", {p.name}" for p in self._shape(self.declared))

    def stan_transformed(self, rows: StanRows) -> Fragment:
        """Declares the vector `z` of these rows, and for intervals `z_upper`."""
        values = self._stan_values(rows)
        lines = (
            f"vector[size({rows.name})] z{end} = {self._stan_z(y, *values)};" for end, y in rows.ends.items()
        )
        return Fragment(model="\n".join(lines))

    def _stan_slopes(self, rows: StanRows) -> Fragment:
        prepared, slopes = self.stan_log_slopes(rows)
        return joined(prepared, Fragment(model=rows.add(f"dot_product({rows.name}_weight, {slopes})")))

    def _stan_values(self, rows: StanRows) -> list[str]:
        return [
            f"{p.link.inverse_name}({rows.vectors[p.name]}[{rows.name}])"
            if p.name in rows.vectors
            else p.name
            for p in self.declared
        ]
