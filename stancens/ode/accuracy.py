"""Choosing a solver and its tolerances, and measuring the error that they leave in the log-likelihood."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..engine.options import FitOptions
from ..engine.posterior import Draws
from ..engine.process import StanFailure
from .data.schedule import Schedule
from .equations.generator import OdeProgram
from .rows import kept_values, solved_by, unit_log_lik
from .solving import EXPLICIT, STIFF, Solver, failures, solve
from .target import Target
from .unit_values import unit_values

# (relative, absolute) tolerances, loosest first. The absolute one is a share of the states' size.
_LADDER = ((1e-4, 1e-4), (1e-5, 1e-5), (1e-6, 1e-7), (1e-7, 1e-10), (1e-8, 1e-13), (1e-9, 1e-17))
# An explicit method that needs more steps than this between two rows is slower than BDF.
_STIFF_STEPS = 300
_MOST_HARD = 0.25  # the share of values that may need so many
_CAREFUL_ATOL = 1e-9
# Errors in the whole data's log-likelihood. An error of e changes the density by a factor of exp(e).
WANTED_ERROR, LARGEST_ERROR = 0.03, 0.3


def careful_solver(
    program: OdeProgram, schedule: Schedule, theta: Floats, choice: Solver
) -> tuple[Solver, Floats]:
    """A solver that suits the values `theta`, with tolerances tight enough for searches and differences.

    Also gives those of the values that it may be unable to solve.
    """
    count, method, size = len(program.system.initial), choice.methods[0], 1.0
    failed = np.zeros(len(theta), dtype=bool)

    def states(solver: Solver) -> Floats:
        return solve(program, schedule, theta, solver, ("quantity",))["quantity"]

    if count:
        solved = states(choice.filled(EXPLICIT, 1e-6, 1e-8, _STIFF_STEPS))
        if (hard := failures(solved)).mean() > _MOST_HARD:
            solved[hard] = states(choice.filled(STIFF, 1e-6, 1e-8))[hard]
        failed = failures(solved)
        # A state that grows without limit defeats BDF too, and more slowly.
        if choice.method == "auto" and (hard & ~failed).mean() > _MOST_HARD:
            method = STIFF
        peaks = np.fmax.reduce(np.abs(solved[..., :count]), axis=(0, 1))
        size = float(peaks[peaks > 0].min(initial=1.0))
    return choice.filled(method, 1e-7, _CAREFUL_ATOL * size), theta[failed]


def search_solver(target: Target, choice: Solver, eta: Floats) -> Solver:
    """`careful_solver` for the fitted rows."""
    return careful_solver(
        target.program, target.hierarchy.study.schedule, target.hierarchy.natural(eta), choice
    )[0]


def quick_solver(target: Target, choice: Solver, draws: Draws) -> Solver:
    """The loosest tolerances whose error is negligible under some draws."""
    h = target.hierarchy
    theta = unit_values(h, draws, h.study.cohort)
    careful = careful_solver(target.program, h.study.schedule, theta, replace(choice, rtol=None, atol=None))[
        0
    ]
    size = (careful.atol or 1) / _CAREFUL_ATOL
    for solver in dict.fromkeys(choice.filled(careful.method, rtol, atol * size) for rtol, atol in _LADDER):
        if not target.program.system.initial or solver_error(target, solver, draws) < WANTED_ERROR:
            break
    return solver


def solver_error(target: Target, solver: Solver, draws: Draws) -> float:
    """How far the log density moves under much tighter tolerances: the root mean square over draws.

    It is the density that the sampler sees, with the gradient, whose accuracy also sets the solver's steps.
    """
    coordinates, points = target.centred(draws)
    densities = []
    for one in (solver, _tighter(solver)):
        try:
            with target.open(coordinates, one, FitOptions(progress=False)) as runner:
                densities.append(runner.log_density(points)[0])
        except StanFailure:  # the solver gave up at one of the draws
            return np.inf
    return float(np.sqrt(np.mean(np.subtract(*densities) ** 2)))


def kept_error(target: Target, solver: Solver, draws: Draws) -> float:
    """The same of the rows that the draws have kept."""
    tight = solved_by(target, _tighter(solver))(target.eta(draws))
    ours, better = (unit_log_lik(target, one) for one in (kept_values(target, draws, slice(None)), tight))
    return float(np.sqrt(np.mean((ours - better).sum(axis=1) ** 2)))


def _tighter(solver: Solver) -> Solver:
    assert solver.rtol and solver.atol and solver.max_steps
    return Solver(
        solver.method, max(solver.rtol / 1e3, 1e-13), solver.atol / 1e3, max(solver.max_steps, 10**5)
    )
