"""States, derived quantities and outcomes over time, with their intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..arrays import Floats, blocks
from ..censoring import as_frame, describe_values
from ..engine.posterior import Draws
from ..errors import DataWarning, warn
from ..results.summary import tail_probabilities
from .data.schedule import Schedule
from .data.study import Cohort, Study
from .equations.system import System
from .integrator import Integrator
from .solving import failures, family_values
from .target import Target
from .unit_values import unit_values

if TYPE_CHECKING:
    import xarray as xr

type UnitChoice = str | Sequence[Any] | pd.DataFrame | None
_REPLICATES = 4000


def curve_kinds(system: System) -> dict[str, str]:
    """What each curve is, by name. An outcome's curve is its median."""
    kinds = {name: "state" if name in system.states else "derived" for name in system.quantities}
    for observation in system.observations:
        name = observation.left_side.name
        while name in kinds:
            name += " (outcome)"
        kinds[name] = "outcome"
    return kinds


@dataclass(frozen=True, eq=False)
class Request:
    """The units that a user asks about, with any constants and doses in place of their own."""

    units: UnitChoice
    constants: Mapping[str, Any]
    doses: Any

    def at(self, target: Target, draws: Draws, times: Floats) -> tuple[Cohort, Schedule, Floats]:
        """The units, a row for each at each of `times`, and their values by (sample, unit, parameter)."""
        study = target.hierarchy.study
        cohort, groups = _choose(study, self.units)
        if groups == "new" and not isinstance(self.units, str):
            _warn_of_unread(target, as_frame(self.units))
        cohort = study.with_constants(cohort, self.constants)
        count = len(cohort.labels)
        rows = study.rows(cohort, np.repeat(np.arange(count), len(times)), np.tile(times, count), self.doses)
        return cohort, rows, unit_values(target.hierarchy, draws, cohort, groups)


@dataclass(frozen=True, eq=False)
class Solution:
    """Solutions on a grid of shape (unit, time).

    Attributes:
        quantity: The states and derived quantities: (sample, row, quantity).
        family: The outcomes' family parameters: (sample, outcome, row, parameter).
    """

    system: System
    quantity: Floats
    family: Floats

    @classmethod
    def solve(cls, integrator: Integrator, schedule: Schedule, theta: Floats, of_prior: bool) -> "Solution":
        """A prior may hold values at which the equations have no solution. They are left out of the bands."""
        system = integrator.target.program.system
        kept = ("family", "quantity") if system.quantities else ("family",)
        solved = integrator.solve(schedule, theta, *kept, allow_failures=of_prior)
        return cls(system, solved.get("quantity", solved["family"][:, 0, :, :0]), solved["family"])

    @property
    def kinds(self) -> dict[str, str]:
        return curve_kinds(self.system)

    def values(self) -> Floats:
        """Shape (sample, row, curve)."""
        medians = [
            one.family.quantile(0.5, **family_values(self.system, self.family, o))
            for o, one in enumerate(self.system.observations)
        ]
        return np.concatenate([self.quantity, np.stack(medians, axis=-1)], axis=-1)

    def bands(self, prob: float) -> Floats:
        """Median, credible ends and predictive ends: (5, row, curve). Only outcomes have the last two."""
        tails, solved = tail_probabilities(prob), ~failures(self.family)
        credible = np.quantile(self.values()[solved], [0.5, *tails], axis=0)
        if len(self.family) == 1:  # one point, such as a mode, has no interval
            credible[1:] = np.nan
        predictive, family = np.full((2, *credible.shape[1:]), np.nan), self.family[solved]
        # Evenly spread errors, the same at every time, give smooth ends from few draws.
        count = len(family) * -(-_REPLICATES // len(family))
        p = np.random.default_rng(0).permutation((np.arange(count) + 0.5) / count).reshape(-1, len(family), 1)
        for o, one in enumerate(self.system.observations):
            for rows in blocks(family.shape[2], count):
                replicates = one.family.quantile(p, **family_values(self.system, family[:, :, rows], o))
                predictive[:, rows, len(self.system.quantities) + o] = np.quantile(
                    replicates, tails, axis=(0, 1)
                )
        return np.concatenate([credible, predictive])


def trajectories(
    integrator: Integrator,
    draws: Draws,
    times: Any,
    request: Request,
    prob: float,
    as_draws: bool,
    of_prior: bool,
) -> "pd.DataFrame | xr.DataArray":
    study = integrator.target.hierarchy.study
    tail_probabilities(prob)
    times = study.times(as_frame({study.time: study.clock.numbers(times, "times")}))
    cohort, schedule, theta = request.at(integrator.target, draws, times)
    curves = Solution.solve(integrator, schedule, theta, of_prior)
    axes = {"unit": pd.Index(cohort.shown), "time": times, "name": list(curves.kinds)}
    if as_draws:
        import xarray as xr

        values = curves.values().reshape(*draws.shape, len(cohort.labels), len(times), -1)
        return xr.DataArray(
            values, dims=("chain", "draw", *axes), coords={k: np.asarray(v) for k, v in axes.items()}
        )
    table = pd.MultiIndex.from_product(list(axes.values()), names=list(axes)).to_frame(index=False)
    columns = ("estimate", "lower", "upper", "predictive_lower", "predictive_upper")
    bands = dict(zip(columns, curves.bands(prob).reshape(5, -1), strict=True))
    return table.assign(kind=table["name"].map(curves.kinds), **bands)


def _choose(study: Study, units: UnitChoice) -> tuple[Cohort, str]:
    """The units asked for, and what to do about their effects."""
    if units is None:
        return study.cohort, "known"
    if isinstance(units, str) and units in ("typical", "new"):
        return study.typical(units), "population" if units == "typical" else "new"
    if hasattr(units, "columns") or isinstance(units, Mapping):
        return study.read(as_frame(units))[0], "new"
    return study.cohort.take(study.units.positions(units)), "known"


def _warn_of_unread(target: Target, units: pd.DataFrame) -> None:
    study = target.hierarchy.study
    read = {study.unit, study.group, study.time, *study.unit_level_columns, *study.varying_columns}
    unread = [name for name in units.columns if name not in read and units[name].notna().any()]
    outcomes = {name for response in target.responses for name in response.columns}
    if measured := [name for name in unread if name in outcomes]:
        warn(
            f"The measurements in units= ({describe_values(measured)}) are not used: a new unit's curves are "
            "those of any unit with its covariates. To learn from them, call fit.forecast(rows). "
            "Otherwise drop these columns.",
            DataWarning,
        )
    if others := [name for name in unread if name not in outcomes]:
        warn(
            f"Columns of units= are not used: {describe_values(others)}. It gives labels, groups, covariates "
            "and the columns of constants. Pass other constants as constants=, and doses as doses=.",
            DataWarning,
        )
