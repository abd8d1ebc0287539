"""Reading `by=`: a label for each row."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..censoring import as_cells, canonical, column, refuse_rows
from ..errors import DataError

type Labels = str | Sequence[object] | pd.Series


def kept_column(data: pd.DataFrame, name: str, fitted: bool) -> pd.Series:
    """A column of new rows; or, if `fitted`, of a fit's own copy of its rows."""
    try:
        return column(data, name)
    except DataError as error:
        remedy = f" A fit keeps only the columns that its model uses; for another, pass data[{name!r}]."
        raise DataError(f"{error}{remedy * fitted}") from None


def row_labels(data: pd.DataFrame, by: Labels, fitted: bool = True, argument: str = "by") -> pd.Series:
    """By position, from a column's name or from the labels themselves."""
    if isinstance(by, str):
        labels = kept_column(data, by, fitted)
    elif isinstance(by, pd.Series):
        same = by.index.equals(data.index)
        if not same and not (by.index.is_unique and data.index.isin(by.index).all()):
            raise DataError(
                f"{argument}= has another index than the data. For labels in row order, pass an array."
            )
        labels = by if same else by.reindex(data.index)
    elif np.shape(np.asarray(by)) == (len(data),):
        labels = pd.Series(by)
    else:
        raise DataError(
            f"{argument}= must be a column's name, or one label for each of the {len(data):,} rows."
        )
    labels = _tidied(labels)
    refuse_rows(data.index, labels.isna(), f"{argument}= is missing", "Give every row a label.")
    return labels.reset_index(drop=True)


def _tidied(labels: pd.Series) -> pd.Series:
    """Text is matched as a formula matches it, without surrounding spaces and in one Unicode form."""
    if labels.dtype.kind not in "OSU":
        return labels
    declared = isinstance(labels.dtype, pd.CategoricalDtype)
    codes, found = pd.factorize(labels, sort=declared)
    tidy = [canonical(cell.strip()) or None if isinstance(cell, str) else cell for cell in as_cells(found)]
    if tidy == found.tolist():
        return labels
    values = pd.Series([*tidy, None], name=labels.name).iloc[codes]
    order = pd.Index(tidy).dropna().unique()
    return values.astype(pd.CategoricalDtype(order)) if declared else values
