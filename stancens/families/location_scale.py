"""Tobit and accelerated failure time families: y, or log y, is mu + sigma * e."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Floats
from ..codegen.program import Fragment, fast_vector
from ..codegen.rows import StanRows
from .base import EffectMeasure, Family, Total, Values
from .elementwise import patch
from .parameters import MU, SIGMA
from .transformation import Transformation

# With less log mass than this, a set's mean is its nearer end to 8 digits, and a ratio of masses is noise.
_LOG_MASS_AT_END = -1e8


class LocationScale(Transformation):
    """Its parameters are mu, then sigma unless that is 1, and then any shape."""

    @property
    def effect_measures(self) -> dict[str, EffectMeasure]:
        if not self.positive:
            return {}
        # When sigma changes too, the ratio of times differs from one quantile to the next.
        return {
            "time_ratio": EffectMeasure(lambda _, p: p["mu"], lambda moved: "sigma" not in moved),
            "median_ratio": EffectMeasure(
                lambda family, p: np.log(family.quantile(0.5, **p)), lambda moved: "sigma" in moved
            ),
        }

    @property
    def residual_family(self) -> Family | None:
        shapes = [replace(p, fixed=p.fixed or p.start) for p in self._shape(self.declared)]
        return LocationScale(self.name, (MU, SIGMA, *shapes), self.error) if self.has_sigma else None

    def linear_total(
        self, lower: Floats, upper: Floats, weights: Floats, matrix: Floats, base: Floats
    ) -> Total | None:
        """The standardised residuals are one matrix product, as in Stan."""
        exact, below, above = lower[0] == upper[0], lower[0] == -np.inf, upper[0] == np.inf
        y = self.linear(upper if below else lower)
        if not (exact or below or above) or not np.isfinite(y).all():
            return None
        function = self.error.log_pdf if exact else self.error.log_cdf if below else self.error.log_sf
        columns = np.vstack([-matrix.T, y - base])
        count, jacobian = exact * weights.sum(), exact * self.positive * (y @ weights)

        def total(coefficients: Floats, params: Values) -> Floats:
            _, sigma, *shape = self._values(params)
            z = (np.column_stack([coefficients, np.ones(len(coefficients))]) / sigma) @ columns
            return function(z, *shape) @ weights - count * np.log(sigma).ravel() - jacobian

        return total

    def _values(self, params: Values) -> tuple[Floats, ...]:
        mu, *others = super()._values(params)
        return (mu, *others) if self.has_sigma else (mu, np.ones(()), *others)

    def _z(self, y: Any, *values: Floats) -> Floats:
        return (self.linear(y) - values[0]) / values[1]

    def _y(self, z: Floats, *values: Floats) -> Floats:
        linear = values[0] + values[1] * z
        return np.exp(linear) if self.positive else linear

    def _log_slope(self, y: Floats, *values: Floats) -> Floats:
        return -np.log(values[1]) - self.linear(y) if self.positive else -np.log(values[1])

    def _mass_and_mean(self, lower: Floats, upper: Floats, *values: Floats) -> tuple[Floats, Floats]:
        mu, sigma, *shape = values
        # An end that is open on every row is kept as one number, so that no table is computed for it.
        z_lower = -np.inf if np.isneginf(self.linear(lower)).all() else self._z(lower, mu, sigma)
        z_upper = np.inf if np.isposinf(upper).all() else self._z(upper, mu, sigma)
        log_mass = self.error.log_mass(z_lower, z_upper, *shape)
        if self.positive:
            mean = np.exp(mu + self.error.log_tilted_mass(sigma, z_lower, z_upper, *shape) - log_mass)
        else:
            mean = mu + sigma * self.error.mean_between(z_lower, z_upper, *shape)
        mean = patch(mean, log_mass < _LOG_MASS_AT_END, partial(self._y, np.zeros(())), mu, sigma)
        return log_mass, np.asarray(np.clip(mean, lower, upper))

    @property
    def equation(self) -> str:
        error = self.error.title + f" with shape {self.error.shape}" * bool(self.error.shape)
        return f"{self._stan_linear('y')} = mu + {'sigma * ' * self.has_sigma}e, where e is {error}"

    @property
    def stan_linear_form(self) -> str | None:
        return f"""// With A = [X, {self._stan_linear("y")} - offset], the standardised residuals are A * w.
            {fast_vector("w", "mu_K + 1", "append_row(-mu_b, 1)" + " / sigma" * self.has_sigma)}"""

    def stan_transformed(self, rows: StanRows) -> Fragment:
        name, data, model = rows.name, [], []
        for end, y in rows.ends.items():
            y = self._stan_linear(y)
            if rows.linear:
                columns = f"append_col(mu_X[{name}], {y} - mu_offset[{name}])"
                data.append(f"matrix[size({name}), mu_K + 1] {name}_A{end} = {columns};")
                residual = f"{name}_A{end} * w"
            else:
                data.append(f"vector[size({name})] {name}_value{end} = {y};")
                residual = f"{name}_value{end} - mu[{name}]"
                if self.has_sigma:
                    by_row = "sigma" in rows.vectors
                    residual = f"({residual}) " + (
                        f".* exp(-log_sigma[{name}])" if by_row else "* inv(sigma)"
                    )
            model.append(f"vector[size({name})] z{end} = {residual};")
        return Fragment(transformed_data="\n".join(data), model="\n".join(model))

    def _stan_slopes(self, rows: StanRows) -> Fragment:
        if "sigma" in rows.vectors:
            return Fragment(model="target += -dot_product(exact_weight, log_sigma[exact]);")
        if not self.has_sigma:
            return Fragment()
        return Fragment(
            transformed_data="real exact_count = sum(exact_weight);",
            model="target += -exact_count * log(sigma);",
        )

    def _stan_linear(self, y: str) -> str:
        return f"log({y})" if self.positive else y

    def _stan_z(self, y: str, *values: str) -> str:
        residual = f"{self._stan_linear(y)} - {values[0]}"
        return f"({residual}) / {values[1]}" if self.has_sigma else residual

    def _stan_log_slope(self, y: str, *values: str) -> str:
        terms = [*values[1 : 1 + self.has_sigma], *[y] * self.positive]
        return "-" + " - ".join(f"log({term})" for term in terms)
