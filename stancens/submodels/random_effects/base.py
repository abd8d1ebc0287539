"""What every kind of effect provides. The defaults are for a matrix of columns with one shared sd."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ...arrays import Floats
from ...codegen.program import Fragment, fast_vector, library
from ...engine.posterior import Draws
from ...errors import ModelError
from ...formulas import Design
from ...priors import Flat, Prior, stan_rows
from ..component import RowValues


@dataclass(frozen=True, eq=False)
class Setting:
    """Where an effect finds itself in a model.

    Attributes:
        key: The name of its vector of coefficients in Stan.
        prefix: Goes before its parameters' names, such as `log_sigma:`.
        spread: The scale of the linear predictor, which default priors follow.
        weights: The rows' weights; 0 for a row that tells nothing.
        effective_rows: Their sum, or less if nearly all rows are censored.
        given: The user's priors.
    """

    key: str = ""
    prefix: str = ""
    spread: float = 1.0
    weights: Floats = field(default_factory=lambda: np.ones(0))
    effective_rows: float = 1.0
    given: Mapping[str, Prior] = field(default_factory=dict)

    @property
    def positive_weights(self) -> Floats:
        """Weights under which a column that varies only in rows that tell nothing still has a spread."""
        return self.weights + 1e-9

    def moments(self, columns: Floats) -> tuple[Floats, Floats]:
        """The weighted means and sds of columns of the fitted rows."""
        means = np.average(columns, axis=0, weights=self.positive_weights)
        return means, np.sqrt(np.average((columns - means) ** 2, axis=0, weights=self.positive_weights))


@dataclass(frozen=True, eq=False)
class RandomEffect(ABC):
    """`width` coefficients for each of `units` units, independent between units.

    Coefficients lie in one vector: every unit's first, then every unit's second, and so on.
    *Scales* are the parameters of their prior, and `covariance` has shape (unit, width, width).
    """

    stan_label: ClassVar[str]

    design: Design
    setting: Setting = field(default=Setting(), kw_only=True)

    @classmethod
    @abstractmethod
    def fixed_part(cls, term: str) -> str | None:
        """None unless the term is of this kind; otherwise any terms that it adds to the formula's own."""

    @classmethod
    @abstractmethod
    def build(
        cls, term: str, frame: pd.DataFrame, fixed: Design, scope: Mapping[str, Any] | None
    ) -> list[Self]:
        """The effects that a term of this kind stands for."""

    @abstractmethod
    def matrix(self, frame: pd.DataFrame | None) -> Floats:
        """The columns that the coefficients multiply, for new rows or the fitted ones."""

    @abstractmethod
    def default_priors(self) -> dict[str, Prior]:
        """By the full name of each scale."""

    @property
    def units(self) -> int:
        return self._fitted.shape[1]

    @property
    def width(self) -> int:
        return 1

    @property
    def size(self) -> int:
        return self.units * self.width

    @property
    def columns(self) -> tuple[str, ...]:
        return self.design.columns

    @property
    def scale_names(self) -> tuple[str, ...]:
        return tuple(self.priors)

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        """Empty if the coefficients mean nothing to users, and are kept in `Draws.auxiliary`."""
        return ()

    @cached_property
    def priors(self) -> dict[str, Prior]:
        return {name: self.setting.given.get(name, prior) for name, prior in self.default_priors().items()}

    def check_priors(self) -> None:
        for name, prior in self.priors.items():
            if isinstance(prior, Flat):
                raise ModelError(f"With a flat prior on {name!r} there is no posterior. Give a proper one.")

    @property
    def sd_priors(self) -> list[Prior]:
        return list(self.priors.values())[: self.width]

    @cached_property
    def _fitted(self) -> Floats:
        return self.matrix(None)

    def sparse_matrix(self) -> sparse.csr_array:
        """Fitted rows by coefficients."""
        return sparse.csr_array(self._fitted)

    def row_values(self, draws: Draws, frame: pd.DataFrame | None, groups: str) -> RowValues:
        """What the effect adds to the linear predictor, by (sample, row)."""
        coefficients, matrix = self.coefficients(draws), self.matrix(frame)
        return lambda rows: coefficients @ matrix[rows].T

    def coefficients(self, draws: Draws) -> Floats:
        """By (sample, coefficient)."""
        names = self.coefficient_names
        return draws.samples(names) if names else draws.auxiliary_samples(self.setting.key)

    def draw_scales(self, rng: np.random.Generator, count: int) -> Floats:
        """From the prior, by (sample, scale)."""
        return np.stack([prior.quantile(rng.random(count), True) for prior in self.sd_priors], axis=1)

    def draw_coefficients(self, rng: np.random.Generator, scales: Floats) -> Floats:
        """From their prior given the scales, by (sample, coefficient)."""
        return scales * rng.standard_normal((len(scales), self.size))

    def starting_covariance(self) -> Floats:
        """Where the pilot fit begins."""
        sds = [prior.quantile(0.2, True) for prior in self.sd_priors]
        return np.tile(np.diag(np.square(sds)), (self.units, 1, 1))

    def pilot_covariance(self, second_moments: Floats) -> Floats:
        """The covariance that best explains each unit's posterior mean of `u u'`, within the priors."""
        # Dividing by one unit fewer finds the mode of log sd, which unlike that of sd is never at zero.
        pooled = second_moments.sum(axis=0) / max(self.units - self.width, self.units / 2)
        sds = np.sqrt(np.diag(pooled))
        low, high = np.transpose([prior.quantile(np.array([1e-4, 0.99]), True) for prior in self.sd_priors])
        factor = np.clip(sds, low, high) / sds
        return np.broadcast_to(pooled * factor * factor[:, None], second_moments.shape)

    def scale_fragment(self) -> Fragment:
        """The scales in Stan, and the effect's own data."""
        k = self.setting.key
        return Fragment(
            data=f"int<lower=1> {k}_J;\n{self._stan_columns()}\narray[{self.width}] row_vector[4] {k}_prior;",
            parameters=f"vector<lower=0>[1] {k}_sd;",
            model=f"target += log_priors({k}_sd, {k}_prior);",
        )

    def fragments(self, h: str) -> list[Fragment]:
        """Everything in Stan, given the expression of the pilot's linear term."""
        k = self.setting.key
        whitened = Fragment(
            data=f"vector[{k}_J] {k}_H;  // from the pilot fit",
            parameters=f"vector[{k}_J] {k}_z;",
            transformed_parameters=f"""
                vector[{k}_J] {k} = independent_effects_jacobian(
                  {k}_z, {self._stan_precision()}, {k}_H,
                  {h}
                );""",
            model=f"{k} ~ normal(0, {self._stan_sd()});",
        )
        return [library("random_effects"), self.scale_fragment(), whitened]

    def stan_priors(self) -> list[str]:
        return [f"{self.setting.key}_sd[{c}] ~ {prior!r}" for c, prior in enumerate(self.sd_priors, 1)]

    def stan_statement(self, linear: str) -> str:
        """Adds the effect to the vector named `linear`."""
        k = self.setting.key
        return f"{fast_vector(f'{k}_w', f'rows({k})', k)}\n{self._stan_product(linear)}"

    def stan_data(self, precision: Floats) -> dict[str, Any]:
        """By the suffix of each name, given the pilot's `H` as a covariance is shaped."""
        prior = stan_rows(self.sd_priors, positive=True)
        return {"J": self.units, "prior": prior, "H": precision[:, 0, 0], **self._stan_column_values()}

    def stan_scales(self, covariance: Floats) -> dict[str, Floats]:
        """Values of the scales' Stan parameters, by suffix and in order, that give this prior covariance."""
        return {"sd": np.sqrt(np.diag(covariance[0]))}

    def scale_variances(self, log_sds: Floats) -> list[Floats]:
        """Rough posterior variances of those parameters when unconstrained, given those of the log sds."""
        return [log_sds]

    def scales_from_stan(self, variables: Mapping[str, Floats]) -> Floats:
        return variables[f"{self.setting.key}_sd"]

    def _stan_product(self, linear: str) -> str:
        return f"{linear} += {self.setting.key}_Z * {self.setting.key}_w;"

    def _stan_columns(self) -> str:
        return f"matrix[N, {self.setting.key}_J] {self.setting.key}_Z;"

    def _stan_column_values(self) -> dict[str, Any]:
        return {"Z": self._fitted}

    def _stan_sd(self) -> str:
        return f"{self.setting.key}_sd[1]"

    def _stan_precision(self) -> str:
        return f"rep_vector(inv_square({self.setting.key}_sd[1]), {self.setting.key}_J)"
