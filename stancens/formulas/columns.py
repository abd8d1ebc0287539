"""Predictor columns as people load them, turned into plain numbers or plain categories."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from ..arrays import Mask
from ..censoring import as_cells, canonical, describe_rows, label_text, numbers
from ..errors import DataError, suggest
from ..format_1 import in_format_1
from .labels import refuse_dates_and_measures, warn_of_doubtful_levels

_LOOKS_NUMERIC = r"[<>≤≥=\s]*[-+−]?[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?"


def read_predictor(values: pd.Series, name: str, categorical: bool = False) -> pd.Series:
    """A column of the fitted rows, cleaned, with a look at what its text may have been meant to say."""
    is_declared = categorical or isinstance(values.dtype, pd.CategoricalDtype)
    if values.dtype.kind in "OSUM" and not is_declared and not in_format_1():
        refuse_dates_and_measures(values, name)
    cleaned = clean_predictor(values, name, categorical)
    if isinstance(cleaned.dtype, pd.CategoricalDtype):
        warn_of_doubtful_levels(cleaned.cat.categories, name)
    return cleaned


def clean_predictor(values: pd.Series, name: str, categorical: bool = False) -> pd.Series:
    """Floats, booleans or a categorical, with nothing missing. Text that spells numbers is numbers."""
    if categorical or isinstance(values.dtype, pd.CategoricalDtype):
        return _categories(values, name)
    if types.infer_dtype(values) == "boolean":
        refuse_missing(values.isna().to_numpy(), name, values.index)
        return values.astype(bool)
    if values.dtype.kind in "OSU" and not _mostly_numeric(values):
        return _categories(values, name)
    return _finite_numbers(values, name, remedy=f" If it holds categories, write C({name}).")


def clean_like(values: pd.Series, name: str, fitted: pd.Series) -> pd.Series:
    """A column of new rows, read as the same kind of thing as the fitted one."""
    if not isinstance(fitted.dtype, pd.CategoricalDtype):
        return _finite_numbers(values, name).astype(fitted.dtype if values.isin([0, 1]).all() else float)
    levels = fitted.cat.categories
    codes = level_codes(values, name, levels)
    if (unseen := codes < 0).any():
        raise unseen_level(values[unseen].tolist()[0], name, levels, describe_rows(values.index, unseen))
    return pd.Series(pd.Categorical.from_codes(codes, dtype=fitted.dtype), values.index)


def level_codes(values: pd.Series, name: str, levels: pd.Index) -> NDArray[np.intp]:
    """Each value's position among known levels, or -1. The number 2 and the text "2" are the same level."""
    # Spelt as they are, since a fit in format 1 may hold one label in two Unicode forms.
    given = _categories(values, name, str).cat
    positions = levels.get_indexer(given.categories)
    as_text = {spelling(level): i for i, level in enumerate(levels)}
    spelt = [as_text.get(spelling(level), -1) for level in given.categories]
    return np.where(positions >= 0, positions, spelt)[given.codes]


def unseen_level(level: object, name: str, levels: pd.Index, rows: str = "") -> DataError:
    where = f" ({rows})" if rows else ""
    return DataError(
        f"Column {name!r} has the level {level!r}{where}, for which the model has no coefficient. "
        + suggest(level, levels)
    )


def refuse_missing(missing: Mask, name: str, index: pd.Index) -> None:
    if missing.any():
        raise DataError(
            f"The predictor {name!r} is missing or infinite in {describe_rows(index, missing)}. "
            "Only the outcome may be missing: fill these in, or drop the rows yourself."
        )


def spelling(level: object) -> str:
    """The text by which levels match. Through a text file, 2 may have become "2.0"."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", canonical(label_text(level)))


def _finite_numbers(values: pd.Series, name: str, remedy: str = "") -> pd.Series:
    try:
        floats = numbers(values, name)
    except DataError as error:
        raise DataError(f"{error}{remedy}") from None
    refuse_missing(~np.isfinite(floats), name, values.index)
    return pd.Series(floats, values.index, copy=False)


def _mostly_numeric(values: pd.Series) -> bool:
    distinct = pd.Series(as_cells(values.dropna().unique()), dtype=object).map(str).astype(object)
    return not len(distinct) or distinct.str.strip().str.fullmatch(_LOOKS_NUMERIC).mean() > 0.5


def _categories(values: pd.Series, name: str, spelt: Callable[[str], str] = canonical) -> pd.Series:
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    codes, found = pd.factorize(values, sort=declared)
    labels = [spelt(cell.strip()) if isinstance(cell, str) else cell for cell in as_cells(found)]
    blank = [i for i, label in enumerate(labels) if label == ""]
    refuse_missing((codes < 0) | np.isin(codes, blank), name, values.index)
    levels = list(dict.fromkeys(labels))
    if not declared:
        levels.sort(key=lambda level: (isinstance(level, str), level))
    position = {level: i for i, level in enumerate(levels)}
    recoded = np.array([position[label] for label in labels])[codes]
    return pd.Series(pd.Categorical.from_codes(recoded, levels), values.index)
