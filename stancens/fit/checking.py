"""The methods of a fit that check it, score it and export it.

Each imports what it needs when it is called, so that fitting does not wait for ArviZ or matplotlib.
"""

from concurrent.futures import Executor
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..engine.posterior import Posterior
from ..errors import ModelError
from ..results.log_lik import likelihoods, log_lik_table, thin
from .core import FitCore

if TYPE_CHECKING:
    import xarray as xr

    from ..checks.held_out import Labels
    from ..checks.score import Score


class Checking(FitCore):
    def log_lik(self, source: str = "python", *, draws: int | None = None) -> "xr.DataArray":
        """The log-likelihood of every row, unweighted and on the outcome's own scale: (chain, draw, row).

        A missing row has 0. Several responses lie end to end, with a `response` coordinate.

        Args:
            source: `"python"`, which needs no CmdStan, or `"stan"` for the program's generated `log_lik`.
            draws: Thin to about this many draws in all.
        """
        from ..results.labelled import by_sample_and_row, row_coords

        if source not in ("python", "stan"):
            raise ModelError(f"source= must be 'python' or 'stan', not {source!r}.")
        kept = thin(self._draws, draws)
        observed = [response.observed for response in self.model.responses]
        rows = [np.arange(len(part)) for part in observed]
        if source == "stan":
            table = self.model.stan_log_lik(kept).reshape(kept.size, -1)
        else:
            table = log_lik_table(likelihoods(self.model, kept), rows)
        return by_sample_and_row(table, kept, row_coords(observed, rows), "log_lik")

    def to_arviz(self, *, draws: int | None = None, pointwise: bool = True, latent: bool = False) -> Any:
        """What the installed ArviZ takes: an `InferenceData` before 1.0, and a `DataTree` since.

        Replicates are censored as the data were. Missing rows are left out, and weighted rows are repeated.

        Args:
            draws: Thin to about this many draws in all.
            pointwise: False leaves out everything that has a value per row, which is most of the size.
            latent: Leave the replicates uncensored, for ArviZ's `plot_ppc_censored` and no other plot.
        """
        from ..checks.arviz_export import to_arviz

        posterior = Posterior(thin(self._draws, draws), self.diagnostics)
        return to_arviz(self.model, posterior, self.options.seed, pointwise, latent)

    def loo(self, *, refit: bool = False, executor: Executor | None = None) -> "Score":
        """Leave-one-out cross-validation by importance sampling (PSIS), as ArviZ's `ELPDData`.

        A warning names any rows whose Pareto k is too high. Of a weighted row, one copy is left out.

        Args:
            refit: Refit without each of those rows, which makes their scores exact.
            executor: Where to run the refits. By default they run here, in turn.
        """
        from ..checks.loo import loo

        return loo(self.model, self._posterior, self.options, refit, executor)

    def kfold(
        self,
        k: int = 10,
        *,
        by: "Labels | None" = None,
        seed: int = 0,
        executor: Executor | None = None,
    ) -> "Score":
        """K-fold cross-validation, refitting with this fit's options.

        Args:
            k: The number of folds; fewer if there are fewer rows or groups.
            by: A column, such as a group or an ODE model's unit, or a label for each row. Rows that share
                a label are held out together, so the score is for predicting a new group.
            seed: Decides the folds and the refits. It is fixed so that different fits get the same folds.
            executor: Where to run the refits. By default they run here, in turn.
        """
        from ..checks.held_out import kfold

        return kfold(self.model, self._posterior, replace(self.options, seed=seed), k, by, executor)

    def log_score(self, data: pd.DataFrame, *, groups: str = "known") -> "Score":
        """The log predictive density of new rows, which hold the outcome in the same columns.

        Args:
            data: The new rows.
            groups: `"known"`, `"new"` or `"population"`, as in `predict`.
        """
        from ..checks.held_out import log_score

        return log_score(self.model, self._posterior, data, groups)

    @property
    def _posterior(self) -> Posterior:
        return Posterior(self._draws, self.diagnostics)
