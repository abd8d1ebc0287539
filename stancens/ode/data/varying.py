"""Known quantities that change within a unit, from the rows that hold them to the table that Stan reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...censoring import column, numbers, refuse_rows
from ...memory import require_memory
from ..declarations import Varying
from .clock import Clock
from .units import Units


@dataclass(frozen=True, eq=False)
class Course:
    """One unit's values of one quantity, at distinct sorted times. Past either end, it keeps that end's."""

    times: Floats
    values: Floats
    linear: bool

    @classmethod
    def level(cls, value: float) -> "Course":
        return cls(np.zeros(1), np.array([value]), linear=False)

    def at(self, times: Floats) -> Floats:
        if self.linear:
            return np.interp(times, self.times, self.values)
        return self.values[np.maximum(np.searchsorted(self.times, times, "right") - 1, 0)]

    @property
    def changes(self) -> Floats:
        """Its times, but for those at which nothing happens."""
        moved = np.diff(self.values) != 0
        return self.times[np.r_[True, moved] | (np.r_[moved, False] & self.linear)]

    def updated(self, new: "Course") -> "Course":
        """Itself up to the first time at which `new` says otherwise, and `new` from then on."""
        differing = new.times[~np.isclose(self.at(new.times), new.values, rtol=1e-9, atol=0)]
        if not len(differing):
            return self
        kept = (self.times < differing[0]) & ~np.isin(self.times, new.times)
        times, values = np.r_[self.times[kept], new.times], np.r_[self.values[kept], new.values]
        return Course(np.sort(times), values[np.argsort(times)], self.linear)


def read_courses(declared: Varying, frame: pd.DataFrame, units: Units, clock: Clock) -> list[Course]:
    """Each unit's, which is empty if none of its rows has a value. With no time column, a unit has one."""
    name = declared.column
    values = numbers(column(frame, name), name)
    refuse_rows(frame.index, np.isinf(values), f"{name!r} is infinite", "Correct it, or empty it.")
    timed = clock.column in frame
    times = clock.times(frame[clock.column]) if timed else np.zeros(len(frame))
    # A value may step at a dose. The one after it holds from a moment later, too soon for the solver to see.
    times = times + clock.after_dose(frame) * (1e-15 * np.abs(times) + 1e-250)
    table = pd.DataFrame({"unit": units.of_row, "time": times, "value": values})
    refuse_rows(
        frame.index,
        table.groupby(["unit", "time"])["value"].transform("nunique") > 1,
        f"{name!r} has more than one value for one unit at one time",
        "Keep the value that holds from then on, and empty the others."
        if timed
        else f"Say when each holds, in a column {clock.column!r}.",
    )
    unit, times, values = table.dropna().drop_duplicates().sort_values(["unit", "time"]).to_numpy().T
    ends = np.searchsorted(unit, np.arange(1, len(units)))
    pieces = zip(np.split(times, ends), np.split(values, ends), strict=True)
    return [Course(*piece, declared.interpolate == "linear") for piece in pieces]


def pack(courses: Sequence[Sequence[Course]]) -> Floats:
    """A row for each unit, laid out as stan/ode_varying.stan says. Shorter tables repeat their last line."""
    times = [np.unique(np.concatenate([course.changes for course in own])) for own in courses]
    longest = max(map(len, times))
    size = 8 * len(courses) * longest * (len(courses[0]) + 1)
    require_memory(10 * size, "The table of Varying quantities", "Give their values at fewer times.")
    padded = (np.pad(own, (0, longest - len(own)), "edge") for own in times)
    return np.stack(
        [
            np.column_stack([at, *(course.at(at) for course in own)]).ravel()
            for at, own in zip(padded, courses, strict=True)
        ]
    )


def unpack(packed: Floats, count: int) -> Floats:
    """The rows of `pack` as (unit, line, column), for `count` quantities. The first column is the time."""
    return packed.reshape(len(packed), -1, count + 1)
