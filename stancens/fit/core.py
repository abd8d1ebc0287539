"""What every fit holds, its tables of parameters, its display and its saving."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Self

import pandas as pd

from ..engine.options import FitOptions
from ..engine.posterior import Posterior
from ..errors import ConvergenceWarning, warn
from ..results.display import as_html, as_text
from ..results.model import Model, own_seed
from ..results.summary import draws_table, summarise


class FitCore:
    """A model with draws of its parameters.

    Attributes:
        model: The model that was fitted.
        diagnostics: Whether the draws can be trusted, and how they were made.
        options: The options that it was fitted with, the seed among them.
    """

    def __init__(self, model: Model, posterior: Posterior, options: FitOptions) -> None:
        self.model = model
        self.diagnostics = posterior.diagnostics
        self.options = options
        self._draws = posterior.draws

    @classmethod
    def run(cls, model: Model, options: FitOptions) -> Self:
        """Fit a model, and warn if a diagnostic fails. Models' `fit` methods call this."""
        for response in model.responses:
            response.observed.require_rows()
        fit = cls(model, model.infer(replace(options, seed=own_seed(model, options.seed))), options)
        if not fit.diagnostics.ok:
            warn(" ".join(fit.diagnostics.problems), ConvergenceWarning)
        return fit

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Each parameter's mean, sd, central interval, effective sample sizes and R-hat.

        For `method="map"`, the estimate, its standard error and a Wald interval.
        """
        return summarise(self._draws, self.diagnostics, prob)

    def draws(self) -> pd.DataFrame:
        """A row for each draw: `chain`, `draw`, and a column for each parameter."""
        return draws_table(self._draws)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, which `stancens.load` and ArviZ can read.

        It holds the columns that the model uses. An old file is replaced only by a complete one.

        Raises:
            ModelError: If the formula uses your own functions or variables, which cannot be stored.
        """
        from ..results.saving.contents import save

        save(Path(path).expanduser(), self.model, self._posterior, self.options)

    def __repr__(self) -> str:
        return as_text(self.model, self._draws, self.diagnostics)

    def _repr_html_(self) -> str:
        return as_html(self.model, self._draws, self.diagnostics)

    @property
    def _posterior(self) -> Posterior:
        return Posterior(self._draws, self.diagnostics)
