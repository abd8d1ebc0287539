"""`id=`: rows that are one subject's follow-up, cut into pieces that do not overlap."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..arrays import Floats, Integers
from ..errors import ModelError
from .coercion import distinct_cells
from .frames import canonical, column, label_text, refuse_rows
from .outcome import MISSING, Censored

# One row's end and the next one's start may have been computed in different ways.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Subjects:
    """Each row's subject, by its position among `labels`; and when the row starts."""

    of_row: Integers
    labels: pd.Index
    starts: Floats

    @classmethod
    def read(cls, frame: pd.DataFrame, name: str, starts: Floats) -> "Subjects":
        """7, 7.0 and " 7" are one subject."""
        if not isinstance(name, str):
            raise ModelError(f"id= must be the name of a column, not {type(name).__name__}.")
        values = column(frame, name)
        positions, cells = distinct_cells(values)
        texts = np.array([canonical(label_text(cell)) or None for cell in cells] + [None], object)
        codes = pd.factorize(texts)[0][positions]
        refuse_rows(frame.index, codes < 0, f"The id {name!r} is missing", "Give every row its subject.")
        return cls(codes, pd.Index(values.iloc[np.unique(codes, return_index=True)[1]], name=name), starts)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: object) -> "Subjects":
        kept, codes = np.unique(self.of_row[rows], return_inverse=True)  # type: ignore[call-overload]
        return Subjects(codes, self.labels[kept], self.starts[rows])  # type: ignore[call-overload]

    @cached_property
    def order(self) -> Integers:
        """The rows by subject, and within each by time."""
        return np.lexsort((self.starts, self.of_row))

    @cached_property
    def edges(self) -> Integers:
        """Where each subject's rows begin in `order`, and where the last one's end."""
        return np.searchsorted(self.of_row[self.order], np.arange(len(self) + 1))

    @property
    def first(self) -> Integers:
        return self.order[self.edges[:-1]]

    @property
    def last(self) -> Integers:
        return self.order[self.edges[1:] - 1]

    @property
    def following(self) -> Integers:
        """For each row, its subject's next row, or -1."""
        following = np.full(len(self.order), -1)
        following[self.order[:-1]] = self.order[1:]
        following[self.last] = -1
        return following

    def changes(self, values: object) -> np.ndarray:
        """The rows on which `values` differ from those of their subject's first row."""
        codes = pd.factorize(np.asarray(values))[0]
        return codes != codes[self.first][self.of_row]

    def refuse_overlaps(self, outcome: Censored, index: pd.Index) -> None:
        rows = np.flatnonzero(outcome.code != MISSING)
        following, ends = (
            self[rows].following,
            np.where(np.isinf(outcome.upper), outcome.lower, outcome.upper)[rows],
        )
        early = (following >= 0) & (self.starts[rows][following] < ends - _ROUNDING * np.abs(ends))
        remedy = (
            "Each row must start when or after the one before it ends. Correct them, or drop any duplicate."
        )
        if np.isinf(self.starts).all():
            remedy = (
                "Give each row's start as truncation=('start', None). If the rows are separate members of a "
                f"cluster, such as two eyes, leave out id= and add the term (1 | {self.labels.name})."
            )
        overlapping = np.isin(np.arange(len(index)), rows[np.append(np.flatnonzero(early), following[early])])
        refuse_rows(index, overlapping, f"One {self.labels.name!r} has follow-up that overlaps", remedy)
