"""`MultiStateFit`: a fit whose predictions are of states."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import pandas as pd

from ..errors import ModelError, true_or_false
from ..regression.fit import RegressionFit
from ..results.answers.estimates import Answer, Report
from ..results.answers.states import StateEstimand, StatePrediction, StatePredictive
from ..results.model import check_groups, new_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .model import MultiState


class MultiStateFit(RegressionFit):
    """What `MultiState.fit` returns.

    `contrast` takes the name of a `StatePrediction` method. `effects`, `check_ph` and `residuals` have a
    first index level, `transition`. `plot_hazard` and `plot_hazard_ratio` take one as `outcome=`.
    """

    model: "MultiState"

    def predict(  # type: ignore[override]
        self,
        data: Any = None,
        average: bool = False,
        by: Any = None,
        *,
        groups: str = "known",
        prob: float = 0.95,
        draws: bool = False,
    ) -> StatePrediction:
        """To be asked for `.occupancy(t)`, `.incidence(t)` and so on. See `Fit.predict`."""
        return StatePrediction(
            self._rows(data, groups), true_or_false(average, "average"), by, Report(prob, draws)
        )

    def effects(self, columns: Any = None, data: Any = None, **options: Any) -> Answer:
        """Each transition's hazard or time ratios, or with `outcome=` one's. See `Fit.effects`."""
        if options.get("outcome") is not None or options.get("draws"):
            return super().effects(columns, data, **options)
        wanted = [columns] if isinstance(columns, str) else columns
        for name in wanted or ():
            self._rows(None, "known").require_predictor(name)
        tables = {}
        for k, response in enumerate(self.model.responses):
            own = response.predictors if wanted is None else [c for c in wanted if c in response.predictors]
            if own:
                options["outcome"] = k
                tables[response.observed.name] = super().effects(wanted and own, data, **options)
        if not tables:
            raise ModelError("The model has no predictor, so there are no effects to report.")
        return pd.concat(tables, names=["transition"])

    def plot_states(
        self, data: Any = None, *, until: float | None = None, groups: str = "known", ax: "Axes | None" = None
    ) -> "Figure":
        """The mean share in each state, stacked. The fitted rows' is drawn with Aalen-Johansen's."""
        from ..plots.reports import plot_states

        return plot_states(self._rows(data, groups), until, ax)

    def plot_survival(self, *arguments: Any, **options: Any) -> NoReturn:
        raise _ignores_other_moves("plot_survival", "plot_states()")

    def plot_effect(self, *arguments: Any, **options: Any) -> NoReturn:
        raise _ignores_other_moves("plot_effect", "predict(rows).incidence(t)")

    def impute(self, *arguments: Any, **options: Any) -> NoReturn:
        raise _ignores_other_moves("impute", "predict(rows).occupancy(t, given=, start=)")

    def _validation(self, *arguments: Any) -> NoReturn:
        raise _ignores_other_moves("Validation", "log_score(data) or kfold()")

    def _rows(self, data: Any, groups: str) -> StatePredictive:
        check_groups(groups)
        return StatePredictive(self.model, self._draws, new_rows(self.model, data), 0, groups)

    def _question(
        self,
        data: Any,
        outcome: Any,
        groups: str,
        life_table: Any,
        quantity: str,
        arguments: Mapping[str, Any],
    ) -> tuple[StatePredictive, StateEstimand]:
        if outcome is not None or life_table is not None:
            raise ModelError(
                "A multi-state contrast takes no outcome= or life_table=. Choose a state with state=."
            )
        predictive = self._rows(data, groups)
        return predictive, StateEstimand.read(predictive, quantity, **arguments)

    def _joined(self, tables: list[Any]) -> Any:
        return pd.concat(tables, keys=self.model.moves, names=["transition"])


def _ignores_other_moves(what: str, remedy: str) -> ModelError:
    return ModelError(
        f"{what} would treat competing events as censoring, and overstate the risk. Use {remedy}."
    )
