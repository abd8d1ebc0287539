"""The rows of a table of doses as numbers. What has no meaning, or none for this model, is refused."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Integers, Mask
from ...censoring import flags, label_text, numbers, refuse_rows
from ...errors import suggest
from ..equations.events import MODELLED
from ..equations.system import System
from .clock import Clock

Refuse = Callable[[Any, str, str], None]


def read_records(frame: pd.DataFrame, time: str, clock: Clock, system: System) -> Floats:
    """The table as `Doses` holds it, in the user's order."""

    def refuse(mask: Any, problem: str, remedy: str) -> None:
        refuse_rows(frame.index, mask, f"In the doses, {problem}", remedy)

    def optional(name: str, read: Callable[[Any, str], Floats] = numbers) -> Floats:
        values = read(frame[name], name) if name in frame else np.zeros(len(frame))
        return np.where(np.isnan(values), 0, values)

    start, amount = clock.times(frame[time], "In the doses,"), numbers(frame["amount"], "amount")
    duration, every = optional("duration", clock.numbers), optional("every", clock.numbers)
    rate, repeats, steady = optional("rate"), optional("repeats"), optional("steady_state")
    reset = optional("reset", lambda values, name: flags(values, name, "a reset")) == 1
    refuse(~np.isfinite(amount) | (amount < 0), "the amount is missing, infinite or negative", "Correct it.")
    for name, values in (("duration", duration), ("every", every), ("repeats", repeats)):
        refuse((values < 0) | np.isinf(values), f"{name} is negative or infinite", "Correct it, or empty it.")
    refuse(
        ~np.isin(steady, (0, 1, 2)),
        "steady_state is not 0, 1 or 2",
        "Use 1 to replace the states by the steady state, and 2 to add it to them.",
    )
    only_reset = reset & (amount == 0) & (steady == 0)
    state = _states(frame, list(system.initial), only_reset, refuse)

    counts = "In repeats, give the number of doses after the first: 0 for a single dose."
    uncounted = np.isnan(numbers(frame["repeats"], "repeats")) if "repeats" in frame else True
    refuse((every > 0) & uncounted & (steady == 0), "there is an interval but no repeats", counts)
    refuse(repeats % 1 != 0, "repeats is not a whole number", counts)
    refuse((repeats > 0) & (every == 0), "there are repeats but no interval", "Give it as every, above 0.")
    refuse(only_reset & (repeats > 0), "a reset has repeats", "Give each reset a row of its own.")

    _check_rates(rate, duration, state, system, refuse)
    endless = (amount == 0) & (steady > 0) & (every == 0) & ((rate > 0) | (rate == MODELLED["rate"]))
    constant = "A constant infusion at steady state has a rate, amount 0 and no every."
    refuse((amount == 0) & (rate > 0) & ~endless, "there is a rate but no amount", f"Empty it. {constant}")
    refuse(
        (steady > 0) & (every == 0) & ~endless,
        "a steady state has no interval",
        f"Give it as every. {constant}",
    )
    _check_steady_states(steady, system, refuse)
    return np.column_stack(
        [start, amount, duration, rate, every, steady, reset | (steady == 1), state, repeats]
    )


def _states(frame: pd.DataFrame, states: Sequence[str], only_reset: Mask, refuse: Refuse) -> Integers:
    cells = frame["state"].tolist() if "state" in frame else [None] * len(frame)
    named = np.array(["" if pd.isna(cell) else label_text(cell) for cell in cells], dtype=object)
    state = pd.Index(states, dtype=object).get_indexer(named) + 1
    if (unknown := (state == 0) & (named != "")).any():
        wrong = named[unknown][0]
        closed_form = "A state in closed form takes its dose as a Constant in its expression."
        remedy = suggest(wrong, states) if states else closed_form
        refuse(unknown, f"{wrong!r} is not a state with an equation", remedy)
    refuse((state == 0) & ~only_reset, "the state is missing", "Only a reset with amount 0 needs none.")
    refuse(only_reset & (not states), "there is a reset", "No state has an equation, so none can be reset.")
    return state


def _check_rates(rate: Floats, duration: Floats, state: Integers, system: System, refuse: Refuse) -> None:
    refuse(
        np.isinf(rate) | ((rate < 0) & ~np.isin(rate, list(MODELLED.values()))),
        "the rate is infinite, or negative and neither -1 nor -2",
        "Use -1 for a rate that is an expression in the parameters, and -2 for such a duration.",
    )
    refuse((rate != 0) & (duration > 0), "there is both a rate and a duration", "Empty one of them.")
    for argument, code in MODELLED.items():
        for position, name in enumerate(system.initial, 1):
            if name not in getattr(system, argument):
                refuse(
                    (rate == code) & (state == position),
                    f"the rate is {code}, but the model has no {argument} for {name!r},",
                    f"Pass OdeModel(..., {argument}={{{name!r}: expression}}).",
                )


def _check_steady_states(steady: Floats, system: System, refuse: Refuse) -> None:
    used, instead = system.needed_by([system.equations]), "give the doses from their start, with repeats."
    if "t" in used:
        problem = "there is a steady state, but the equations change with t,"
        refuse(steady > 0, problem, f"Declare what changes as Varying, or {instead}")
    for name in (name for name in system.initial if name not in used):
        problem = f"there is a steady state, but no equation uses {name!r}, so that it cannot settle,"
        refuse(steady > 0, problem, f"Remove that state, or {instead}")
    if system.degrees != {1}:
        refuse(
            steady == 2,
            "steady_state is 2",
            "Regimens add up only if each term of the equations is one state times a factor that holds none, "
            f"in plain assignments. These equations are not of that form, so {instead}",
        )
