"""`Censored`: for each row, a set that is known to hold the true value."""

from dataclasses import KW_ONLY, InitVar, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..arrays import Floats, Integers
from ..errors import DataError
from .frames import refuse_rows

EXACT, LEFT, RIGHT, MISSING, INTERVAL = 0, -1, 1, 2, 3
KINDS = {"exact": EXACT, "left": LEFT, "right": RIGHT, "interval": INTERVAL, "missing": MISSING}

# A limit and a value recorded at it may have been rounded differently, as logarithms in a file are.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Censored:
    """An outcome whose true value lies, for each row, in (lower, upper].

    Equal ends are an exact value, one open end is left or right censoring, and two are a missing value.

    Attributes:
        lower: Lower ends; -inf where open.
        upper: Upper ends; inf where open.
        left: The lower limit of measurement in force on each row, exact rows too. It is -inf where there
            is known to be none, and None if it was not given.
        right: The upper limit, likewise.
    """

    lower: Floats
    upper: Floats
    left: Floats | None = None
    right: Floats | None = None
    _: KW_ONLY
    # Only for the wording of errors.
    name: InitVar[str] = "the outcome"
    labels: InitVar[pd.Index | None] = None

    def __post_init__(self, name: str, labels: pd.Index | None) -> None:
        open_ends = {"lower": -np.inf, "upper": np.inf, "left": -np.inf, "right": np.inf}
        given = {end: getattr(self, end) for end in open_ends if getattr(self, end) is not None}
        arrays = dict(zip(given, _one_per_row(given), strict=True))
        for end, values in arrays.items():
            filled = np.where(np.isnan(values), open_ends[end], values)
            filled.flags.writeable = False
            object.__setattr__(self, end, filled)
        index = pd.RangeIndex(len(self)) if labels is None else labels
        self._check_bounds(name, index)
        if "left" in arrays or "right" in arrays:
            self._check_limits(name, index, arrays)

    def _check_bounds(self, name: str, index: pd.Index) -> None:
        infinite = (self.lower == np.inf) | (self.upper == -np.inf)
        refuse_rows(index, infinite, f"The value of {name} is infinite", "Censor it at a finite limit.")
        refuse_rows(
            index,
            self.lower > self.upper,
            f"The lower bound of {name} is above its upper bound",
            "Check whether the two are swapped.",
        )

    def _check_limits(self, name: str, index: pd.Index, given: dict[str, Floats]) -> None:
        left, right = self._limits
        refuse_rows(
            index, left >= right, f"The left limit of {name} is not below its right limit", "Correct them."
        )
        for side, word, limit, end, past in (
            ("left", "below", left, self.upper, self.upper < left),
            ("right", "above", right, self.lower, self.lower > right),
        ):
            if side not in given:
                continue
            refuse_rows(
                index,
                np.isnan(given[side]) & (self.code != MISSING),
                f"The {side} limit of {name} is missing",
                f"Fill it in, with {'-inf' if side == 'left' else 'inf'} where there was no limit.",
            )
            refuse_rows(
                index,
                past & ~_at(end, limit),
                f"The value of {name} is {word} its {side} limit, where nothing can be measured,",
                f"A censored row must hold the limit itself. Correct these rows or {side}=, or use "
                "limits(...) to censor every value past the limit.",
            )

    @cached_property
    def code(self) -> Integers:
        """Each row's kind: 0 exact, -1 left-censored, 1 right-censored, 2 missing, 3 interval."""
        by_open_ends = np.array([INTERVAL, LEFT, RIGHT, MISSING])
        code = by_open_ends[np.isinf(self.lower) + 2 * np.isinf(self.upper)]
        code[self.lower == self.upper] = EXACT
        code.flags.writeable = False
        return code

    @property
    def value(self) -> Floats:
        """The exact value, or the limit at which the row is censored; NaN for interval and missing rows."""
        end = np.where(self.code == LEFT, self.upper, self.lower)
        return np.where(self.code > RIGHT, np.nan, end)

    @property
    def finite_ends(self) -> Floats:
        """Every lower end that is not open, and then every upper one."""
        ends = np.append(self.lower, self.upper)
        return ends[np.isfinite(ends)]

    @property
    def _limits(self) -> tuple[Any, Any]:
        return -np.inf if self.left is None else self.left, np.inf if self.right is None else self.right

    @property
    def limits_known(self) -> bool:
        """Whether `left` and `right` explain all the censoring, so that replicates can be censored alike."""
        left, right = self._limits
        explained = (self.code == EXACT) | (self.code == MISSING)
        explained |= (self.code == LEFT) & _at(self.upper, left)
        explained |= (self.code == RIGHT) & _at(self.lower, right)
        return bool(explained.all())

    def apply_limits(self, values: ArrayLike) -> Floats:
        """True values of shape (..., rows) as they would be recorded: clipped to each row's limits."""
        return np.clip(np.asarray(values, dtype=float), *self._limits)

    def within(self, lower: Floats | float, upper: Floats | float) -> "Censored":
        """Each row's set cut to a window, without limits. A missing row becomes the window itself."""
        return Censored(np.maximum(self.lower, lower), np.minimum(self.upper, upper))

    def counts(self) -> dict[str, int]:
        """The number of rows that are `exact`, `left`, `right`, `interval` and `missing`."""
        return {kind: int(np.count_nonzero(self.code == code)) for kind, code in KINDS.items()}

    def describe(self) -> str:
        """The counts in words, such as "7 exact, 13 left-censored"."""
        return ", ".join(
            f"{count:,} {kind}{'' if kind in ('exact', 'missing') else '-censored'}"
            for kind, count in self.counts().items()
            if count
        )

    def __len__(self) -> int:
        return len(self.lower)

    def __getitem__(self, rows: Any) -> "Censored":
        left, right = (None if limit is None else limit[rows] for limit in (self.left, self.right))
        return Censored(self.lower[rows], self.upper[rows], left, right)

    def __repr__(self) -> str:
        return f"Censored({self.describe()})"


def recorded_value(lower: Floats, upper: Floats) -> Floats:
    """One number for each set: its value, the limit at which it is censored, or its midpoint."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(lower), upper, np.where(np.isinf(upper), lower, lower / 2 + upper / 2))


def _one_per_row(given: dict[str, Any]) -> tuple[Floats, ...]:
    arrays = [np.atleast_1d(np.asarray(values, dtype=float)) for values in given.values()]
    if len({array.shape for array in arrays} - {(1,)}) > 1 or any(array.ndim > 1 for array in arrays):
        shapes = ", ".join(f"{end} {array.shape}" for end, array in zip(given, arrays, strict=True))
        raise DataError(f"Bounds and limits need one value per row, but their shapes are {shapes}.")
    return np.broadcast_arrays(*arrays)


def _at(values: Floats, limit: Any) -> Any:
    with np.errstate(invalid="ignore"):
        return np.isfinite(limit) & (np.abs(values - limit) <= _ROUNDING * np.abs(limit))
