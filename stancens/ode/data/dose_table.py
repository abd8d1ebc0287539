"""The user's table of doses, of which every column is read or refused."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...censoring import as_frame, describe_values, label_text
from ...errors import DataError, suggest
from ..equations.events import TIME
from ..equations.system import System
from .clock import Clock
from .doses import NO_DOSES, Doses
from .records import read_records
from .units import Units

_OWN_COLUMNS = ("state", "amount", "duration", "rate", "every", "repeats", "steady_state", "reset")
# What to do about columns that other programs read, by their names in lower case.
_REMEDIES = {
    name: remedy
    for names, remedy in {
        "ss": "Call it 'steady_state'.",
        "evid mdv": "Read a NONMEM table with sc.read_nonmem.",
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


def read_doses(given: Any, unit: str | None, clock: Clock, system: System, labels: Collection[str]) -> Doses:
    """Doses of some of the units `labels`; or, from a table with no unit column, of every unit."""
    if given is None or (hasattr(given, "__len__") and len(given) == 0):
        return Doses({}, NO_DOSES)
    frame = as_frame(given)
    time, whose = _time_column(frame, clock.column), _unit_column(frame, unit, clock.column, labels)
    _refuse_unread(frame, time, whose, unit)
    table = read_records(frame, time, clock, system)
    if whose is None:
        return Doses({}, table[np.argsort(table[:, TIME], kind="stable")])
    units = Units.read(frame[whose])
    if unknown := [label for label in units.labels if label not in labels]:
        raise DataError(
            f"The doses name units that have no rows: {describe_values(unknown)}. "
            f"{suggest(unknown[0], labels)} Otherwise drop their doses."
        )
    order = np.lexsort((table[:, TIME], units.of_row))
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
        if name not in frame and not (name == "state" and "reset" in frame):
            raise DataError(f"The doses have no column {name!r}. Add it.")


def _remedy(name: str, absent: Sequence[str]) -> str:
    key = name.strip().lower()
    same = [f"Call it {other!r}." for other in absent if other.lower().rstrip("s") == key.rstrip("s")]
    remedy = same[0] if same else _REMEDIES.get(key)
    return f"{name!r}: {remedy}" if remedy else ""
