"""What a plot of trajectories shows: each unit's curves and its rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Floats
from ..checks.recorders import with_limits
from ..engine.posterior import Draws
from ..errors import ModelError, StancensWarning, suggest, warn
from .data.doses import single_doses
from .data.schedule import Schedule
from .integrator import Integrator
from .trajectories import Solution
from .unit_values import unit_values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SAMPLES, _TIMES, _MOST_UNITS = 200, 121, 48


def plot_units(
    integrator: Integrator,
    draws: Draws,
    units: Sequence[Any] | None,
    states: Sequence[str] | bool,
    log: bool | None,
    prob: float | None,
    of_prior: bool = False,
) -> "Figure":
    """Fitted units' curves over their data. With no `prob`, there are no bands."""
    from ..plots.trajectories import Panel, plot_panels

    hierarchy, system = integrator.target.hierarchy, integrator.target.program.system
    study, responses = hierarchy.study, integrator.target.responses
    shown = list(system.states if states is True else [states] if isinstance(states, str) else states or ())
    for name in set(shown) - set(system.quantities):
        raise ModelError(f"states: the model has no state {name!r}. {suggest(name, system.quantities)}")
    at = study.units.positions(study.units.labels[:_MOST_UNITS] if units is None else units)
    if units is None and len(at) < len(study.units):
        warn(
            f"Only the first {len(at)} of {len(study.units)} units are drawn. Choose with units=.",
            StancensWarning,
        )
    fitted = study.schedule
    rows = [fitted.rows_by_unit[u] for u in at]
    times = _grid(fitted, at, fitted.dose_counts(system), system.start is not None)
    theta = unit_values(hierarchy, draws.thinned(_SAMPLES), study.cohort.take(at))
    solution = Solution.solve(integrator, fitted.on_grid(at, times), theta, of_prior)
    bands = solution.bands(prob or 0.5).reshape(5, *times.shape, -1)
    outcomes = [with_limits(response.observed.outcome) for response in responses]
    panels = [
        Panel(
            title="" if study.unit is None else f"{study.unit} {study.units.labels[u]}",
            times=times[i],
            bands=bands[:, i, :, len(system.quantities) + o],
            states={name: bands[:3, i, :, system.quantities.index(name)] for name in shown if o == 0},
            row_times=fitted.time[rows[i]],
            outcome=outcome[rows[i]],
            response=o,
        )
        for i, u in enumerate(at)
        for o, outcome in enumerate(outcomes)
    ]
    return plot_panels(panels, responses, str(study.time), log, prob, prob is not None and not of_prior)


def _grid(fitted: Schedule, units: list[int], counts: list[Floats], own_starts: bool) -> Floats:
    """Times for each unit: evenly spaced, and either side of each dose, so that its jump is drawn."""
    grids = []
    for u in units:
        last, doses = fitted.ends[u], single_doses(fitted.doses[u], counts[u])[:_TIMES, 0]
        first = doses.min(initial=fitted.time[fitted.rows_by_unit[u][0]]) if own_starts else fitted.t0
        near = np.concatenate([doses, doses + 1e-6 * (last - first)])
        grids.append(np.union1d(np.linspace(first, last, _TIMES), near[near < last]))
    return np.stack([np.pad(grid, (0, max(map(len, grids)) - len(grid)), "edge") for grid in grids])
