"""`mlp(x0, x1, hidden=(32, 32))`: small neural networks, trained to a mode and sampled around it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...arrays import Floats
from ...codegen.program import Fragment
from ...engine.posterior import Draws
from ...errors import DataError, ModelError
from ...formulas import Design, read_call
from ...priors import HalfStudentT, Prior
from ..component import RowValues
from ..network import stan_code
from ..network.ensemble import Ensemble
from ..network.tangent import Tangent
from .base import RandomEffect

_HIDDEN = (32, 32)
_DEEPEST, _WIDEST = 4, 256


@dataclass(frozen=True, eq=False)
class Mlp(RandomEffect):
    """What the networks add to a straight line: each input also has an ordinary coefficient.

    Until `estimators.networks.training` supplies `trained`, their weights are draws from the prior.
    """

    stan_label = "mlp"
    hidden: tuple[int, ...]
    trained: Tangent | None = None

    @classmethod
    def fixed_part(cls, term: str) -> str | None:
        call = read_call(term, "mlp", hidden=_HIDDEN)
        return " + ".join(call[0]) if call else None

    @classmethod
    def build(
        cls, term: str, frame: pd.DataFrame, fixed: Design, scope: Mapping[str, Any] | None
    ) -> list[Self]:
        arguments, options = read_call(term, "mlp", hidden=_HIDDEN) or ([], {})
        hidden = options["hidden"] if isinstance(options["hidden"], tuple | list) else [options["hidden"]]
        if not 0 < len(hidden) <= _DEEPEST or not all(type(n) is int and 0 < n <= _WIDEST for n in hidden):
            raise ModelError(
                f"In {term!r}, hidden= must give the widths of 1 to {_DEEPEST} layers, each from 1 to "
                f"{_WIDEST}, such as hidden={_HIDDEN}."
            )
        design = Design.build(" + ".join(["1", *arguments]), frame, scope)
        if design.names[0] != "Intercept" or len(design.names) == 1:
            raise ModelError(f"Cannot read {term!r}: list its inputs, as in mlp(age, dose, sex).")
        distinct = np.unique(design.fitted, axis=0)
        if len(distinct) <= len(design.names) and len(distinct) == np.linalg.matrix_rank(distinct):
            raise DataError(
                f"The inputs of {term} take only {len(distinct)} different values, which ordinary terms "
                f"already fit exactly. Write {' + '.join(arguments)} instead."
            )
        return [cls(design, tuple(hidden))]

    def default_priors(self) -> dict[str, Prior]:
        number = self.setting.key.rpartition(self.stan_label)[2]
        name = f"{self.setting.prefix}sd(mlp{number if number != '1' else ''})"
        return {name: HalfStudentT(3, self.setting.spread)}

    @cached_property
    def inputs(self) -> Floats:
        """Of the fitted rows."""
        return self._standardised(None)

    @cached_property
    def tangent(self) -> Tangent:
        prior = Ensemble.from_prior([self.inputs.shape[1], *self.hidden])
        return self.trained or self.linearised(prior, self.setting.positive_weights)

    def linearised(self, ensemble: Ensemble, precision: Floats, sd: float = 0.0) -> Tangent:
        """Other networks' columns for these rows, given how much each row tells of the predictor."""
        return Tangent.of(ensemble, self.inputs, self.setting.positive_weights, precision, sd)

    def restored(self, arrays: Mapping[str, ArrayLike]) -> Self:
        """With the networks whose `Tangent.arrays` these are."""
        return replace(self, trained=Tangent.from_arrays(arrays, len(self.hidden)))

    def matrix(self, frame: pd.DataFrame | None) -> Floats:
        return self.tangent.columns(self._standardised(frame), self.inputs)

    def carried(self, draws: Draws) -> dict[str, Floats]:
        """The networks, as entries of `Draws.auxiliary`. Every draw is a view of the one copy."""
        return {
            f"{self.setting.key}.{name}": np.broadcast_to(array, draws.shape + array.shape)
            for name, array in self.tangent.arrays().items()
        }

    def row_values(self, draws: Draws, frame: pd.DataFrame | None, groups: str) -> RowValues:
        """A refit's draws carry the networks that it trained, which then stand in for these."""
        own = f"{self.setting.key}."
        carried = {k.removeprefix(own): a[0, 0] for k, a in draws.auxiliary.items() if k.startswith(own)}
        return RandomEffect.row_values(self.restored(carried) if carried else self, draws, frame, groups)

    def scale_fragment(self) -> Fragment:
        columns = stan_code.tangent_columns(len(self.hidden), self.setting.key)
        return replace(super().scale_fragment(), transformed_data=columns)

    def _standardised(self, frame: pd.DataFrame | None) -> Floats:
        means, sds = self.setting.moments(self.design.fitted[:, 1:])
        return (self.design.matrix(frame)[:, 1:] - means) / sds

    def _stan_columns(self) -> str:
        return stan_code.tangent_data(len(self.hidden), self.setting.key)

    def _stan_column_values(self) -> dict[str, Any]:
        ensemble, landmarks = self.tangent.ensemble, self.tangent.landmarks
        own = {
            "X": self.inputs * ensemble.gain,
            "L": len(landmarks),
            "landmarks": landmarks + 1,
            "mixing": self.tangent.mixing,
        }
        return ensemble.stan_sizes() | ensemble.arrays() | own
