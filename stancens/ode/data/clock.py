"""The model's time: its column, its start and what it is counted in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask
from ...censoring import column, flags, numbers, refuse_rows
from ...errors import DataError
from ..declarations import Expression, finite_number

AFTER_DOSE = "after_dose"


@dataclass(frozen=True)
class Clock:
    """The time column, and how to read it.

    Attributes:
        t0: The earliest time allowed: minus infinity if each unit has a start of its own.
        in_days: Whether the fitted times were durations, which are read in days.
    """

    column: str
    t0: float
    in_days: bool

    @classmethod
    def of(cls, frame: pd.DataFrame, name: str, t0: Expression) -> "Clock":
        earliest = -np.inf if isinstance(t0, str) else finite_number(t0, "t0")
        return cls(name, earliest, _are_durations(column(frame, name)))

    def numbers(self, values: Any, name: str) -> Floats:
        """Times or lengths of time, on the model's scale."""
        result = numbers(values, name)
        if not self.in_days and _are_durations(values):
            raise DataError(
                f"{name!r} holds durations, but the model's time {self.column!r} is a plain number, whose "
                "unit is not known. Divide them by that unit, such as pandas.Timedelta(hours=1)."
            )
        return result

    def times(self, values: pd.Series, where: str = "The time") -> Floats:
        """Times from `t0` on."""
        times = self.numbers(values, str(values.name))
        problem = f"{where} {values.name!r} is"
        refuse_rows(values.index, ~np.isfinite(times), f"{problem} missing or infinite", "Fill it in.")
        remedy = "Set t0 to the time at which the initial values hold; it may be negative."
        refuse_rows(values.index, times < self.t0, f"{problem} before t0 = {self.t0:g}", remedy)
        return times

    def after_dose(self, frame: pd.DataFrame) -> Mask:
        """Whether each row comes after the doses at its time. One that does not say comes before."""
        if AFTER_DOSE in frame and self.column != AFTER_DOSE:
            return flags(frame[AFTER_DOSE], AFTER_DOSE, "after the dose") == 1
        for name in frame.columns.drop(self.column, errors="ignore"):
            if name.strip().lower() == AFTER_DOSE:
                raise DataError(f"The column {name!r} would not be read. Call it {AFTER_DOSE!r}, or drop it.")
        return np.zeros(len(frame), dtype=bool)


def _are_durations(values: Any) -> bool:
    series = pd.Series(values)
    return series.dtype.kind == "m" or pd.api.types.infer_dtype(series).startswith("timedelta")
