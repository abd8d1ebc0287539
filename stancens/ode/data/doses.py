"""Each unit's doses. Repeats are written out only as far as a solution needs them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import ModelError
from ..equations.events import AMOUNT, DURATION, EVERY, RATE, REPEATS, RESET, STATE, STEADY_STATE, TIME

NO_DOSES = np.empty((0, 9))
# The order in which columns are saved. Earlier versions had only the first four or six.
_SAVED = [TIME, STATE, AMOUNT, DURATION, EVERY, REPEATS, RATE, STEADY_STATE, RESET]
MOST_FOR_A_UNIT, MOST_IN_ALL = 100_000, 2_000_000


@dataclass(frozen=True, eq=False)
class Doses:
    """Tables of records, in the order in which they act.

    States are counted from 1, and 0 is none. A steady state of 1 is also marked as a reset.

    Attributes:
        by_unit: The table of each unit that was named.
        others: The table of any other unit, or None where that is not known.
    """

    by_unit: Mapping[str, Floats]
    others: Floats | None

    def unnamed(self, labels: Sequence[str]) -> list[str]:
        """Those of `labels` whose doses are not known."""
        return [label for label in labels if label not in self.by_unit and self.others is None]

    def completed(self, labels: Sequence[str]) -> "Doses":
        """With no doses for the unnamed among `labels`. If all then have the same, so has any other unit."""
        if self.others is not None:
            return self
        by_unit = {label: self.by_unit.get(label, NO_DOSES) for label in labels}
        first, *rest = by_unit.values()
        return Doses(by_unit, first if all(_same(first, other) for other in rest) else None)

    def of(self, label: str | None) -> Floats:
        """A unit's table. None stands for a unit that was not fitted."""
        table = self.by_unit.get(label, self.others) if label is not None else self.others
        if table is None:
            raise ModelError(
                "The fitted units had different doses, so those of a typical or new unit are not known. "
                "Give them as doses=."
            )
        return table

    def to_dict(self) -> dict[str, Any]:
        others = None if self.others is None else self.others[:, _SAVED].tolist()
        by_unit = {label: table[:, _SAVED].tolist() for label, table in self.by_unit.items()}
        return {"by_unit": by_unit, "others": others}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Doses":
        def table(rows: Any) -> Floats:
            result = np.zeros((len(rows), len(_SAVED)))
            if rows:
                result[:, _SAVED[: len(rows[0])]] = rows
            return result

        others = None if stored["others"] is None else table(stored["others"])
        return cls({label: table(rows) for label, rows in stored["by_unit"].items()}, others)


def count_doses(table: Floats, until: Floats | float = np.inf) -> Floats:
    """How many doses each row gives up to and at a time. A later reset ends its repeats."""
    start, repeats, resets = table[:, TIME], table[:, REPEATS], table[:, RESET] == 1
    until = np.minimum(until, np.append(start[resets], np.inf)[np.cumsum(resets)])
    with np.errstate(over="ignore"):
        intervals = np.divide(until - start, table[:, EVERY], out=np.zeros(len(table)), where=repeats > 0)
    return np.where(start <= until, 1 + np.minimum(repeats, np.floor(intervals)), 0)


def single_doses(table: Floats, counts: Floats) -> Floats:
    """The table with the first `counts` doses of each row written out, in the order in which they act."""
    source = np.repeat(np.arange(len(table)), counts.astype(int))
    doses, repeat = table[source], np.arange(len(source)) - np.searchsorted(source, source)
    doses[:, TIME] += repeat * doses[:, EVERY]
    doses[:, [STEADY_STATE, RESET]] *= (repeat == 0)[:, None]
    doses[:, EVERY] *= doses[:, STEADY_STATE] > 0
    doses[:, REPEATS] = 0
    # Between resets, the order of doses at one time changes nothing.
    return doses[np.lexsort((*doses.T[::-1], -doses[:, RESET], np.cumsum(table[:, RESET])[source]))]


def _same(one: Floats, other: Floats) -> bool:
    """One may have as repeats what the other has written out."""
    if np.array_equal(one, other):
        return True
    counts = count_doses(one), count_doses(other)
    return bool(counts[0].sum() == counts[1].sum() <= MOST_FOR_A_UNIT) and np.array_equal(
        single_doses(one, counts[0]), single_doses(other, counts[1])
    )
