"""What every model that is a list of submodels offers."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..engine.options import FitOptions
from ..engine.posterior import Draws, Posterior
from ..engine.writing import write_program
from ..priors import Prior
from ..results.model import Response, RowParameters
from ..submodels.program import Program
from ..submodels.random_effects import GroupEffect
from ..submodels.simulation import prior_draws
from ..submodels.submodel import Submodel
from .fit import RegressionFit


class ProgramModel:
    """The base of `Regression` and `MultiState`."""

    fit_class = RegressionFit
    data: pd.DataFrame
    _program: Program

    @property
    def submodels(self) -> list[Submodel]:
        return list(self._program.submodels.values())

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The names by which parameters are reported and given priors."""
        pairs = self._program.submodels.items()
        return tuple(
            p + name for p, one in pairs for name in (*one.parameters.names, *one.parameters.pooled_names)
        )

    @property
    def population_names(self) -> tuple[str, ...]:
        """Those that do not belong to one group."""
        grouped = {
            prefix + name
            for prefix, submodel in self._program.submodels.items()
            for effect in submodel.parameters.effects
            if isinstance(effect, GroupEffect)
            for name in effect.coefficient_names
        }
        return tuple(name for name in self.parameter_names if name not in grouped)

    @property
    def priors(self) -> dict[str, Prior]:
        """Every prior in force, defaults too, in a form that `priors=` takes."""
        pairs = self._program.submodels.items()
        return {p + name: prior for p, one in pairs for name, prior in one.parameters.priors.items()}

    @property
    def stan_code(self) -> str:
        """The Stan program. It runs alone in CmdStan, with `stan_data`."""
        return self._program.code

    @property
    def stan_data(self) -> dict[str, Any]:
        """The program's data."""
        return self._program.stan_data()

    def write_stan(self, folder: str | os.PathLike[str]) -> Path:
        """Write `model.stan`, the functions that it includes, and `data.json`. Returns the program's path.

        The folder is made if need be, and files of those names are replaced. `data.json` holds your data.
        """
        program = self._program
        pairs = zip(program.stan_prefixes, self.submodels, strict=True)
        priors = [prefix + line for prefix, submodel in pairs for line in submodel.stan_priors()]
        return write_program(folder, program.header, program.fragments, self.stan_data, priors)

    def sample_prior(
        self, draws: int = 1000, *, chains: int = 4, seed: int | None = None, progress: bool = True
    ) -> RegressionFit:
        """Independent draws from the prior, for looking at what it predicts. Nothing is compiled."""
        options = FitOptions.read(draws=draws, chains=chains, seed=seed, progress=progress)
        rng, pairs = np.random.default_rng(options.seed), self._program.submodels.items()
        prior = Draws.joined({p: prior_draws(one.parameters, (chains, draws), rng) for p, one in pairs})
        return self.fit_class(self, Posterior.of_prior(prior), options)

    def _describe_priors(self) -> list[str]:
        width = max(map(len, self.priors))
        return ["  priors:", *(f"    {name:<{width}} ~ {prior!r}" for name, prior in self.priors.items())]

    # The rest is the Model protocol.

    @property
    def responses(self) -> tuple[Response, ...]:
        return self._program.responses

    @property
    def coefficient_scales(self) -> dict[str, str]:
        pairs = self._program.submodels.items()
        return {p + name: scale for p, one in pairs for name, scale in one.coefficient_scales.items()}

    def row_parameters(
        self, draws: Draws, data: pd.DataFrame | None = None, response: int = 0, groups: str = "known"
    ) -> RowParameters:
        return self._program.row_parameters(draws, data, response, groups)

    def stan_log_lik(self, draws: Draws) -> Floats:
        return self._program.stan_log_lik(draws)

    def infer(self, options: FitOptions, held_out: Floats | None = None) -> Posterior:
        return (self._program if held_out is None else self._program.without(held_out)).infer(options)

    def to_dict(self) -> Mapping[str, Any]:
        raise NotImplementedError
