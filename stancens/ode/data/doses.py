"""Each unit's doses. Repeats are written out only as far as a solution needs them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import ModelError

NO_DOSES = np.empty((0, 6))
MOST_FOR_A_UNIT, MOST_IN_ALL = 100_000, 2_000_000


@dataclass(frozen=True, eq=False)
class Doses:
    """Tables with the columns time, state (counted from 1), amount, duration, every and repeats.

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
                "Give them: fit.trajectories(times, units=..., doses=...)."
            )
        return table

    def to_dict(self) -> dict[str, Any]:
        others = None if self.others is None else self.others.tolist()
        return {"by_unit": {label: table.tolist() for label, table in self.by_unit.items()}, "others": others}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Doses":
        def table(rows: Any) -> Floats:
            if not rows:
                return NO_DOSES
            # Version 0.1 stored single doses, without the last two columns.
            return np.pad(np.array(rows, dtype=float), [(0, 0), (0, 6 - len(rows[0]))])

        others = None if stored["others"] is None else table(stored["others"])
        return cls({label: table(rows) for label, rows in stored["by_unit"].items()}, others)


def count_doses(table: Floats, until: Floats | float = np.inf) -> Floats:
    """How many doses each row gives up to and at a time."""
    start, *_, every, repeats = table.T
    with np.errstate(over="ignore"):
        intervals = np.divide(until - start, every, out=np.zeros(len(table)), where=repeats > 0)
    return np.where(start <= until, 1 + np.minimum(repeats, np.floor(intervals)), 0)


def single_doses(table: Floats, counts: Floats) -> Floats:
    """Time, state, amount and duration of the first `counts` doses of each row, in order of time."""
    source = np.repeat(np.arange(len(table)), counts.astype(int))
    doses = table[source, :4]
    doses[:, 0] += (np.arange(len(source)) - np.searchsorted(source, source)) * table[source, 4]
    return doses[np.lexsort(doses.T[::-1])]


def _same(one: Floats, other: Floats) -> bool:
    """One may have as repeats what the other has written out."""
    if np.array_equal(one, other):
        return True
    counts = count_doses(one), count_doses(other)
    return counts[0].sum() == counts[1].sum() <= MOST_FOR_A_UNIT and np.array_equal(
        single_doses(one, counts[0]), single_doses(other, counts[1])
    )
