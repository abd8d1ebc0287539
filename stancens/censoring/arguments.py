"""The arguments of a left-side form, lined up row by row."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..errors import DataError, DataWarning, warn
from .coercion import as_series, flags, numbers
from .frames import describe_rows, refuse_rows
from .outcome import LEFT, MISSING, RIGHT, Censored

_LIMITS = ("left", "limit", "lod", "loq", "right")


class Arguments:
    """Series, arrays, lists and single values, with the names and row labels that messages should use.

    The first argument is the outcome. One that is None counts as not given.
    """

    def __init__(self, **given: Any) -> None:
        self._outcome = next(iter(given))
        given = {key: values for key, values in given.items() if values is not None}
        self._series = {key: as_series(values, key) for key, values in given.items()}
        columns = [key for key, values in given.items() if np.ndim(values)]
        lengths = {len(self._series[key]) for key in columns} or {1}
        if len(lengths) > 1:
            sizes = ", ".join(f"{self.name(key)!r} has {len(self._series[key])}" for key in columns)
            raise DataError(f"Each argument needs one value per row, but {sizes}.")
        indexes = [values.index for values in given.values() if isinstance(values, pd.Series)]
        self.index = indexes[0] if indexes else pd.RangeIndex(lengths.pop())
        if not all(index.equals(self.index) for index in indexes):
            raise DataError(
                "The Series have different indexes, so their rows may not match. "
                "Align them, or pass arrays to pair the rows by position."
            )

    def __contains__(self, key: str) -> bool:
        return key in self._series

    def __getitem__(self, key: str) -> pd.Series:
        return self._series[key]

    def name(self, key: str) -> str:
        """The column's own name if it has one, or else the argument's."""
        name = self._series[key].name if key in self else None
        return key if name is None else str(name)

    def spread(self, values: Floats) -> Floats:
        """One value per row, also from a single value."""
        return np.broadcast_to(values, len(self.index))

    def numbers(self, key: str, default: float = np.nan) -> Floats:
        return self.spread(numbers(self[key], self.name(key)) if key in self else np.array(default))

    def flag_values(self, key: str, meaning: str) -> Floats:
        """A yes-or-no argument as 1, 0 or NaN."""
        return self.spread(flags(self[key], self.name(key), meaning))

    def flags(self, key: str, meaning: str, needed: ArrayLike) -> Any:
        """Where a yes-or-no argument is true. It may be missing only where it is not `needed`."""
        values = self.flag_values(key, meaning)
        self.refuse(
            np.isnan(values) & needed,
            f"{self.name(key)!r} is missing, though {self.name(self._outcome)!r} is not,",
            f"Fill it in, or empty {self.name(self._outcome)!r} too to make these rows missing.",
        )
        return values == 1

    def refuse(self, mask: ArrayLike, problem: str, remedy: str) -> None:
        refuse_rows(self.index, mask, problem, remedy)

    def warn(self, mask: Any, problem: str, remedy: str) -> None:
        if np.any(mask):
            warn(f"{problem} in {describe_rows(self.index, mask)}. {remedy}", DataWarning)

    def outcome(self, lower: Floats, upper: Floats, remedy: str = "mark them as censored") -> Censored:
        """These bounds, in which NaN is an open end, with the limits that were given.

        `remedy` says how this form records a row as past its limit.
        """
        left, right = (self.numbers(side) if side in self else None for side in ("left", "right"))
        name = repr(self.name(self._outcome))
        outcome = Censored(lower, upper, left, right, name=name, labels=self.index)
        # Many exports leave a value past the limit blank. If no row is at the limit, this may be one.
        limited = (key for key in _LIMITS if key in self and np.isfinite(self.numbers(key)).any())
        key = next(limited, None) if (outcome.code != MISSING).any() else None
        if key and not (outcome.code == (RIGHT if key == "right" else LEFT)).any():
            side = "above" if key == "right" else "below"
            self.warn(
                outcome.code == MISSING,
                f"No value is {side} its limit, and {name} is blank",
                f"Blanks count as missing. If they are {side} the limit, {remedy}.",
            )
        return outcome
