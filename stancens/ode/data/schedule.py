"""All that the solver needs besides parameter values: units, their times, constants and doses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...arrays import Floats, Integers
from ...errors import DataError
from ..equations.system import System
from .doses import MOST_FOR_A_UNIT, MOST_IN_ALL, count_doses, single_doses

# An infusion this short, as a share of the times, would be lost between them. It is given as a bolus.
_INSTANT = 1e-10


@dataclass(frozen=True, eq=False)
class Schedule:
    """Rows in any order, each with a unit and a time.

    Attributes:
        unit: Each row's unit, counted from 0. Every unit has a row.
        constants: Shape (unit, constant).
        doses: Each unit's table, as in `Doses`.
    """

    unit: Integers
    time: Floats
    t0: float
    constants: Floats
    doses: Sequence[Floats]

    @cached_property
    def order(self) -> Integers:
        """The rows as Stan has them: by unit, and then by time."""
        return np.lexsort((self.time, self.unit))

    @cached_property
    def rows_by_unit(self) -> list[Integers]:
        return np.split(self.order, np.cumsum(np.bincount(self.unit))[:-1])

    def on_grid(self, units: list[int], times: Floats) -> "Schedule":
        """Some of the units, each at its own row of `times`."""
        unit = np.repeat(np.arange(len(units)), times.shape[1])
        return Schedule(unit, times.ravel(), self.t0, self.constants[units], [self.doses[u] for u in units])

    @cached_property
    def ends(self) -> Floats:
        """Each unit's last time."""
        return self.time[self.order[np.cumsum(np.bincount(self.unit)) - 1]]

    def dose_counts(self, system: System) -> list[Floats]:
        """For each unit, how many doses from each row of its table can come before its last time."""
        lagged = np.array([False, *(name in system.lag for name in system.initial)])
        # A lag may be negative, but cannot bring a row's first dose before t0.
        counts = [
            count_doses(table, end + lagged[table[:, 1].astype(int)] * (table[:, 0] - self.t0))
            for table, end in zip(self.doses, self.ends, strict=True)
        ]
        totals = np.array([count.sum() for count in counts])
        if totals.max() > MOST_FOR_A_UNIT or totals.sum() > MOST_IN_ALL:
            raise DataError(
                f"Up to their last times, the units have {totals.sum():,.0f} doses, and one has "
                f"{totals.max():,.0f}. The limits are {MOST_IN_ALL:,} in all and {MOST_FOR_A_UNIT:,} for a "
                "unit. Check every and repeats, or give frequent doses as one infusion, with duration."
            )
        return counts

    def stan_data(self, system: System) -> dict[str, Any]:
        events = [
            _events(single_doses(table, counts), system.known_switches, abs(self.t0) + abs(end))
            for table, counts, end in zip(self.doses, self.dose_counts(system), self.ends, strict=True)
        ]
        table = np.vstack(events)
        return {
            "n_units": len(self.doses),
            "n_rows": len(self.time),
            "first_row": np.cumsum([1, *np.bincount(self.unit)]),
            "position": self.order + 1,
            "t0": self.t0,
            "time": self.time[self.order],
            "constants": self.constants,
            "n_events": len(table),
            "first_event": np.cumsum([1, *map(len, events)]),
            "events": table[:, :3],
            "event_state": table[:, 3].astype(int),
            "positive": np.array([system.states[name].positive for name in system.initial], dtype=int),
            "units_per_task": len(self.doses),
        }


def _events(doses: Floats, switches: Sequence[float], size_of_times: float) -> Floats:
    """Rows of time, amount added at once, change in rate, and state. An infusion starts and then stops."""
    time, state, amount, duration = doses.T
    infused = duration > _INSTANT * size_of_times
    rate = np.divide(amount, duration, out=np.zeros_like(amount), where=infused)
    starts = np.column_stack([time, amount * ~infused, rate, state])
    stops = np.column_stack([time + duration, 0 * amount, -rate, state])[infused]
    return np.vstack([starts, stops, np.outer(switches, [1, 0, 0, 0])])
