"""The `by=` of checks and cross-validation, and the rows that each panel of a check covers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from ..arrays import Integers
from ..censoring import Observed, column, refuse_rows
from ..errors import DataError
from ..results.log_lik import counted
from ..results.model import Model

Labels: TypeAlias = str | Sequence[object] | pd.Series
MOST_LEVELS = 24
_MOST_EXTRA_COPIES = 20_000


@dataclass(frozen=True, eq=False)
class Subset:
    """Some counted rows of one response. A weighted row is repeated, as each copy has its own chance.

    Attributes:
        rows: Their positions in the data.
        observed: The same rows, with each one's weight shared among its copies.
    """

    label: str
    response: int
    rows: Integers
    observed: Observed


def subsets(model: Model, by: Labels | None) -> list[Subset]:
    """One for each response and level. A number with many values is cut at its quartiles."""
    levels = {"": np.arange(len(model.data))} if by is None else _levels(row_labels(model, by))
    found = []
    for number, response in enumerate(model.responses):
        observed, mask = response.observed, counted(response.observed)
        name = observed.name if by is None or len(model.responses) > 1 else ""
        # Fewer copies than the weights say make a check less sharp, never wrong.
        share = min(1.0, (mask.sum() + _MOST_EXTRA_COPIES) / max(observed.weights[mask].sum(), 1))
        copies = np.maximum(np.round(observed.weights * share), 1).astype(int)
        observed = replace(observed, weights=observed.weights / copies)
        for level, members in levels.items():
            if len(rows := np.repeat(members, (copies * mask)[members])):
                found.append(Subset(", ".join(filter(None, (name, level))), number, rows, observed[rows]))
    return found


def row_labels(model: Model, by: Labels) -> pd.Series:
    """A label for each row of the model's data, from a column's name or from the labels themselves."""
    data = model.data
    if isinstance(by, str):
        try:
            labels = column(data, by)
        except DataError as error:
            raise DataError(
                f"{error} A fit keeps only the columns that its model uses; "
                f"for another, pass by=data[{by!r}]."
            ) from None
    elif isinstance(by, pd.Series):
        same = by.index.equals(data.index)
        if not same and not (by.index.is_unique and data.index.isin(by.index).all()):
            raise DataError("by= has another index than the data. For labels in row order, pass an array.")
        labels = by if same else by.reindex(data.index)
    elif np.shape(np.asarray(by)) == (len(data),):
        labels = pd.Series(by)
    else:
        raise DataError(f"by= must be a column's name, or one label for each of the {len(data):,} rows.")
    refuse_rows(data.index, labels.isna(), "by= is missing", "Give every row a label.")
    return labels


def _levels(labels: pd.Series) -> dict[str, Integers]:
    name = "group" if labels.name is None else labels.name
    if pd.api.types.is_numeric_dtype(labels) and labels.nunique() > MOST_LEVELS:
        labels = pd.qcut(labels.astype(float), 4, duplicates="drop")
    labels = labels.reset_index(drop=True)
    groups = labels.groupby(labels, observed=True).indices
    return {
        f"{name} {'in' if isinstance(level, pd.Interval) else '='} {level}": at
        for level, at in groups.items()
    }
