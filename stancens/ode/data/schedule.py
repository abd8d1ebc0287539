"""All that the solver needs besides parameter values: units, their times, constants and doses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...arrays import Floats, Integers, Mask
from ...errors import DataError
from ..equations.events import AMOUNT, DURATION, RATE, STATE, TIME
from ..equations.system import System
from .doses import MOST_FOR_A_UNIT, MOST_IN_ALL, NO_DOSES, count_doses, single_doses
from .varying import unpack

# An infusion this short, as a share of the times, would be lost between them. It is given as a bolus.
_INSTANT = 1e-10


@dataclass(frozen=True, eq=False)
class Schedule:
    """Rows in any order, each with a unit and a time.

    Attributes:
        unit: Each row's unit, counted from 0. Every unit has a row.
        t0: The start; or, if units have their own, the earliest time of any row or dose.
        constants: A row for each unit, as in `Cohort`.
        doses: Each unit's table, as in `Doses`.
        after_dose: Whether each row comes after the doses at its time. By default, none does.
    """

    unit: Integers
    time: Floats
    t0: float
    constants: Floats
    doses: Sequence[Floats]
    after_dose: Mask | bool = False
    _events: dict[System, list[Floats]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def order(self) -> Integers:
        """The rows as Stan has them: by unit, and then by time."""
        return np.lexsort((self._solved_times, self.unit))

    @cached_property
    def rows_by_unit(self) -> list[Integers]:
        return np.split(self.order, np.cumsum(np.bincount(self.unit))[:-1])

    def on_grid(self, units: list[int], times: Floats) -> "Schedule":
        """Some of the units, each at its own row of `times`."""
        unit = np.repeat(np.arange(len(units)), times.shape[1])
        return Schedule(unit, times.ravel(), self.t0, self.constants[units], [self.doses[u] for u in units])

    def of_units(self, units: Integers) -> tuple["Schedule", Integers]:
        """Some of the units, given in ascending order, at their own rows; and which rows those are."""
        rows = np.flatnonzero(np.isin(self.unit, units))
        unit, late = np.searchsorted(units, self.unit[rows]), np.broadcast_to(self.after_dose, len(self.time))
        doses = [self.doses[u] for u in units]
        return Schedule(unit, self.time[rows], self.t0, self.constants[units], doses, late[rows]), rows

    @cached_property
    def ends(self) -> Floats:
        """Each unit's last time."""
        return self.time[self.order[np.cumsum(np.bincount(self.unit)) - 1]]

    def dose_counts(self, system: System) -> list[Floats]:
        """For each unit, how many doses from each row of its table can come before its last time."""
        lagged = np.array([False, *(name in system.lag and not system.start for name in system.initial)])
        # A lag may be negative, but cannot bring a row's first dose before t0.
        counts = [
            count_doses(table, end + lagged[table[:, STATE].astype(int)] * (table[:, TIME] - self.t0))
            for table, end in zip(self.doses, self._just_after(self.ends), strict=True)
        ]
        totals = np.array([count.sum() for count in counts])
        if totals.max() > MOST_FOR_A_UNIT or totals.sum() > MOST_IN_ALL:
            raise DataError(
                f"Up to their last times, the units have {totals.sum():,.0f} doses, and one has "
                f"{totals.max():,.0f}. The limits are {MOST_IN_ALL:,} in all and {MOST_FOR_A_UNIT:,} for a "
                "unit. Check every and repeats, or give frequent doses as one infusion, with duration."
            )
        return counts

    def events(self, system: System) -> list[Floats]:
        """Each unit's doses one by one, and among them the other known times at which the solver stops."""
        if system not in self._events:  # a fit solves the same rows many times
            self._events[system] = list(self._each_units_events(system))
        return self._events[system]

    def _each_units_events(self, system: System) -> Iterator[Floats]:
        late = self._solved_times > self.time
        for u, (rows, counts) in enumerate(zip(self.rows_by_unit, self.dose_counts(system), strict=True)):
            doses = single_doses(self.doses[u], counts)
            stops = np.r_[self._switches(system, u), self._solved_times[rows[late[rows]]]]
            yield _with_stops(_with_durations(doses, system, abs(self.t0) + abs(self.ends[u])), stops)

    def stan_data(self, system: System) -> dict[str, Any]:
        events = self.events(system)
        table = np.vstack(events)
        return {
            "n_units": len(self.doses),
            "n_rows": len(self.time),
            "first_row": np.cumsum([1, *np.bincount(self.unit)]),
            "position": self.order + 1,
            "t0": self.t0,
            "time": self._solved_times[self.order],
            "n_constants": self.constants.shape[1],
            "constants": self.constants,
            "n_events": len(table),
            "first_event": np.cumsum([1, *map(len, events)]),
            "events": table[:, :STATE],
            "event_state": table[:, STATE].astype(int),
            "positive": np.array([system.states[name].positive for name in system.initial], dtype=int),
            "units_per_task": len(self.doses),
        }

    @cached_property
    def _solved_times(self) -> Floats:
        return np.where(self.after_dose, self._just_after(self.time), self.time)

    def _just_after(self, times: Floats) -> Floats:
        """By one and a half of Stan's `time_slack`: too late to precede a dose, too soon to be solved for."""
        return times + 1.5 * (1e-13 * (np.abs(times) + abs(self.t0)) + 1e-200)

    def _switches(self, system: System, unit: int) -> Floats:
        """The known times at which a unit's equations jump or bend."""
        if not system.varying_in_equations:
            return np.array(system.known_switches)
        packed = self.constants[unit : unit + 1, len(system.constants) :]
        return np.r_[system.known_switches, np.unique(unpack(packed, len(system.varying))[0, :, 0])]


def _with_durations(doses: Floats, system: System, size_of_times: float) -> Floats:
    """A known rate becomes a duration, unless bioavailability has a say in that."""
    whole = np.array([False, *(name not in system.bioavailability for name in system.initial)])
    known = (doses[:, RATE] > 0) & (doses[:, AMOUNT] > 0) & whole[doses[:, STATE].astype(int)]
    doses[known, DURATION] = doses[known, AMOUNT] / doses[known, RATE]
    doses[known, RATE] = 0
    doses[:, DURATION] *= doses[:, DURATION] > _INSTANT * size_of_times
    return doses


def _with_stops(doses: Floats, times: Floats) -> Floats:
    """With records that only stop the solver, each after the doses up to its time."""
    if not len(times):
        return doses
    stops = np.zeros((len(times), NO_DOSES.shape[1]))
    stops[:, TIME] = np.sort(times)
    return np.insert(doses, np.searchsorted(doses[:, TIME], stops[:, TIME], "right"), stops, axis=0)
