"""The fit of an ODE model: all that any fit has, with trajectories, exposure and forecasts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..engine.posterior import Posterior
from ..errors import ConvergenceWarning, ModelError, warn
from ..fit import Fit
from ..results.answers.estimates import Answer, Report
from ..results.answers.prediction import Prediction
from ..results.answers.predictive import outcome_position
from .checks.effects import unit_covariates, unit_effects, with_covariates
from .checks.residuals import residuals
from .checks.vpc import VpcOptions, vpc, vpc_table
from .exposure import exposure
from .panels import plot_units
from .trajectories import Request, UnitChoice, trajectories

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from ..checks.score import Score
    from ..results.grouping import Labels
    from .model import OdeModel


class OdeFit(Fit):
    """An ODE model with draws of its parameters."""

    model: "OdeModel"

    def trajectories(
        self,
        times: Any,
        *,
        units: UnitChoice = None,
        constants: Mapping[str, Any] | None = None,
        doses: pd.DataFrame | None = None,
        prob: float = 0.95,
        samples: int | None = 1000,
        draws: bool = False,
    ) -> "pd.DataFrame | xr.DataArray":
        """States, derived quantities and outcomes at `times`.

        Args:
            times: Any times from `t0` on.
            units: By default, all the fitted units. Or a list of their labels; `"typical"`, for a unit with
                no effects, mean covariates and median constants; `"new"`, for such a unit with effects
                drawn afresh; or a data frame with the unit, constant and covariate columns, in which
                fitted labels keep their effects and others get new ones. Measurements in it are not used.
            constants: Other values of `Constant` parameters: for each, a number or a dict by unit.
            doses: Doses to use in place of the fitted ones. With a unit column, it must name every
                unit that is asked for.
            prob: The mass of the intervals.
            samples: About how many draws to solve under; None for all.
            draws: Return a DataArray (chain, draw, unit, time, name) in place of the table.

        Returns:
            A row for each `unit`, `time` and `name`, with its `kind` (state, derived or outcome), the
            posterior median `estimate`, and `lower` and `upper`. An outcome's curve is its median, and
            `predictive_lower` and `predictive_upper` bound a new measurement before any censoring.
        """
        some = self._draws.thinned(samples, "samples")
        request = Request(units, constants or {}, doses)
        return trajectories(self.model.integrator, some, times, request, prob, draws, self._of_prior)

    def exposure(
        self,
        name: str,
        window: tuple[Any, Any] | None = None,
        above: float | None = None,
        *,
        units: UnitChoice = None,
        constants: Mapping[str, Any] | None = None,
        doses: pd.DataFrame | None = None,
        prob: float = 0.95,
        samples: int | None = 1000,
        draws: bool = False,
    ) -> Answer:
        """The area under each unit's curve, its peak and trough, and its time above a level.

        Args:
            name: A state, a derived quantity, or an outcome, whose curve is its median.
            window: The start and the end. By default, from `t0` to the last time in the data. It opens just
                after any dose at its start, and closes just before any at its end.
            above: The level. Without it, there is no `time_above`.
            units: As in `trajectories`.
            constants: As in `trajectories`.
            doses: As in `trajectories`.
            prob: The mass of the intervals.
            samples: About how many draws to solve under; None for all.
            draws: Return a DataArray (chain, draw, unit, quantity) in place of the table.

        Returns:
            The posterior median `estimate`, with `lower` and `upper`, indexed by `unit` and `quantity`:
            `auc`, `peak`, `trough` and `time_above`.
        """
        some, request = self._draws.thinned(samples, "samples"), Request(units, constants or {}, doses)
        report = Report(prob, draws)
        return exposure(self.model.integrator, some, name, window, above, request, report, self._of_prior)

    def forecast(
        self,
        rows: pd.DataFrame,
        *,
        doses: pd.DataFrame | None = None,
        samples: int | None = 2000,
        seed: int | None = None,
    ) -> "OdeFit":
        """A fit for new units, given their measurements and this fit's posterior. Nothing is refitted.

        Args:
            rows: The new units' rows, with the columns of the fitted data. They may be censored or missing.
            doses: The doses that they were given. It can be left out if all fitted units had the same.
            samples: About how many of this fit's draws to start from; None for all.
            seed: For the random numbers. By default the fit's.
        """
        population = Posterior(self._draws.thinned(samples, "samples"), self.diagnostics)
        options = self.options if seed is None else replace(self.options, seed=seed)
        model = self.model.of_new_units(rows, doses, population)
        posterior = model.infer(options)
        if not posterior.diagnostics.ok:
            warn(" ".join(posterior.diagnostics.problems), ConvergenceWarning)
        return OdeFit(model, posterior, options)

    def predict(
        self,
        data: Any = None,
        average: bool = False,
        by: Any = None,
        *,
        doses: pd.DataFrame | None = None,
        **options: Any,
    ) -> Prediction:
        """As `Fit.predict`. `doses` replace the fitted ones, as in `trajectories`."""
        return self._under(doses).predict(data, average, by, **options)

    def log_score(
        self, data: pd.DataFrame, *, groups: str = "known", doses: pd.DataFrame | None = None
    ) -> "Score":
        """As `Fit.log_score`. `doses` replace the fitted ones, as in `trajectories`."""
        return self._under(doses).log_score(data, groups=groups)

    def plot_trajectories(
        self,
        *,
        units: Sequence[Any] | None = None,
        states: Sequence[str] | bool = (),
        log: bool | None = None,
        prob: float = 0.95,
    ) -> "Figure":
        """A panel for each unit and outcome, with the data and the credible and predictive bands.

        Args:
            units: The labels of the units to draw.
            states: States or derived quantities to draw too, against a second axis; True for all states.
            log: Whether to use a log axis. By default, where a positive outcome spans a factor of 100.
            prob: The mass of the bands.
        """
        return plot_units(self.model.integrator, self._draws, units, states, log, prob, self._of_prior)

    def vpc(
        self,
        by: "Labels | None" = None,
        bins: Any = None,
        *,
        prediction_correction: bool | str = False,
        against: "Labels | None" = None,
        percentiles: Sequence[float] = (5, 50, 95),
        outcome: str | int | None = None,
        prob: float = 0.95,
        samples: int = 500,
        seed: int = 0,
    ) -> pd.DataFrame:
        """A visual predictive check: the data's percentiles over time, beside those of studies of new units.

        Args:
            by: A column, or a label for each row, whose levels are checked apart.
            bins: The number of bins, or their edges. By default they follow the times of the visits.
            prediction_correction: True or `"proportional"` scales each row to its bin's median population
                prediction. `"additive"` shifts it there, which suits an outcome that is a logarithm.
            against: A column, or a number for each row, in place of time: the time after a dose, say.
            percentiles: Those to compare, from 1 to 99.
            outcome: One outcome's name or position. By default all but times to an event.
            prob: The mass of the bands.
            samples: The number of simulated studies.
            seed: For the simulations.

        Returns:
            A row for each `outcome`, `stratum`, bin and `statistic`, which is a percentile or the share below
            or above a limit. `observed` is NaN where censoring hides it, and is always from `observed_lower`
            to `observed_upper`. The studies' median is `simulated`, in a band from `lower` to `upper`.
            `outside` says whether the data are certainly outside that band.
        """
        options = VpcOptions(by, bins, prediction_correction, against, percentiles, prob, samples, seed)
        return vpc_table(vpc(self.model.integrator, self._draws, self._asked(outcome), options))

    def plot_vpc(
        self,
        by: "Labels | None" = None,
        bins: Any = None,
        *,
        log: bool | None = None,
        outcome: str | int | None = None,
        **options: Any,
    ) -> "Figure":
        """Draw `vpc`, which has the same arguments. `log` is as in `plot_trajectories`."""
        from ..plots.vpc import plot_vpc

        chosen = VpcOptions(by, bins, **options)
        panels = vpc(self.model.integrator, self._draws, self._asked(outcome), chosen)
        return plot_vpc(panels, bool(chosen.prediction_correction), log, chosen.prob)

    def residuals(
        self, *, outcome: str | int | None = None, samples: int | None = None, seed: int = 0
    ) -> pd.DataFrame:
        """Population and individual predictions, and normalised prediction distribution errors.

        Args:
            outcome: One outcome's name or position. By default all, one after another.
            samples: The number of simulated studies. By default 500, or 4 for each row of the largest unit.
            seed: For the simulations, and for the values of censored rows.

        Returns:
            On the index of the data: `unit`, `time`, `outcome`, the `observed` value or limit, its `kind`,
            `PRED`, `IPRED` and `NPDE`. Under a right model NPDE is standard normal, on censored rows too.
        """
        if self._of_prior:
            raise ModelError("Residuals need a fit to the data. To check the prior, use plot_vpc().")
        return residuals(self.model.integrator, self._draws, self._asked(outcome), samples, seed)

    def plot_residuals(
        self, *, log: bool | None = None, outcome: str | int | None = None, **options: Any
    ) -> "Figure":
        """Draw `residuals`, which has the same arguments. `log` is as in `plot_trajectories`."""
        from ..plots.residuals import plot_residuals

        responses = [self.model.responses[o] for o in self._asked(outcome)]
        time = self.model.integrator.target.hierarchy.study.time
        return plot_residuals(self.residuals(outcome=outcome, **options), responses, time, log)

    def units(self, covariates: Any = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Each unit's value of each `Random` or `Individual` parameter, and its effect.

        Args:
            covariates: Columns to add: a data frame that has the unit column or the data's index, or names
                of the model's own columns. By default, its covariates, constants and group.
            prob: The mass of the intervals.

        Returns:
            A row for each `parameter` and `unit`. The posterior median `estimate`, with `lower` and `upper`,
            is in your units. `effect`, with `effect_lower` and `effect_upper`, is the posterior mean
            distance from the population on the unconstrained scale. `shrinkage` is the parameter's.
        """
        return with_covariates(*self._effects(covariates, prob))

    def plot_units(self, covariates: Any = None, *, prob: float = 0.95) -> "Figure":
        """Draw `units`: the effects in order, with their shrinkage, and against each covariate."""
        from ..plots.units import plot_effects

        return plot_effects(*self._effects(covariates, prob), self.model.unit_column or "unit", prob)

    def _effects(self, covariates: Any, prob: float) -> tuple[pd.DataFrame, pd.DataFrame]:
        hierarchy = self.model.integrator.target.hierarchy
        table = unit_effects(hierarchy, self._draws, prob)
        return table, unit_covariates(hierarchy.study, self.model.data, covariates)

    def _asked(self, outcome: str | int | None) -> Sequence[int]:
        return (
            range(len(self.model.responses)) if outcome is None else [outcome_position(self.model, outcome)]
        )

    def _under(self, doses: pd.DataFrame | None) -> Fit:
        return Fit(self.model.under(doses), self._posterior, self.options)

    @property
    def _of_prior(self) -> bool:
        return self.diagnostics.method == "prior"
