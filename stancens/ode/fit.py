"""The fit of an ODE model: all that any fit has, and trajectories."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..fit import Fit
from .panels import plot_units
from .trajectories import UnitChoice, trajectories

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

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
        return trajectories(
            self.model.integrator, some, times, units, constants or {}, doses, prob, draws, self._of_prior
        )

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

    @property
    def _of_prior(self) -> bool:
        return self.diagnostics.method == "prior"
