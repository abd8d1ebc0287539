"""A family parameter that is the same on every row: a constant sigma, a shape or a cure fraction."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Rows
from ..codegen.program import Fragment
from ..engine.differences import row_derivatives
from ..engine.posterior import Draws
from ..families.parameters import LOGIT, Parameter
from ..priors import FLAT_ON_LOGIT, Flat, Prior, stan_rows
from ..results.model import RowParameters
from .component import Component


@dataclass(frozen=True, eq=False)
class Scalar(Component):
    """Its one coordinate is its value through the link."""

    parameter: Parameter
    prior: Prior

    @property
    def names(self) -> tuple[str, ...]:
        return (self.parameter.name,)

    @property
    def priors(self) -> dict[str, Prior]:
        return {self.parameter.name: self.prior}

    @property
    def prior_names(self) -> dict[str, bool]:
        return {self.parameter.name: self.parameter.positive}

    def with_priors(self, given: Mapping[str, Prior]) -> "Scalar":
        return replace(self, prior=given.get(self.parameter.name, self.prior))

    def designs(self, rows: Rows) -> list[tuple[Floats, Floats]]:
        return [(np.ones((1, 1)), np.zeros(1))]

    def start(self, residual_sd: float) -> Floats:
        return self.from_user(np.array([self.parameter.starting_value(residual_sd)]))

    def to_user(self, coordinates: Floats) -> Floats:
        return self.parameter.link.inverse(coordinates)

    def from_user(self, values: Floats) -> Floats:
        return self.parameter.link.forward(values)

    def log_prior(self, coordinates: Floats, jacobian: bool) -> Floats:
        x = coordinates[..., 0]
        if isinstance(self.prior, Flat):
            return np.zeros_like(x)
        return self.prior.log_density(
            self.to_user(x), self.parameter.positive
        ) + jacobian * self.parameter.link.log_jacobian(x)

    def prior_derivatives(self, coordinates: Floats, jacobian: bool) -> tuple[Floats, Floats]:
        _, gradient, hessian = row_derivatives(
            lambda x: self.log_prior(x[..., None], jacobian), [coordinates], [0.1]
        )
        return gradient[0], hessian[0]

    def prior_quantile(self, p: Floats) -> Floats:
        return self.from_user(self.prior.quantile(p, self.parameter.positive))

    def row_parameters(self, draws: Draws, frame: pd.DataFrame | None, groups: str) -> RowParameters:
        samples = draws.samples(self.names)
        return lambda rows: {self.parameter.name: samples}

    def fragment(self) -> Fragment:
        name = self.parameter.name
        return Fragment(
            data=f"row_vector[4] {name}_prior;",
            parameters=f"real{self.parameter.link.bounds} {name};",
            model=f"target += log_prior({name}, {name}_prior);",
        )

    def stan_data(self) -> dict[str, Any]:
        flat_logit = self.parameter.link == LOGIT and isinstance(self.prior, Flat)
        row = FLAT_ON_LOGIT if flat_logit else stan_rows([self.prior], self.parameter.positive)[0]
        return {f"{self.parameter.name}_prior": row}

    def to_stan(self, coordinates: Floats) -> dict[str, Floats]:
        return {self.parameter.name: self.to_user(coordinates)[..., 0]}

    def from_stan(self, variables: Mapping[str, Floats]) -> Floats:
        return self.from_user(variables[self.parameter.name][..., None])
