"""All that the solver needs besides parameter values: units, their times, constants and doses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...arrays import Floats, Integers
from ..equations.system import System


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

    def stan_data(self, system: System) -> dict[str, Any]:
        events = [_events(table, system.known_switches) for table in self.doses]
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


def _events(doses: Floats, switches: Sequence[float]) -> Floats:
    """Rows of time, amount added at once, change in rate, and state. An infusion starts and then stops."""
    time, state, amount, duration = doses.T
    infused = duration > 0
    rate = np.divide(amount, duration, out=np.zeros_like(amount), where=infused)
    starts = np.column_stack([time, amount * ~infused, rate, state])
    stops = np.column_stack([time + duration, 0 * amount, -rate, state])[infused]
    return np.vstack([starts, stops, np.outer(switches, [1, 0, 0, 0])])
