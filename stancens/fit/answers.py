"""The methods of a fit that predict, impute and compare populations."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..errors import true_or_false
from ..results.answers.cases import Cases
from ..results.answers.contrasts import contrast
from ..results.answers.effects import effects
from ..results.answers.estimates import Answer, Report
from ..results.answers.prediction import Prediction
from ..results.answers.questions import Question
from ..results.answers.sampling import impute
from .core import FitCore

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Answers(FitCore):
    """Predictions, imputed values, effects and their plots. None of them compiles anything."""

    def predict(
        self,
        data: Any = None,
        average: bool = False,
        by: Any = None,
        *,
        groups: str = "known",
        outcome: str | int | None = None,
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
            prob: The mass of the intervals.
            draws: Answer with a DataArray of draws instead of a table.
        """
        cases = Cases.of(self.model, self._draws, data, outcome, groups)
        return Prediction(
            cases, true_or_false(average, "average"), by, Report(prob, draws), self.options.seed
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
        cases = Cases.of(self.model, self._draws, None, outcome)
        return impute(cases, self.options.seed if seed is None else seed, Report(prob, draws))

    def effects(
        self,
        columns: str | Sequence[str] | None = None,
        data: Any = None,
        *,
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
            left: The lower limit of measurement, if not the formula's.
            right: The upper limit, likewise.
            groups: As in `predict`.
            outcome: As in `predict`.
            prob: The mass of the intervals.
            draws: Return a DataArray of draws.
        """
        cases = Cases.of(self.model, self._draws, data, outcome, groups)
        return effects(cases, columns, left, right, Report(prob, draws))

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
            prob: The mass of the intervals.
            draws: Return a DataArray of draws.
            **arguments: The quantity's own, such as `t=24`.
        """
        cases = Cases.of(self.model, self._draws, data, outcome, groups)
        question = Question.read(cases, quantity, **arguments)
        ratio = true_or_false(ratio, "ratio")
        return contrast(cases, column, (reference, value), question, by, ratio, Report(prob, draws))

    def plot_survival(
        self, by: Any = None, *, log: bool | None = None, outcome: str | int | None = None, prob: float = 0.95
    ) -> "Figure":
        """The Kaplan-Meier or Turnbull estimate, under the curve that the model expects it to show.

        Args:
            by: A curve for each value of this: a column's name, a list of them, or a Series.
            log: A logarithmic axis. By default, if positive values are very skewed.
            outcome: As in `predict`.
            prob: The mass of the bands.
        """
        from ..plots.survival import plot_survival

        return plot_survival(Cases.of(self.model, self._draws, None, outcome), by, log, prob)

    def plot_effect(
        self,
        column: str | None = None,
        by: str | None = None,
        quantity: str | None = None,
        *,
        log: bool | None = None,
        outcome: str | int | None = None,
        prob: float = 0.95,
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
            **arguments: The quantity's own, such as `t=24`.
        """
        from ..plots.effect import plot_effect

        cases = Cases.of(self.model, self._draws, None, outcome, "population")
        return plot_effect(cases, column, by, quantity, arguments, log, prob)

    def plot_coefficients(self, names: str | Sequence[str] | None = None, *, prob: float = 0.95) -> "Figure":
        """Posterior medians with intervals. Coefficients share an axis, and other parameters have their own.

        Args:
            names: The parameters, in order. By default all but the values of single groups or units.
            prob: The mass of the thin intervals. The thick ones hold half.
        """
        from ..plots.coefficients import plot_coefficients

        return plot_coefficients(self.model, self._draws, self.diagnostics, names, prob)
