"""The user's table of doses, of which every column is read or refused."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...censoring import as_frame, describe_values, label_text, numbers, refuse_rows
from ...errors import DataError, suggest
from .clock import Clock
from .doses import NO_DOSES, Doses
from .units import Units

_OWN_COLUMNS = ("state", "amount", "duration", "every", "repeats")
# What to do about columns that other programs read, by their names in lower case.
_REMEDIES = {
    name: remedy
    for names, remedy in {
        "rate": "Give an infusion's length as duration = amount / rate, left empty for a bolus.",
        "ss steady_state": "For a steady state, start the doses, and t0, ten half-lives earlier, "
        "with every and repeats.",
        "reset": "Give the rows and doses after a reset a unit of their own, with the patient as its group.",
        "evid mdv": "Keep only the rows that are doses, and drop it.",
        "lag alag tlag": "Pass OdeModel(..., lag={state: expression}).",
        "bioavailability f": "Pass OdeModel(..., bioavailability={state: expression}).",
        "ii interval tau": "Call it 'every'.",
        "addl": "Call it 'repeats'.",
        "amt dose": "The dose goes in 'amount'.",
        "dur tinf": "Call it 'duration'.",
        "cmt adm": "Name the dosed state in 'state'.",
    }.items()
    for name in names.split()
}


def read_doses(
    given: Any, unit: str | None, clock: Clock, states: Sequence[str], labels: Collection[str]
) -> Doses:
    """Doses of some of the units `labels`; or, from a table with no unit column, of every unit."""
    if given is None or (hasattr(given, "__len__") and len(given) == 0):
        return Doses({}, NO_DOSES)
    frame = as_frame(given)
    time, whose = _time_column(frame, clock.column), _unit_column(frame, unit, clock.column, labels)
    _refuse_unread(frame, time, whose, unit)
    table = _numbers(frame, time, clock, states)
    if whose is None:
        return Doses({}, table[np.lexsort(table.T[::-1])])
    units = Units.read(frame[whose])
    if unknown := [label for label in units.labels if label not in labels]:
        raise DataError(
            f"The doses name units that have no rows: {describe_values(unknown)}. "
            f"{suggest(unknown[0], labels)} Otherwise drop their doses."
        )
    order = np.lexsort((*table.T[::-1], units.of_row))
    tables = np.split(table[order], np.cumsum(np.bincount(units.of_row))[:-1])
    return Doses(dict(zip(units.labels, tables, strict=True)), None)


def _time_column(frame: pd.DataFrame, name: str) -> str:
    """The data's name for it, or else "time", which also serves when that name means something else here."""
    name = "time" if name in _OWN_COLUMNS else name
    return name if name in frame or "time" not in frame else "time"


def _unit_column(frame: pd.DataFrame, name: str | None, time: str, labels: Collection[str]) -> str | None:
    """Likewise, with "unit". None if there is neither."""
    taken = name in (*_OWN_COLUMNS, _time_column(frame, time))
    if name in frame and not taken:
        return name
    if "unit" in frame and time != "unit":
        return "unit"
    if name in frame and all(label_text(value) in labels for value in frame[name].tolist()):
        raise DataError(
            f"In the doses, {name!r} has a meaning of its own, so it cannot also say whose dose it is. "
            "Put the units' labels in a column called 'unit'."
        )
    return None


def _refuse_unread(frame: pd.DataFrame, time: str, whose: str | None, unit: str | None) -> None:
    read = [name for name in (whose or unit, time, *_OWN_COLUMNS) if name is not None]
    if unread := [name for name in frame.columns if name not in read]:
        remedies = [_remedy(name, [other for other in read if other not in frame]) for name in unread[:8]]
        everyone = "With no unit column, the doses would apply to every unit." * (not whose and bool(unit))
        advice = " ".join(filter(None, [*remedies, everyone, f"Keep only {', '.join(map(repr, read))}."]))
        raise DataError(f"The doses have columns that would not be read: {describe_values(unread)}. {advice}")
    if whose is None and unit is not None and (named := [name for name in frame.index.names if name]):
        raise DataError(
            f"The doses have {named[0]!r} as their index and no unit column, so they would apply to every "
            "unit. Call doses.reset_index() if it holds the units, and reset_index(drop=True) if not."
        )
    for name in (time, "state", "amount"):
        if name not in frame:
            raise DataError(f"The doses have no column {name!r}. Add it.")


def _remedy(name: str, absent: Sequence[str]) -> str:
    key = name.strip().lower()
    same = [f"Call it {other!r}." for other in absent if other.lower().rstrip("s") == key.rstrip("s")]
    remedy = same[0] if same else _REMEDIES.get(key)
    return f"{name!r}: {remedy}" if remedy else ""


def _numbers(frame: pd.DataFrame, time: str, clock: Clock, states: Sequence[str]) -> Floats:
    """The table as `Doses` holds it, in the user's order."""

    def refuse(mask: Any, problem: str, remedy: str) -> None:
        refuse_rows(frame.index, mask, f"In the doses, {problem}", remedy)

    start, amount = clock.times(frame[time], "In the doses,"), numbers(frame["amount"], "amount")
    duration, every, repeats = (
        read(frame[name], name) if name in frame else np.full(len(frame), np.nan)
        for name, read in (("duration", clock.numbers), ("every", clock.numbers), ("repeats", numbers))
    )
    named = np.array([label_text(name) for name in frame["state"].tolist()], dtype=object)
    state = pd.Index(states, dtype=object).get_indexer(named) + 1
    if not state.all():
        wrong = named[state == 0][0]
        closed_form = "A state in closed form takes its dose as a Constant in its expression."
        remedy = suggest(wrong, states) if states else closed_form
        refuse(state == 0, f"{wrong!r} is not a state with an equation", remedy)
    refuse(~np.isfinite(amount) | (amount < 0), "the amount is missing, infinite or negative", "Correct it.")
    for name, values in (("duration", duration), ("every", every), ("repeats", repeats)):
        refuse((values < 0) | np.isinf(values), f"{name} is negative or infinite", "Correct it, or empty it.")
    counts = "In repeats, give the number of doses after the first: 0 for a single dose."
    refuse((every > 0) & np.isnan(repeats), "there is an interval but no repeats", counts)
    duration, every, repeats = np.nan_to_num([duration, every, repeats])
    refuse(repeats % 1 != 0, "repeats is not a whole number", counts)
    refuse((repeats > 0) & (every == 0), "there are repeats but no interval", "Give it as every, above 0.")
    return np.column_stack([start, state, amount, duration, every, repeats])
