"""Which group each row is in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ...arrays import Integers
from ...censoring import column, describe_rows
from ...errors import DataError
from ...formulas.columns import level_codes, read_predictor, spelling


@dataclass(frozen=True, eq=False)
class Grouping:
    """The combinations of one or more columns' levels that occur in the fitted rows.

    Attributes:
        levels: Each column's levels.
        known: Each group's level in each column.
        fitted: Each fitted row's group.
    """

    levels: dict[str, pd.Index]
    known: pd.MultiIndex
    fitted: Integers

    @classmethod
    def of(cls, names: list[str], frame: pd.DataFrame) -> "Grouping":
        cleaned = {name: read_predictor(column(frame, name), name, categorical=True).cat for name in names}
        known, fitted = np.unique([values.codes for values in cleaned.values()], axis=1, return_inverse=True)
        levels = {name: values.categories for name, values in cleaned.items()}
        return cls(levels, pd.MultiIndex.from_arrays(known), fitted.ravel())

    @property
    def name(self) -> str:
        return ":".join(self.levels)

    @cached_property
    def labels(self) -> list[str]:
        parts = [levels[self.known.get_level_values(i)] for i, levels in enumerate(self.levels.values())]
        return [":".join(map(str, label)) for label in zip(*parts, strict=True)]

    def locate(self, frame: pd.DataFrame, allow_new: bool) -> tuple[Integers, list[str]]:
        """Each row's group, and the labels of unseen groups, which are numbered after the known ones."""
        codes = [level_codes(column(frame, name), name, levels) for name, levels in self.levels.items()]
        groups = self.known.get_indexer(pd.MultiIndex.from_arrays(codes))
        unseen = groups < 0
        labels = [
            ":".join(map(spelling, row)) for row in frame.loc[unseen, list(self.levels)].to_numpy(object)
        ]
        if labels and not allow_new:
            raise DataError(
                f"The group {labels[0]!r} of {self.name!r} ({describe_rows(frame.index, unseen)}) "
                "was not in the fitted data. Use groups='new' to draw an effect for it, "
                "or groups='population' for none."
            )
        positions, distinct = pd.factorize(pd.Index(labels, dtype=object))
        groups[unseen] = len(self.known) + positions
        return groups, list(distinct)
