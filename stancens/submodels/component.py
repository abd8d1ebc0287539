"""What a regression needs of whatever supplies one of its family's parameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from ..arrays import Floats, Rows
from ..codegen.program import Fragment
from ..engine.posterior import Draws
from ..families.parameters import Parameter
from ..priors import Prior
from ..results.model import RowParameters

RowValues = Callable[[Rows], Floats]


class Component(ABC):
    """A `Predictor`, a `Scalar` or a `Baseline`, in NumPy and in Stan.

    Its *coordinates* are Stan's unconstrained parameters, on the last axis of an array.
    """

    parameter: Parameter

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """Those that it supplies. Each has a linear predictor, and its own run of the coordinates."""
        return (self.parameter,)

    @property
    def smoothing_names(self) -> tuple[str, ...]:
        """Those of `prior_names` that are part of the model, and so are kept under `priors="flat"`."""
        return ()

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """The parameters that users see, one for each coordinate."""

    @property
    @abstractmethod
    def priors(self) -> dict[str, Prior]:
        """The priors in force."""

    @property
    @abstractmethod
    def prior_names(self) -> dict[str, bool]:
        """The names that can be given a prior, and whether each is positive."""

    @abstractmethod
    def with_priors(self, given: Mapping[str, Prior]) -> "Component":
        """A copy that uses those of the given priors that are its own."""

    @abstractmethod
    def designs(self, rows: Rows) -> list[tuple[Floats, Floats]]:
        """`(matrix, base)` of each linear predictor, `base + matrix @ coordinates`. One row may serve all."""

    @abstractmethod
    def start(self, residual_sd: float) -> Floats:
        """Coordinates at which each parameter is near its starting value on every row."""

    @abstractmethod
    def to_user(self, coordinates: Floats) -> Floats: ...

    @abstractmethod
    def from_user(self, values: Floats) -> Floats: ...

    @abstractmethod
    def log_prior(self, coordinates: Floats, jacobian: bool) -> Floats:
        """With `jacobian`, the density of the coordinates; without, of the user's parameters."""

    @abstractmethod
    def prior_derivatives(self, coordinates: Floats, jacobian: bool) -> tuple[Floats, Floats]:
        """The gradient and Hessian of `log_prior` at one point."""

    @abstractmethod
    def prior_quantile(self, p: Floats) -> Floats:
        """Coordinates at which each prior is at its quantile `p`."""

    @abstractmethod
    def row_parameters(self, draws: Draws, frame: pd.DataFrame | None, groups: str) -> RowParameters:
        """Its parameters, by (sample, row), for new rows or the fitted ones."""

    @abstractmethod
    def fragment(self) -> Fragment:
        """Its data, parameters and priors in Stan."""

    def stan_priors(self) -> list[str]:
        return [f"{name} ~ {prior!r}" for name, prior in self.priors.items()]

    @abstractmethod
    def stan_data(self) -> dict[str, Any]: ...

    @abstractmethod
    def to_stan(self, coordinates: Floats) -> dict[str, Floats]: ...

    @abstractmethod
    def from_stan(self, variables: Mapping[str, Floats]) -> Floats: ...
