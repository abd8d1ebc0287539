"""Declarations that can be run, but would not mean what they say. A saved model is not checked for them."""

import numpy as np
import pandas as pd

from ..censoring import EXACT, describe_rows
from ..errors import DataError, DataWarning, ModelError, StancensWarning, warn
from ..results.model import Response
from .data.study import Study
from .data.units import describe_units
from .equations.events import AMOUNT, MODELLED, RATE, STATE, STEADY_STATE, TIME
from .equations.source import Source
from .equations.system import System
from .equations.tokens import EQUALITIES, ORDERINGS, operands
from .priors import DEFAULT_LKJ
from .target import Target


def check_model(target: Target) -> None:
    """Raise, or warn, where part of a new model would be ignored or read as something else."""
    system, study = target.program.system, target.hierarchy.study
    for source in system.sources():
        _refuse_chained_comparisons(source)
    for response, expressions in zip(target.responses, system.outcomes, strict=True):
        _check_event_times(response, study, bool(system.needed_by(expressions.values()) & system.changing))
    outcomes = [response.left_side.text for response in target.responses]
    for text in outcomes:
        if outcomes.count(text) > 1:
            raise ModelError(
                f"{text!r} has more than one Observation, so its rows would count twice. Keep one."
            )
    if target.priors.lkj != DEFAULT_LKJ and not target.hierarchy.pairs:
        raise ModelError(
            "lkj= is the prior of correlations, and there are none. Give correlated=, or drop it."
        )
    study.schedule.dose_counts(system)
    _warn_of_doses(system, study)
    _warn_of_early_rows(target)
    _warn_of_early_doses(system, study)
    _warn_of_equations(system)


def require_measurements(target: Target) -> None:
    """An empty outcome will do for simulating, but not for fitting."""
    for response in target.responses:
        if not response.observed.counted.any():
            raise DataError(
                f"{response.observed.name!r} is missing in every row, so there is nothing to fit it to. "
                "Check how the data were read, or drop its Observation. For the prior, call sample_prior()."
            )


def _refuse_chained_comparisons(source: Source) -> None:
    code = source.code
    for i, token in enumerate(code):
        for kind in (kind for kind in (ORDERINGS, EQUALITIES) if token.text in kind):
            after = i + len(operands(code, i)[1]) + 1
            if after < len(code) and code[after].text in kind:
                problem = "Stan reads a < b < c as (a < b) < c, which compares 0 or 1 with c."
                raise source.error(token.line, f"{problem} Write a < b && b < c.")


def _check_event_times(response: Response, study: Study, changes: bool) -> None:
    """A family is taken at the row's time alone, which is right for a measurement but not for a lifetime."""
    left_side, outcome, counted = response.left_side, response.observed.outcome, response.observed.counted
    time, unit = study.schedule.time[counted], study.schedule.unit[counted]
    lower, upper, code = outcome.lower[counted], outcome.upper[counted], outcome.code[counted]
    is_the_time = ((lower == time) | (upper == time)).all() and (code != EXACT).any() and len(set(time)) > 2
    if not (left_side.form == "survival" or left_side.name == study.time or is_the_time):
        return
    if changes:
        raise ModelError(
            f"{left_side.text!r} is a time to an event, and its distribution depends on t or on a state. The "
            "hazard is not integrated over time, so the estimates would be wrong. Let it depend on "
            "parameters and constants alone, or fit it by sc.Regression, with a row for each stretch of "
            "follow-up and truncation=. If it is a measurement, write it with censored(...) or limits(...)."
        )
    last = pd.Series(lower).groupby(unit).transform("max").to_numpy()
    events = code == EXACT
    if 1 < len(set(unit)) < len(unit) and events.any() and (lower == last)[events].all():
        raise DataError(
            f"{left_side.text!r} seems to be one time to an event for each unit, but units have it on "
            "several rows, each of which would count as another lifetime. Put it in columns that are filled "
            "in on one row of each unit, and empty on the others."
        )


def _warn_of_doses(system: System, study: Study) -> None:
    if study.undosed:
        warn(
            f"The doses have no row for {describe_units(study.undosed)}, which therefore get none. If that "
            "is right, as for a placebo, say so by a row with amount 0.",
            DataWarning,
        )
    table = np.vstack(study.schedule.doses)
    for argument in ("lag", "bioavailability", *MODELLED):
        code = MODELLED.get(argument)
        dosed, which = table[table[:, RATE] == code] if code else table, f" with rate {code}" * bool(code)
        for position, name in enumerate(system.initial, 1):
            if name in getattr(system, argument) and position not in dosed[:, STATE]:
                warn(f"No dose{which} goes into {name!r}, so its {argument} has no effect.", DataWarning)


def _warn_of_early_rows(target: Target) -> None:
    """A trough is often given the time of a steady-state dose, and then comes before all that went before."""
    study, schedule = target.hierarchy.study, target.hierarchy.study.schedule
    first = np.array([t[0, TIME] if len(t) and t[0, STEADY_STATE] else np.nan for t in schedule.doses])
    measured = np.any([response.observed.counted for response in target.responses], axis=0)
    early = measured & (schedule.time == first[schedule.unit]) & np.logical_not(schedule.after_dose)
    if early.any():
        warn(
            f"A unit's first dose is at steady state at the time of {describe_rows(study.index, early)}. "
            "Such a row comes before the record, and so sees no drug. For a trough, put the record one "
            "interval earlier, with repeats 1. For a row just after the dose, set after_dose.",
            DataWarning,
        )


def _warn_of_early_doses(system: System, study: Study) -> None:
    """Where the start is one parameter, it can be compared with the doses without solving."""
    name = system.start.text.strip() if system.start else ""
    if name in system.constants:
        starts = study.cohort.constants[:, list(system.constants).index(name)]
    elif name in system.estimated:
        starts = np.full(len(study.units), system.estimated[name].guess)
    else:
        return
    units = zip(study.units.labels, study.schedule.doses, starts, strict=True)
    if early := [label for label, table, start in units if (table[table[:, AMOUNT] > 0, TIME] < start).any()]:
        warn(
            f"There are doses before t0 = {name} for {describe_units(early)}. The equations do not hold yet, "
            "so those doses are neither absorbed nor cleared until then. If they should be, start earlier.",
            DataWarning,
        )


def _warn_of_equations(system: System) -> None:
    for name in {*system.constants, *system.varying} - system.needed_by(system.sources()):
        kind = type(system.parameters[name]).__name__
        warn(f"The {kind} {name!r} is used nowhere. Use it in an expression, or remove it.", StancensWarning)
    passive = [*system.definitions.values(), *system.switches]
    reached = system.needed_by(source for source in system.sources() if source not in passive)
    for name in system.estimated.keys() - reached:
        warn(f"No equation or observation uses {name!r}, so its posterior is its prior.", StancensWarning)
    if not system.switch_times:
        for source, jump in system.jumps:
            if jump.time is None:
                problem = (
                    "this changes abruptly at times that cannot be read from it, and the solver may step "
                    "over a short change. List them in switch_times=, or give the input as doses."
                )
                warn(str(source.error(jump.line, problem)), StancensWarning)
                break
