"""Which unit each row belongs to, and columns that have one value for each unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Integers
from ...censoring import column, describe_values, label_text, numbers, refuse_rows
from ...errors import DataError, suggest


@dataclass(frozen=True, eq=False)
class Units:
    """The distinct labels of a column, in order.

    Attributes:
        labels: Each as text.
        values: Each as the user has it.
        of_row: Each row's position among them.
    """

    labels: tuple[str, ...]
    values: tuple[Any, ...]
    of_row: Integers

    @classmethod
    def read(cls, labels: pd.Series) -> "Units":
        codes, found = pd.factorize(labels)
        texts = [label_text(value) for value in found.tolist()]
        blank = (codes < 0) | np.isin(codes, [i for i, text in enumerate(texts) if not text])
        refuse_rows(
            labels.index, blank, f"The label {labels.name!r} is missing", "Fill it in, or drop the rows."
        )
        values = dict(zip(texts, found.tolist(), strict=True))
        ordered = sorted(values, key=lambda text: (0, len(text), text) if text.isdigit() else (1, 0, text))
        position = {text: i for i, text in enumerate(ordered)}
        of_row = np.array([position[text] for text in texts])[codes]
        return cls(tuple(ordered), tuple(values[text] for text in ordered), of_row)

    def __len__(self) -> int:
        return len(self.labels)

    def positions(self, given: Any) -> list[int]:
        """Of the units that a `units=` argument names."""
        position = {label: u for u, label in enumerate(self.labels)}
        labels = [label_text(label) for label in (given if pd.api.types.is_list_like(given) else [given])]
        for label in labels or [""]:
            if label not in position:
                raise DataError(f"units: there is no fitted unit {label!r}. {suggest(label, position)}")
        return [position[label] for label in labels]

    def first_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A row for each unit, with the first value in each column that is not missing."""
        first = np.unique(self.of_row, return_index=True)[1]
        return frame.groupby(self.of_row).first().set_axis(frame.index[first])

    def check_constant(self, values: pd.Series, name: str) -> None:
        varies = values.groupby(self.of_row).nunique().to_numpy() > 1
        if varies.any():
            raise DataError(
                f"The column {name!r} must have one value for each unit, but varies within "
                f"{self._describe(varies)}. For something that changes over time, declare "
                f"Varying({name!r}) among the parameters, and use it in the equations or in derived."
            )

    def numbers(self, frame: pd.DataFrame, name: str) -> Floats:
        """Each unit's one value in a column. It need not be repeated on every row."""
        values = pd.Series(numbers(column(frame, name), name))
        self.check_constant(values, name)
        result = values.groupby(self.of_row).first().to_numpy()
        if (missing := ~np.isfinite(result)).any():
            raise DataError(
                f"The column {name!r} is missing or infinite for {self._describe(missing)}. Fill it in."
            )
        return result

    def _describe(self, marked: Any) -> str:
        return describe_units(np.array(self.labels)[marked].tolist())


def describe_units(labels: Sequence[str]) -> str:
    return f"unit{'s' * (len(labels) > 1)} {describe_values(labels)}"
