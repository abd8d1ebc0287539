"""A family parameter that a formula predicts: mu, log sigma or logit cure."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Rows
from ..codegen.program import Fragment, fast_vector
from ..engine.differences import row_derivatives
from ..engine.posterior import Draws
from ..families.parameters import Parameter
from ..priors import Normal, Prior, stan_rows
from ..results.model import RowParameters
from .basis import Basis
from .component import Component
from .random_effects import RandomEffect, Setting
from .scale import OutcomeScale
from .terms import Terms

# Default prior sds, in units of the outcome's spread.
_SLOPE_SD, _INTERCEPT_SD = 2.5, 5.0


@dataclass(frozen=True, eq=False)
class Predictor(Component):
    """Its coordinates are standardised coefficients."""

    parameter: Parameter
    terms: Terms
    basis: Basis
    scale: OutcomeScale
    intercept_prior: Prior | None = None  # in place of the usual default
    widening: Floats | float = 0.0  # for each default prior, a further sd that is added in squares
    given: Mapping[str, Prior] = field(default_factory=dict)
    on_ridge: bool = False  # whether Stan's parameter is the distance from a `Ridge`

    @property
    def stan_name(self) -> str:
        return self.parameter.linked_name

    @property
    def _prefix(self) -> str:
        return "" if self.parameter.role == "location" else f"{self.stan_name}:"

    @cached_property
    def effects(self) -> tuple[RandomEffect, ...]:
        keys = (f"{self.stan_name}_{effect.stan_label}{i}" for i, effect in enumerate(self.terms.effects, 1))
        shared = Setting("", self._prefix, self.basis.scale, self.scale.weights, self.scale.effective_rows)
        settings = (replace(shared, key=key, given=self.given) for key in keys)
        return tuple(replace(e, setting=s) for e, s in zip(self.terms.effects, settings, strict=True))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self._prefix + name for name in self.terms.fixed.names)

    @property
    def _centred_name(self) -> str:
        """The default prior is on the intercept at the predictors' means, so their zeros do not matter."""
        has_intercept = self.terms.fixed.names[0] == "Intercept"
        return self.names[0] + " (centred)" * (has_intercept and len(self.names) > 1)

    @property
    def prior_names(self) -> dict[str, bool]:
        return dict.fromkeys([*self.names, self._centred_name], False)

    @cached_property
    def priors(self) -> dict[str, Prior]:
        names = [self.names[0] if self.names[0] in self.given else self._centred_name, *self.names[1:]]
        sds = _SLOPE_SD * np.linalg.norm(self.basis.root, axis=1)
        if self.terms.fixed.names[0] == "Intercept":
            sds[0] *= _INTERCEPT_SD / _SLOPE_SD
        defaults = zip(names, self.basis.shift.tolist(), np.hypot(sds, self.widening).tolist(), strict=True)
        priors: dict[str, Prior] = {name: Normal(mean, sd) for name, mean, sd in defaults}
        if self.intercept_prior and self.terms.fixed.names[0] == "Intercept":
            priors[names[0]] = self.intercept_prior
        return {name: self.given.get(name, prior) for name, prior in priors.items()}

    def with_priors(self, given: Mapping[str, Prior]) -> "Predictor":
        return replace(self, given=given)

    def design(self, rows: Rows) -> tuple[Floats, Floats]:
        return self.basis.matrix[rows], self.basis.base[rows] + self.terms.fitted_offset[rows]

    def designs(self, rows: Rows) -> list[tuple[Floats, Floats]]:
        return [self.design(rows)]

    def start(self, residual_sd: float) -> Floats:
        value = self.parameter.starting_value(residual_sd)
        gap = self.parameter.link.forward(np.array(value)) - self.basis.base
        return gap @ self.basis.matrix / np.square(self.basis.matrix).sum(axis=0)

    def to_user(self, coordinates: Floats) -> Floats:
        return (self.basis.shift + coordinates @ self.basis.root.T) @ self.basis.uncentre.T

    def from_user(self, values: Floats) -> Floats:
        centred = values @ np.linalg.inv(self.basis.uncentre).T
        return (centred - self.basis.shift) @ np.linalg.inv(self.basis.root).T

    @cached_property
    def _to_prior(self) -> tuple[Floats, Floats]:
        """The matrix and shift that turn coordinates into the values that have priors."""
        move = self.basis.uncentre if self.names[0] in self.priors else np.eye(len(self.names))
        return move @ self.basis.root, move @ self.basis.shift

    def _prior_values(self, coordinates: Floats) -> Floats:
        matrix, shift = self._to_prior
        return shift + coordinates @ matrix.T

    def _log_densities(self, values: Floats) -> Floats:
        return np.stack(
            [prior.log_density(values[..., k]) for k, prior in enumerate(self.priors.values())], -1
        )

    def log_prior(self, coordinates: Floats, jacobian: bool) -> Floats:
        return self._log_densities(self._prior_values(coordinates)).sum(axis=-1)

    def prior_derivatives(self, coordinates: Floats, jacobian: bool) -> tuple[Floats, Floats]:
        widths = stan_rows(self.priors.values(), positive=False)[:, 2]
        values = [self._prior_values(coordinates)]
        _, gradient, hessian = row_derivatives(self._log_densities, values, [np.where(widths > 0, widths, 1)])
        matrix = self._to_prior[0]
        return gradient[0] @ matrix, (matrix.T * hessian[0, 0]) @ matrix

    def prior_quantile(self, p: Floats) -> Floats:
        matrix, shift = self._to_prior
        values = np.stack([prior.quantile(p[..., k]) for k, prior in enumerate(self.priors.values())], -1)
        return (values - shift) @ np.linalg.inv(matrix).T

    def row_parameters(self, draws: Draws, frame: pd.DataFrame | None, groups: str) -> RowParameters:
        coefficients = draws.samples(self.names)
        matrix, offset = self.terms.fixed.matrix(frame), self.terms.offset(frame)
        effects = [effect.row_values(draws, frame, groups) for effect in self.effects]

        def values(rows: Rows) -> dict[str, Floats]:
            linear = coefficients @ matrix[rows].T
            linear += offset[rows]
            for effect in effects:
                linear += effect(rows)
            return {self.parameter.name: self.parameter.link.inverse(linear)}

        return values

    def fragment(self) -> Fragment:
        p = self.stan_name
        return Fragment(
            data=f"""
                // The predictors of {p}, made orthogonal, so that the coefficients {p}_b are easy to sample.
                int<lower=1> {p}_K;
                matrix[N, {p}_K] {p}_X;
                vector[N] {p}_offset;
                // These turn {p}_b into the formula's coefficients, and into the values that have priors.
                vector[{p}_K] {p}_shift, {p}_prior_shift;
                matrix[{p}_K, {p}_K] {p}_map, {p}_prior_map;
                array[{p}_K] row_vector[4] {p}_prior;""",
            parameters="" if self.effects or self.on_ridge else f"vector[{p}_K] {p}_b;",
            model=f"target += log_priors({p}_prior_shift + {p}_prior_map * {p}_b, {p}_prior);",
            generated_quantities=f"""
                vector[with_outputs * {p}_K] {p}_coefficients;  // in the data's units
                if (with_outputs) {p}_coefficients = {p}_shift + {p}_map * {p}_b;""",
        )

    def stan_priors(self) -> list[str]:
        names = [f"{self.stan_name}_coefficients[{k}]" for k in range(1, len(self.names) + 1)]
        names[0] += " at the predictors' means" * (self.names[0] not in self.priors)
        return [f"{name} ~ {prior!r}" for name, prior in zip(names, self.priors.values(), strict=True)]

    def stan_vector(self, for_gradients: bool = True) -> str:
        """The statements that declare the linear predictor of every row."""
        p = self.stan_name
        if not self.effects and not for_gradients:
            return f"vector[N] {p} = {p}_offset + {p}_X * {p}_b;"
        fixed = f"{fast_vector(f'{p}_w', f'{p}_K', f'{p}_b')}\nvector[N] {p} = {p}_offset + {p}_X * {p}_w;"
        return "\n".join([fixed, *(effect.stan_statement(p) for effect in self.effects)])

    def stan_data(self) -> dict[str, Any]:
        basis = self.basis
        matrix, base = self.design(slice(None))
        values = {
            "K": len(self.names),
            "X": matrix,
            "offset": base,
            "shift": basis.uncentre @ basis.shift,
            "map": basis.uncentre @ basis.root,
            "prior_shift": self._to_prior[1],
            "prior_map": self._to_prior[0],
            "prior": stan_rows(self.priors.values(), positive=False),
        }
        return {f"{self.stan_name}_{key}": value for key, value in values.items()}

    def to_stan(self, coordinates: Floats) -> dict[str, Floats]:
        return {f"{self.stan_name}_{'raw' if self.on_ridge else 'b'}": coordinates}

    def from_stan(self, variables: Mapping[str, Floats]) -> Floats:
        return variables[f"{self.stan_name}_b"]
