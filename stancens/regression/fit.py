"""`RegressionFit`: a `Fit` with what survival analysis asks of a regression."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..errors import ModelError, suggest, true_or_false
from ..fit import Fit
from ..results.answers.predictive import Predictive
from ..results.subjects import scored_outcomes
from ..submodels.submodel import Submodel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .base import ProgramModel
    from .validation import Validation

_RESIDUALS = ("martingale", "deviance", "schoenfeld")
_DRAWS = 400


class RegressionFit(Fit):
    """What `Regression.fit` returns. It has every method of `Fit`, and these."""

    model: "ProgramModel"

    def criteria(self) -> pd.Series:
        """`log_lik` at the posterior mode, the number of `parameters`, `aic` and `bic`.

        With `priors="flat"` that is the maximum of the likelihood. A smoothed baseline counts its effective
        number of parameters. BIC counts rows, or subjects.
        """
        from .diagnostics import criteria

        (observed,) = scored_outcomes(self.model)
        return criteria(self.model.submodels, observed.weights[observed.counted].sum())

    def check_ph(self) -> pd.DataFrame:
        """For each term, and `"global"`, a test of a trend over time in its hazard ratio.

        The columns are `chisq`, `df` and `p_value`; and `changes_at`, the time at which the effect before
        and the effect after differ most. Terms within `tve()` are allowed for, and not tested.
        """
        from .diagnostics import check_ph

        return self._joined([check_ph(*pair) for pair in self._each_submodel()])

    def residuals(self, kind: str = "martingale") -> pd.Series | pd.DataFrame:
        """Residuals, averaged over the posterior.

        Args:
            kind: `"martingale"`, the events less those expected, or `"deviance"`, for each row or subject;
                or `"schoenfeld"`, for each event and coefficient, with the index levels `row` and `t`.
        """
        from ..checks.residuals import residuals
        from .diagnostics import schoenfeld_residuals

        if kind not in _RESIDUALS:
            raise ModelError(f"There are no {kind!r} residuals. {suggest(kind, _RESIDUALS)}")
        if kind == "schoenfeld":
            return self._joined([schoenfeld_residuals(*pair) for pair in self._each_submodel()])
        return self._joined([residuals(predictive, kind) for _, predictive in self._each_submodel()])

    def validate(
        self,
        data: Any = None,
        t: Any = None,
        *,
        k: int | None = None,
        groups: str = "known",
        seed: int = 0,
        executor: Executor | None = None,
    ) -> pd.DataFrame:
        """At each time: `brier`, `brier_null` for a model with no predictors, `auc` and `uno_c`.

        Args:
            data: New rows, with their outcomes. By default, each fold of the fitted rows is predicted by a
                fit to the others. A subject is predicted from its first row.
            t: The horizon, or a list of them.
            k: The number of folds, 10 by default.
            groups: As in `predict`.
            seed: Decides the folds and the refits.
            executor: Where to run the refits.
        """
        return self._validation(data, t, k, groups, seed, executor).scores()

    def plot_calibration(
        self,
        data: Any = None,
        t: float | None = None,
        *,
        k: int | None = None,
        groups: str = "known",
        seed: int = 0,
        executor: Executor | None = None,
        prob: float = 0.95,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """The observed risk by `t` against the predicted, in up to ten groups. See `validate`."""
        from ..plots.reports import plot_calibration

        if not pd.api.types.is_scalar(t):
            raise ModelError("plot_calibration takes a single t.")
        validation = self._validation(data, t, k, groups, seed, executor)
        return plot_calibration(validation.calibration(prob), validation.times[0], prob, ax)

    def plot_hazard(
        self,
        by: Any = None,
        *,
        until: float | None = None,
        log: bool = False,
        outcome: str | int | None = None,
        prob: float = 0.95,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """The mean hazard of those at risk, over the events per unit of time at risk.

        The arguments are those of `plot_survival`, but `log` is for the hazard's axis.
        """
        from ..plots.hazard import plot_hazard

        predictive = Predictive.of(self.model, self._draws, None, outcome)
        return plot_hazard(predictive, by, until, true_or_false(log, "log"), prob, ax)

    def plot_hazard_ratio(
        self,
        column: str,
        *,
        until: float | None = None,
        outcome: str | int | None = None,
        prob: float = 0.95,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """A predictor's hazard ratio over time: per unit, or against its first level."""
        from ..plots.hazard import plot_hazard_ratio

        return plot_hazard_ratio(
            Predictive.of(self.model, self._draws, None, outcome, "population"), column, until, prob, ax
        )

    def plot_subgroups(
        self,
        column: str,
        reference: Any,
        value: Any,
        by: str | pd.Series | Sequence[str | pd.Series],
        quantity: str | None = None,
        *,
        ratio: bool = False,
        prob: float = 0.95,
        ax: "Axes | None" = None,
        **arguments: Any,
    ) -> "Figure":
        """A forest plot of one comparison, in all the rows and within each level of each of `by`.

        Args:
            column: The predictor, such as the treatment.
            reference: Its value before.
            value: Its value after.
            by: Columns, or Series. A number with many values is cut at its quartiles.
            quantity: As in `contrast`. By default the hazard ratio, or the family's own ratio, which can
                differ between subgroups only if the formula has their interaction with `column`.
            ratio: As in `contrast`.
            prob: The mass of the intervals.
            ax: Matplotlib axes to draw on.
            **arguments: The quantity's own, such as `t=24`.
        """
        from ..plots.reports import plot_subgroups
        from .subgroups import subgroup_table

        outcome, estimand = arguments.pop("outcome", None), None
        if quantity is not None:
            predictive, estimand = self._question(None, outcome, "known", None, quantity, arguments)
        elif arguments or ratio:
            raise ModelError(f"{', '.join(arguments) or 'ratio'}= needs quantity=, such as 'rmst'.")
        else:
            predictive = Predictive.of(self.model, self._draws, None, outcome)
        is_ratio = true_or_false(ratio, "ratio") or estimand is None
        table, label = subgroup_table(predictive, column, (reference, value), by, estimand, is_ratio, prob)
        return plot_subgroups(table, label, is_ratio, ax)

    def _validation(
        self, data: Any, t: Any, k: int | None, groups: str, seed: int, executor: Executor | None
    ) -> "Validation":
        from .validation import Validation

        if t is None:
            raise ModelError("Validation needs t=, the horizon: a time before the end of follow-up.")
        predictive = Predictive.of(self.model, self._draws, data, None, groups)
        return Validation.of(predictive, t, k, replace(self.options, seed=seed), executor)

    def _each_submodel(self) -> Iterator[tuple[Submodel, Predictive]]:
        for k, submodel in enumerate(self.model.submodels):
            yield submodel, Predictive(self.model, self._draws.thinned(_DRAWS), None, k)

    def _joined(self, tables: list[Any]) -> Any:
        """One table from each submodel's."""
        return tables[0]
