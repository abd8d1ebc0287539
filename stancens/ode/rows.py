"""The fitted rows' family parameters on the scale of their links, and the log-likelihood that they give.

Such *row values* have the shape (..., outcome, row, family parameter), and are 0 where a row is missing.
"""

from collections.abc import Callable

import numpy as np

from ..arrays import Floats
from ..censoring import MISSING
from ..engine.posterior import Draws
from .equations.functions import family_width
from .solving import Solver
from .target import Target

# Row values by sample, from eta of shape (sample, unit, parameter): by the solver, or by a stand-in for it.
RowValues = Callable[[Floats], Floats]


def solved_by(target: Target, solver: Solver, cores: int = 1) -> RowValues:
    return lambda eta: linked(target, target.solve(eta, solver, "family", cores=cores)["family"])


def linked(target: Target, family: Floats) -> Floats:
    """Row values from the generated quantity `family`."""
    values = np.zeros_like(family)
    with np.errstate(all="ignore"):
        for o, response in enumerate(target.responses):
            for j, parameter in enumerate(response.family.free):
                values[..., o, :, j] = parameter.link.forward(family[..., o, :, j])
            values[..., o, response.observed.outcome.code == MISSING, :] = 0
    return values


def kept_values(target: Target, draws: Draws, samples: slice) -> Floats:
    """Those that `Integrator.with_rows` has kept."""
    system, count = target.program.system, len(range(draws.size)[samples])
    family = np.zeros((count, len(system.outcomes), len(target.outcomes[0]), family_width(system)))
    for o, outcome in enumerate(system.outcomes):
        for j, name in enumerate(outcome):
            family[:, o, :, j] = draws.auxiliary_samples(f"{name}_{o}")[samples]
    return linked(target, family)


def row_log_lik(target: Target, outcome: int, values: Floats) -> Floats:
    """One outcome's log-likelihood (..., row), from its own values (..., row, family parameter)."""
    family, y = target.responses[outcome].family, target.outcomes[outcome]
    with np.errstate(all="ignore"):
        natural = {p.name: p.link.inverse(values[..., j]) for j, p in enumerate(family.free)}
        return family.log_lik(y.lower, y.upper, None, **natural)


def unit_log_lik(target: Target, values: Floats) -> Floats:
    """The log-likelihood (..., unit)."""
    by_row = sum(row_log_lik(target, o, values[..., o, :, :]) for o in range(len(target.responses)))
    return sum_by_unit(target, np.asarray(by_row).T).T


def sum_by_unit(target: Target, by_row: Floats) -> Floats:
    """Sums over the first axis."""
    schedule = target.hierarchy.study.schedule
    counts = np.bincount(schedule.unit)
    return np.add.reduceat(by_row[schedule.order], np.cumsum(counts) - counts)
