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
from ..results.log_lik import likelihoods, log_lik_table
from .core import FitCore

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from ..checks.score import Score
    from ..checks.verdict import Check
    from ..results.grouping import Labels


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
        kept = self._draws.thinned(draws)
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

        posterior = Posterior(self._draws.thinned(draws), self.diagnostics)
        return to_arviz(self.model, posterior, self.options.seed, pointwise, latent)

    def loo(self, *, refit: bool = False, executor: Executor | None = None) -> "Score":
        """Leave-one-out cross-validation by importance sampling (PSIS), as ArviZ's `ELPDData`.

        A warning names any rows whose Pareto k is too high. Of a weighted row, one copy is left out.
        A model with `mlp(...)` is always refitted, in 10 folds, because its networks have seen every row.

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

    def ppc(
        self, *, by: "Labels | None" = None, draws: int = 200, prob: float = 0.95, seed: int = 0
    ) -> "Check":
        """Compare the data's distribution with that of replicates, censored as the data were.

        Where every row's limits are known, the recorded values are compared. Otherwise Kaplan-Meier's or
        Turnbull's curves are.

        Args:
            by: A column, or a label for each row, to check each level apart. A number with many values
                is cut at its quartiles.
            draws: The number of replicates.
            prob: The least chance that a right model passes.
            seed: For the replicates.
        """
        from ..checks.ppc import ppc

        return ppc(self.model, self._draws, by, draws, prob, seed)

    def pit(
        self, *, loo: bool = False, by: "Labels | None" = None, prob: float = 0.95, seed: int = 0
    ) -> "Check":
        """Test whether the rows' predictive CDF values are uniform. A censored row draws one within its set.

        Args:
            loo: Predict each row without itself, which also shows overfitting.
            by: As for `ppc`.
            prob: The least chance that a right model passes.
            seed: For the censored rows' values.
        """
        from ..checks.pit import pit

        return pit(self.model, self._posterior, loo, by, prob, seed)

    def plot_ppc(self, *, log: bool | None = None, **options: Any) -> "Figure":
        """Draw `ppc(**options)`. `log` puts the outcome on a log scale; by default, if it is very skewed."""
        from ..plots.checks import plot_ppc

        return plot_ppc(self.ppc(**options), log)

    def plot_pit(self, **options: Any) -> "Figure":
        """Draw `pit(**options)`. Under a right model the curve stays inside the band."""
        from ..plots.checks import plot_pit

        return plot_pit(self.pit(**options))
