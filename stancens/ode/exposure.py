"""The area under a curve, its peak, its trough and its time above a level."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, blocks
from ..engine.posterior import Draws
from ..errors import ModelError, collect_warnings, suggest
from ..results.answers.estimates import Answer, Estimates, Layout, Report
from .data.schedule import Schedule
from .data.study import Study
from .declarations import finite_number
from .equations.events import DURATION, TIME
from .integrator import Integrator
from .piecewise import Piecewise
from .trajectories import Request, Solution, curve_kinds

_PILOT_SAMPLES = 24
_MOST_JUMPS = 2_000
# Units are solved together until their draws times their jumps come to this.
_CELLS = 50_000


def exposure(
    integrator: Integrator,
    draws: Draws,
    name: str,
    window: Any,
    above: float | None,
    request: Request,
    report: Report,
    of_prior: bool,
) -> Answer:
    system, study = integrator.target.program.system, integrator.target.hierarchy.study
    if name not in (names := list(curve_kinds(system))):
        raise ModelError(f"There is no state, derived quantity or outcome {name!r}. {suggest(name, names)}")
    start, end = _read_window(study, window)
    level = None if above is None else finite_number(above, "above")
    cohort, schedule, theta = request.at(integrator.target, draws, np.array([start, end]))
    jumps = [_jumps(events, start, end) for events in schedule.events(system)]
    quantities = ["auc", "peak", "trough", *["time_above"] * (level is not None)]
    axes = pd.Index(cohort.shown, name="unit"), pd.Index(quantities, name="quantity")
    title = f"{name} from {start:g} to {end:g}" + ("" if level is None else f", above {level:g}")
    estimates = Estimates("exposure", Layout(draws.shape, "unit", *axes, title), report)

    def solve(rows: Schedule, values: Floats) -> Floats:
        with collect_warnings():  # the answer itself warns of draws that have none
            if name in system.quantities:
                solved = integrator.solve(rows, values, "quantity", allow_failures=of_prior)["quantity"]
            else:
                solved = Solution.solve(integrator, rows, values, of_prior).values()
        return solved[..., names.index(name)]

    for block in blocks(len(jumps), draws.size * max(map(len, jumps)), _CELLS):
        curves = {u: Piecewise(jumps[u], level, schedule.t0) for u in range(len(jumps))[block]}
        # A few draws find where the curves need short pieces, so that the rest are seldom solved twice.
        if draws.size >= 2 * _PILOT_SAMPLES:
            _refine(curves, schedule, theta[:: draws.size // _PILOT_SAMPLES], solve)
            for curve in curves.values():
                curve.forget_values()
        _refine(curves, schedule, theta, solve)
        for u, curve in curves.items():
            for q, summary in enumerate(curve.summaries()):
                estimates.add(summary[:, None], np.array([u]), q)
    return estimates.result()


def _refine(
    curves: dict[int, Piecewise],
    schedule: Schedule,
    theta: Floats,
    solve: Callable[[Schedule, Floats], Floats],
) -> None:
    """Solve each unit at the times that its curve wants, until it wants no more."""
    while wanted := {u: curve.wanted for u, curve in curves.items() if curve.wanted.size}:
        length = max(map(len, wanted.values()))
        grid = np.stack([np.pad(times, (0, length - len(times)), "edge") for times in wanted.values()])
        solved = solve(schedule.on_grid(list(wanted), grid), theta[:, list(wanted)])
        for (u, times), own in zip(wanted.items(), np.split(solved, len(wanted), axis=1), strict=True):
            curves[u].take(own[:, : len(times)])


def _read_window(study: Study, window: Any) -> tuple[float, float]:
    if window is None:
        window = study.schedule.t0, study.schedule.time.max()
    if not pd.api.types.is_list_like(window) or len(window) != 2:
        raise ModelError(f"window must be a start and an end, such as (0, 24), not {window!r}.")
    start, end = study.clock.numbers(list(window), "window")
    if not study.clock.t0 <= start < end < np.inf or np.isinf(start):
        raise ModelError(
            f"The window from {start:g} to {end:g} must start at t0 = {study.clock.t0:g} or later, and end "
            "at a finite time after that."
        )
    return start, end


def _jumps(events: Floats, start: float, end: float) -> Floats:
    """The window's ends, and between them the times at which the curve is known to jump or turn."""
    times = np.unique([start, *events[:, TIME], *(events[:, TIME] + events[:, DURATION])])
    apart = 1e-9 * max(abs(start), abs(end))
    inside = times[(np.diff(times, prepend=-np.inf) > apart) & (start < times) & (times < end - apart)]
    if len(inside) > _MOST_JUMPS:
        raise ModelError(
            f"Doses start or stop {len(inside):,} times in the window, and the limit is {_MOST_JUMPS:,}. "
            "Ask for a shorter window."
        )
    return np.array([start, *inside, end])
