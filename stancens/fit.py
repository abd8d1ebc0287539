"""`Fit`: a thin front for results, checks and plots.

Methods import what they need when they are called, so that fitting does not wait for ArviZ or matplotlib.
"""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from .engine.options import FitOptions
from .engine.posterior import Posterior
from .errors import ConvergenceWarning, true_or_false, warn
from .results.answers.contrasts import contrast
from .results.answers.estimates import Answer, Report
from .results.answers.extensions import LifeTable, extended
from .results.answers.marginal_effects import effects
from .results.answers.prediction import Estimand, Prediction
from .results.answers.predictive import Predictive
from .results.answers.sampling import impute
from .results.display import as_html, as_text
from .results.log_lik import likelihoods, log_lik_table
from .results.model import Model, own_seed
from .results.summary import draws_table, summarise
from .results.table import Table

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .checks.score import Score
    from .checks.verdict import Check
    from .results.grouping import Labels


class Fit:
    """A model with draws of its parameters, as `model.fit()` and `stancens.load` return it.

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

    def summary(self, prob: float = 0.95, *, population: bool = False) -> pd.DataFrame:
        """Each parameter's mean, sd, central interval, effective sample sizes and R-hat.

        For `method="map"`, the estimate, its standard error and a Wald interval.

        Args:
            prob: The mass of the intervals.
            population: Leave out the values of single groups and units.
        """
        table = Table(summarise(self._draws, self.diagnostics, prob))
        return (
            table.loc[list(self.model.population_names)] if true_or_false(population, "population") else table
        )

    def draws(self) -> pd.DataFrame:
        """A row for each draw: `chain`, `draw`, and a column for each parameter."""
        return draws_table(self._draws)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, which `stancens.load` and ArviZ can read.

        It holds the columns that the model uses. An old file is replaced only by a complete one.

        Raises:
            ModelError: If the formula uses your own functions or variables, which cannot be stored.
        """
        from .results.saving.contents import save

        save(Path(path).expanduser(), self.model, self._posterior, self.options)

    def predict(
        self,
        data: Any = None,
        average: bool = False,
        by: Any = None,
        *,
        groups: str = "known",
        outcome: str | int | None = None,
        life_table: LifeTable | None = None,
        path: bool = False,
        prob: float = 0.95,
        draws: bool = False,
    ) -> Prediction:
        """The outcome's distribution, to be asked for its `.median()`, `.survival(t)` and so on.

        Args:
            data: New rows, which need no outcome columns. By default the fitted rows.
            average: Answer for the rows as one population, within each draw, with their weights.
            by: Answer for a population at each value of this: a column's name, a list of them, or a Series.
            groups: For group effects and ODE units: `"known"` uses the fitted ones, `"new"` draws one for
                each unseen label, and `"population"` sets them to zero.
            outcome: The outcome's name or position, if the model has several.
            life_table: A population's hazard to add to the model's, by attained age.
            path: Under `id=`, answer for each subject, whose predictors are those of each of its rows from
                that row's start. Otherwise each row's predictors are taken to hold from time 0.
            prob: The mass of the intervals.
            draws: Answer with a DataArray of draws instead of a table.
        """
        predictive = Predictive.of(self.model, self._draws, data, outcome, groups)
        predictive = extended(predictive, life_table, true_or_false(path, "path"))
        return Prediction(
            predictive, true_or_false(average, "average"), by, Report(prob, draws), self.options.seed
        )

    def impute(
        self,
        *,
        outcome: str | int | None = None,
        seed: int | None = None,
        prob: float = 0.95,
        draws: bool = False,
    ) -> Answer:
        """The true value of each censored or missing row, given its bounds and truncation window.

        Args:
            outcome: The outcome's name or position, if the model has several.
            seed: For the random numbers. By default the fit's.
            prob: The mass of the intervals.
            draws: Return a DataArray. Each draw is one completed data set, for multiple imputation.
        """
        predictive = Predictive.of(self.model, self._draws, None, outcome)
        predictive.response.observed.require_all_causes("Imputation")
        return impute(predictive, self.options.seed if seed is None else seed, Report(prob, draws))

    def effects(
        self,
        columns: str | Sequence[str] | None = None,
        data: Any = None,
        *,
        by: Any = None,
        t: Any = None,
        left: Any = None,
        right: Any = None,
        groups: str = "known",
        outcome: str | int | None = None,
        prob: float = 0.95,
        draws: bool = False,
    ) -> Answer:
        """Average marginal effects of data columns, through any transforms and interactions.

        The table is indexed by `quantity` and `term`. A number's effect is per unit, and a category's is
        against its first level. It holds the effects on `latent_mean`; on `recorded_mean`, `uncensored_mean`
        and `prob_censored` where limits are known; and for positive families `time_ratio` and, where it is
        constant over time, `hazard_ratio`. Ratios are geometric means over the rows.

        Args:
            columns: The predictors. By default all but the labels of groups.
            data: The rows to average over. By default the fitted ones.
            by: Average within each value of this, as in `predict`. It adds index levels at the front.
            t: Give hazard ratios at these times instead, with the index level `t`. By default, a `tve` term
                has them at the quartiles of the event times.
            left: The lower limit of measurement, if not the formula's.
            right: The upper limit, likewise.
            groups: As in `predict`.
            outcome: As in `predict`.
            prob: The mass of the intervals.
            draws: Return a DataArray of draws.
        """
        predictive = Predictive.of(self.model, self._draws, data, outcome, groups)
        return effects(predictive, columns, (left, right), by, t, Report(prob, draws))

    def contrast(
        self,
        column: str | Sequence[str],
        reference: Any,
        value: Any,
        quantity: str = "mean",
        *,
        ratio: bool = False,
        data: Any = None,
        by: Any = None,
        groups: str = "known",
        outcome: str | int | None = None,
        life_table: LifeTable | None = None,
        prob: float = 0.95,
        draws: bool = False,
        **arguments: Any,
    ) -> Answer:
        """The population's quantity if every row had `value` in `column`, less that if all had `reference`.

        Args:
            column: A predictor, or a list of them that change together.
            reference: Its value before, or a list with each one's.
            value: Its value after, likewise.
            quantity: The name of a `Prediction` method, such as `"rmst"` or `"median"`.
            ratio: Divide instead of subtracting.
            data: The rows to average over. By default the fitted ones.
            by: As in `predict`.
            groups: As in `predict`.
            outcome: As in `predict`.
            life_table: As in `predict`.
            prob: The mass of the intervals.
            draws: Return a DataArray of draws.
            **arguments: The quantity's own, such as `t=24`.
        """
        predictive, estimand = self._question(data, outcome, groups, life_table, quantity, arguments)
        ratio = true_or_false(ratio, "ratio")
        return contrast(predictive, column, (reference, value), estimand, by, ratio, Report(prob, draws))

    def plot_survival(
        self,
        by: Any = None,
        *,
        until: float | None = None,
        given: float | None = None,
        at_risk: bool | None = None,
        life_table: LifeTable | None = None,
        log: bool | None = None,
        outcome: str | int | None = None,
        prob: float = 0.95,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """The Kaplan-Meier or Turnbull estimate, under the curve that the model expects it to show.

        Args:
            by: A curve for each value of this: a column's name, a list of them, or a Series.
            until: Where the axis ends. If that is past the data, the curve is that of `predict(by=by)`.
            given: A later start: the curves are for those who have survived to this time.
            at_risk: Print the numbers at risk under the axis. By default, for times to an event.
            life_table: As in `predict`.
            log: A logarithmic axis. By default, if positive values are very skewed.
            outcome: As in `predict`.
            prob: The mass of the bands.
            ax: Matplotlib axes to draw on, in place of a new figure.
        """
        from .plots.survival import plot_survival

        predictive = extended(Predictive.of(self.model, self._draws, None, outcome), life_table)
        return plot_survival(predictive, by, (given, until), at_risk, log, prob, ax)

    def plot_effect(
        self,
        column: str | None = None,
        by: str | None = None,
        quantity: str | None = None,
        *,
        log: bool | None = None,
        outcome: str | int | None = None,
        prob: float = 0.95,
        ax: "Axes | None" = None,
        **arguments: Any,
    ) -> "Figure":
        """A prediction along one predictor, over the data, with the others at typical values.

        Args:
            column: The predictor. By default the first.
            by: A second predictor: a curve at each level, or at a low, middle and high value.
            quantity: The name of a `Prediction` method. By default the median, or a quantile model's own.
            log: A logarithmic outcome axis. By default, for positive families.
            outcome: As in `predict`.
            prob: The mass of the bands.
            ax: Matplotlib axes to draw on.
            **arguments: The quantity's own, such as `t=24`.
        """
        from .plots.effect import plot_effect

        predictive = Predictive.of(self.model, self._draws, None, outcome, "population")
        return plot_effect(predictive, column, by, quantity, arguments, log, prob, ax)

    def plot_coefficients(self, names: str | Sequence[str] | None = None, *, prob: float = 0.95) -> "Figure":
        """Posterior medians with intervals. Coefficients share an axis, and other parameters have their own.

        Args:
            names: The parameters, in order. By default all but the values of single groups or units.
            prob: The mass of the thin intervals. The thick ones hold half.
        """
        from .plots.coefficients import plot_coefficients

        return plot_coefficients(self.model, self._draws, self.diagnostics, names, prob)

    def log_lik(self, source: str = "python", *, draws: int | None = None) -> "xr.DataArray":
        """The log-likelihood of every row, unweighted and on the outcome's own scale: (chain, draw, row).

        A missing row has 0. Several responses lie end to end, with a `response` coordinate.

        Args:
            source: `"python"`, which needs no CmdStan, or `"stan"` for the program's generated `log_lik`.
            draws: Thin to about this many draws in all.
        """
        from .results.labelled import by_sample_and_row, row_coords

        kept = self._draws.thinned(draws)
        parts = likelihoods(self.model, kept, source=source)
        observed, rows = [part.observed for part in parts], [np.arange(len(part.observed)) for part in parts]
        table = log_lik_table(parts, rows)
        return by_sample_and_row(table, kept, row_coords(observed, rows), "log_lik")

    def to_arviz(
        self,
        *,
        draws: int | None = None,
        pointwise: bool = True,
        latent: bool = False,
        source: str = "python",
    ) -> "xr.DataTree":
        """The fit as the `DataTree` that ArviZ takes.

        Replicates are censored as the data were. Missing rows are left out, and weighted rows are repeated.

        Args:
            draws: Thin to about this many draws in all.
            pointwise: False leaves out everything that has a value per row, which is most of the size.
            latent: Leave the replicates uncensored, for ArviZ's `plot_ppc_censored` and no other plot.
            source: Of the log-likelihood, as in `log_lik`.
        """
        from .checks.arviz_export import to_arviz

        posterior = Posterior(self._draws.thinned(draws), self.diagnostics)
        return to_arviz(self.model, posterior, self.options.seed, pointwise, latent, source)

    def loo(
        self, *, refit: bool = False, executor: Executor | None = None, source: str = "python"
    ) -> "Score":
        """Leave-one-out cross-validation by importance sampling (PSIS), as ArviZ's `ELPDData`.

        A warning names any rows whose Pareto k is too high. Of a weighted row, one copy is left out.
        Under `id=`, and in a multi-state model, it is subjects that are left out.
        A model with `mlp(...)` is always refitted, in 10 folds, because its networks have seen every row.

        Args:
            refit: Refit without each of those rows, which makes their scores exact.
            executor: Where to run the refits. By default they run here, in turn.
            source: Of the log-likelihood, as in `log_lik`.
        """
        from .checks.loo import loo

        return loo(self.model, self._posterior, self.options, refit, executor, source)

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
        from .checks.held_out import kfold

        return kfold(self.model, self._posterior, replace(self.options, seed=seed), k, by, executor)

    def log_score(self, data: pd.DataFrame, *, groups: str = "known") -> "Score":
        """The log predictive density of new rows, which hold the outcome in the same columns.

        Args:
            data: The new rows.
            groups: `"known"`, `"new"` or `"population"`, as in `predict`.
        """
        from .checks.held_out import log_score

        return log_score(self.model, self._posterior, data, groups)

    def ppc(
        self, *, by: "Labels | None" = None, draws: int = 200, prob: float = 0.95, seed: int = 0
    ) -> "Check":
        """Compare the data's distribution with that of replicates, censored as the data were.

        Where every row's limits are known, the recorded values are compared. Otherwise Kaplan-Meier's or
        Turnbull's curves are; or, for a multi-state model, Aalen-Johansen's.

        Args:
            by: A column, or a label for each row, to check each level apart. A number with many values
                is cut at its quartiles.
            draws: The number of replicates.
            prob: The least chance that a right model passes.
            seed: For the replicates.
        """
        from .checks.ppc import ppc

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
        from .checks.pit import pit

        return pit(self.model, self._posterior, loo, by, prob, seed)

    def plot_ppc(self, *, log: bool | None = None, **options: Any) -> "Figure":
        """Draw `ppc(**options)`. `log` puts the outcome on a log scale; by default, if it is very skewed."""
        from .plots.checks import plot_ppc

        return plot_ppc(self.ppc(**options), log)

    def plot_pit(self, **options: Any) -> "Figure":
        """Draw `pit(**options)`. Under a right model the curve stays inside the band."""
        from .plots.checks import plot_pit

        return plot_pit(self.pit(**options))

    def __repr__(self) -> str:
        return as_text(self.model, self._draws, self.diagnostics)

    def _repr_html_(self) -> str:
        return as_html(self.model, self._draws, self.diagnostics)

    def _question(
        self,
        data: Any,
        outcome: str | int | None,
        groups: str,
        life_table: LifeTable | None,
        quantity: str,
        arguments: Mapping[str, Any],
    ) -> tuple[Predictive, Estimand]:
        predictive = extended(Predictive.of(self.model, self._draws, data, outcome, groups), life_table)
        return predictive, Estimand.read(predictive, quantity, **arguments)

    @property
    def _posterior(self) -> Posterior:
        return Posterior(self._draws, self.diagnostics)
