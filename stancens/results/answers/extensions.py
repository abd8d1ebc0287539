"""What a prediction can add to the fitted distribution: a life table, or predictors that change in time."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Integers, Rows
from ...censoring import Subjects, as_frame, describe_rows, per_row, refuse_rows
from ...errors import DataError, ModelError
from ...families import Distribution
from ...families.composite import AlongPath, WithPopulation, as_part
from ...formulas.columns import spelling
from ..grouping import kept_column
from ..model import RowParameters
from .predictive import Predictive

_OLDEST, _MOST_PARTS, _MOST_BREAKS = 150, 200, 50


class LifeTable:
    """A population's death rates, for `fit.predict(life_table=)` to add to the model's hazard.

    Args:
        table: A data frame with the columns `age`, in years, and `rate`, the hazard per year from that age
            until the next. The last rate holds for ever. For a yearly chance of death q, the rate is
            `-log(1 - q)`. Any other columns, such as `sex`, are matched to those of the rows.
        year: The length of a year in the outcome's unit of time: 1, 12 or 365.25, say.
        age: The column of the rows that holds their age in years at time 0.
    """

    _year: float
    _age: str
    _keys: list[str]
    _groups: np.ndarray
    _ages: Floats
    _rates: Floats

    def __init__(self, table: Any, *, year: float, age: str = "age") -> None:
        if isinstance(year, bool) or not isinstance(year, Real) or not 0 < float(year) < np.inf:
            raise ModelError(
                f"year= must be a year's length in the outcome's unit, such as 12, not {year!r}."
            )
        table = as_frame(table)
        ages, rates = per_row(table, "age", "age"), per_row(table, "rate", "rate")
        refuse_rows(
            table.index,
            ~((ages >= 0) & (ages <= _OLDEST) & (rates >= 0) & (rates < 10)),
            "The life table's age or rate is missing or impossible",
            "Give ages in years, and rates for one person and one year.",
        )
        self._year, self._age = float(year), age
        self._keys = [name for name in table if name not in ("age", "rate")]
        group, self._groups = pd.factorize(self._labels(table, False))
        self._ages, position = np.unique(ages, return_inverse=True)
        repeated = pd.MultiIndex.from_arrays([group, position]).duplicated(keep=False)
        refuse_rows(
            table.index, repeated, "The life table repeats an age", "Keep one row for each group and age."
        )
        self._rates = np.full((len(self._groups), len(self._ages)), np.nan)
        self._rates[group, position] = rates
        if np.isnan(self._rates).any():
            raise DataError(
                f"The life table's groups, by {', '.join(self._keys)}, do not all have the same ages. "
                "Complete them, and drop any column that does not mark a group."
            )

    def __repr__(self) -> str:
        by = f", by {', '.join(self._keys)}" * bool(self._keys)
        return f"LifeTable(ages {self._ages[0]:g} to {self._ages[-1]:g}{by})"

    def family(self, inner: Distribution) -> Distribution:
        if not inner.positive:
            raise ModelError(f"life_table= needs a family of times, not {inner.name!r}.")
        scaled = self._ages * self._year, self._rates / self._year
        return WithPopulation(inner.name, inner.declared, inner, *scaled, positive=True)

    def keys(self, predictive: Predictive) -> list[Any]:
        frame, fitted = predictive.frame, predictive.data is None
        labels, ages = self._labels(frame, fitted), predictive.read(self._age, "age")
        if (absent := (row := pd.Index(self._groups).get_indexer(labels)) < 0).any():
            raise DataError(
                f"The life table has no rates for {labels[absent][0]!r} "
                f"({describe_rows(frame.index, absent)}). Spell {', '.join(self._keys)} alike in both."
            )
        outside = (ages < self._ages[0]) | (ages > _OLDEST)
        remedy = f"Give it in years. The table starts at {self._ages[0]:g}."
        refuse_rows(frame.index, outside, f"{self._age!r} is outside the life table", remedy)
        return [row.astype(float), ages * self._year + np.zeros(len(frame))]

    def parameters(self, predictive: Predictive, inner: RowParameters) -> RowParameters:
        row, age = self.keys(predictive)
        return lambda rows: inner(rows) | {"table:row": row[None, rows], "table:age": age[None, rows]}

    def _labels(self, frame: pd.DataFrame, fitted: bool) -> np.ndarray:
        labels = np.full(len(frame), "", object)
        for k, name in enumerate(self._keys):
            texts = (
                kept_column(frame, name, fitted).astype(object).map(lambda cell: spelling(cell).casefold())
            )
            labels = labels + ", " * (k > 0) + texts.to_numpy(object)
        return labels


@dataclass(frozen=True, eq=False)
class Paths:
    """Subjects whose predictors change. `rows` is by (part, subject), and `starts` says when each begins."""

    data: pd.DataFrame | None
    rows: Integers
    starts: Floats

    @classmethod
    def followed(cls, predictive: Predictive) -> Predictive:
        """With one row for each subject."""
        response, frame = predictive.response, predictive.frame
        start = (response.truncation or [None])[0]
        if response.id is None or not isinstance(start, str) or response.family.direction > 0:
            raise ModelError(
                "path=True needs a hazard family, fitted with id= and a column of starts in truncation=."
            )
        subjects = Subjects.read(frame, response.id, predictive.read(start, "The start"))
        repeated = pd.MultiIndex.from_arrays([subjects.of_row, subjects.starts]).duplicated(keep=False)
        refuse_rows(
            frame.index, repeated, f"One {response.id!r} has two rows with the same start", "Keep one."
        )
        moved = np.zeros(len(frame), bool)
        for name in response.predictors:
            codes = pd.factorize(frame[name])[0][subjects.order] if name in frame else np.zeros(len(frame))
            moved |= np.diff(codes, prepend=-1) != 0
        moved[subjects.edges[:-1]] = True
        changes = subjects.order[moved]
        edges = subjects[changes].edges
        if (parts := np.diff(edges).max()) > _MOST_PARTS:
            raise DataError(
                f"A path changes {parts:,} times, and the limit is {_MOST_PARTS}. Merge some rows."
            )
        positions = edges[:-1] + np.arange(parts)[:, None]
        rows = changes[np.minimum(positions, edges[1:] - 1)]
        paths = cls(predictive.data, rows, np.where(positions < edges[1:], subjects.starts[rows], np.inf))
        return replace(
            predictive, data=frame.iloc[subjects.first].set_axis(subjects.labels), extensions=(paths,)
        )

    def family(self, inner: Distribution) -> Distribution:
        changes = np.unique(self.starts[1:][np.isfinite(self.starts[1:])])
        changes = changes if len(changes) <= _MOST_BREAKS else changes[-1:]
        return AlongPath(inner.name, inner.declared, inner, len(self.rows), tuple(changes), positive=True)

    def keys(self, predictive: Predictive) -> list[Any]:
        return [self.rows[0]]

    def parameters(self, predictive: Predictive, inner: RowParameters) -> RowParameters:
        supply = replace(predictive, data=self.data, extensions=()).parameters

        def at(subjects: Rows) -> dict[str, Floats]:
            found = {f"start:{k}": self.starts[k, subjects][None] for k in range(1, len(self.rows))}
            for k, rows in enumerate(self.rows):
                found |= as_part(supply(rows[subjects]), k)
            return found

        return at


def extended(predictive: Predictive, life_table: Any, path: bool = False) -> Predictive:
    predictive = Paths.followed(predictive) if path else predictive
    if life_table is None:
        return predictive
    if not isinstance(life_table, LifeTable):
        raise ModelError("life_table= takes sc.LifeTable(table, year=...), which is told the unit of time.")
    return replace(predictive, extensions=(*predictive.extensions, life_table))
