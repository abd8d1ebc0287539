"""A frame of doses, checked and written out one dose to a row."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...censoring import as_frame, describe_values, numbers, refuse_rows
from ...errors import DataError, ModelError, suggest
from ...memory import require_memory
from .units import Units

_BYTES_PER_DOSE = 400


@dataclass(frozen=True, eq=False)
class Doses:
    """Tables with the columns time, state (counted from 1), amount and duration.

    Attributes:
        by_unit: The table of each unit that was named.
        others: The table of any other unit, or None where that is not known.
    """

    by_unit: Mapping[str, Floats]
    others: Floats | None

    @classmethod
    def read(
        cls,
        given: Any,
        unit: str | None,
        time: str,
        states: Sequence[str],
        labels: Collection[str],
        t0: float,
    ) -> "Doses":
        """Doses for the units `labels`. A frame with no unit column applies to every unit."""
        nothing = np.empty((0, 4))
        if given is None or len(given) == 0:
            return cls({}, nothing)
        frame = as_frame(given)
        table, source = _expand(frame, time if time in frame else _column(frame, "time", time), states, t0)
        unit = unit if unit in frame else "unit"
        if unit not in frame:
            _refuse_hidden_units(frame, {time, "time"})
            return cls({}, table)
        units = Units.read(frame[unit])
        if unknown := [label for label in units.labels if label not in labels]:
            raise DataError(
                f"The doses name units that have no rows: {describe_values(unknown)}. "
                f"{suggest(unknown[0], labels)} Otherwise drop their doses."
            )
        rows = pd.Series(source).groupby(units.of_row[source]).indices
        by_unit = dict.fromkeys(labels, nothing) | {units.labels[u]: table[at] for u, at in rows.items()}
        first, *rest = by_unit.values()
        return cls(by_unit, first if all(np.array_equal(first, other) for other in rest) else None)

    def of(self, label: str | None) -> Floats:
        """A unit's table. None stands for a unit that was not fitted."""
        table = self.by_unit.get(label, self.others) if label is not None else self.others
        if table is None:
            raise ModelError(
                "The fitted units had different doses, so those of a typical or new unit are not known. "
                "Give them: fit.trajectories(times, units=..., doses=...)."
            )
        return table

    def to_dict(self) -> dict[str, Any]:
        others = None if self.others is None else self.others.tolist()
        return {"by_unit": {label: table.tolist() for label, table in self.by_unit.items()}, "others": others}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Doses":
        def table(rows: Any) -> Floats:
            return np.array(rows, dtype=float).reshape(-1, 4)

        others = None if stored["others"] is None else table(stored["others"])
        return cls({label: table(rows) for label, rows in stored["by_unit"].items()}, others)


def _column(frame: pd.DataFrame, name: str, shown: str | None = None) -> str:
    if name not in frame:
        raise DataError(
            f"The doses have no column {shown or name!r}. {suggest(shown or name, frame.columns)}"
        )
    return name


def _refuse_hidden_units(frame: pd.DataFrame, time: set[str]) -> None:
    # A misspelt unit column would otherwise give every unit's doses to everybody.
    if extra := set(frame.columns) - {"state", "amount", "duration", "every", "repeats", *time}:
        raise DataError(
            f"The doses have no unit column, so they would apply to every unit, but they also have "
            f"{describe_values(sorted(map(str, extra)))}. Name the unit column as in the data, or drop these."
        )


def _expand(frame: pd.DataFrame, time: str, states: Sequence[str], t0: float) -> tuple[Floats, Any]:
    """The table of single doses in order of time, and the row of `frame` that each came from."""
    for name in {"lag", "bioavailability"} & set(frame.columns):
        raise DataError(
            f"{name} is not read from the doses. Pass OdeModel(..., {name}={{state: expression}})."
        )

    def refuse(mask: Any, problem: str, remedy: str) -> None:
        refuse_rows(frame.index, mask, f"In the doses, {problem}", remedy)

    start, amount = (numbers(frame[_column(frame, name)], name) for name in (time, "amount"))
    duration, every, repeats = (
        np.nan_to_num(numbers(frame[name], name), posinf=-1) if name in frame else np.zeros(len(frame))
        for name in ("duration", "every", "repeats")
    )
    named = frame[_column(frame, "state")].astype(object).map(lambda name: str(name).strip())
    state = pd.Index(states, dtype=object).get_indexer(named) + 1
    if not state.all():
        wrong = named[state == 0].iloc[0]
        refuse(state == 0, f"{wrong!r} is not a state with an equation", suggest(wrong, states))
    refuse(~np.isfinite(start), f"{time!r} is missing or infinite", "Fill it in.")
    refuse(start < t0, f"{time!r} is before t0 = {t0:g}", "Set t0 to the time of the first dose, or earlier.")
    refuse(~np.isfinite(amount) | (amount < 0), "the amount is missing, infinite or negative", "Correct it.")
    refuse(duration < 0, "the duration is negative or infinite", "Leave it empty, or 0, for a bolus.")
    refuse(
        (repeats < 0) | (repeats % 1 != 0),
        "repeats is not a whole number",
        "It counts doses after the first.",
    )
    refuse((repeats > 0) & (every <= 0), "there are repeats but no interval", "Give it as every, above 0.")
    refuse((every != 0) & ("repeats" not in frame), "there is an interval but no repeats", "Add that column.")
    require_memory(_BYTES_PER_DOSE * repeats.sum(), "Writing out the doses", "Check repeats.")
    source = np.repeat(np.arange(len(frame)), repeats.astype(int) + 1)
    number = np.arange(len(source)) - np.searchsorted(source, source)
    table = np.column_stack([start, state, amount, duration])[source]
    table[:, 0] += number * every[source]
    order = np.lexsort(table.T[::-1])
    return table[order], source[order]
