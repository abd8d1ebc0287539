"""Tables as users have them, and the naming of their columns and rows in messages."""

import unicodedata
from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..errors import DataError, suggest
from ..format_1 import in_format_1

_SHOWN = 5


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame from a pandas or Polars frame, an Arrow table or a dict of columns.

    Raises:
        DataError: If the data are none of those, have no rows, or repeat a column's name.
    """
    frame = _to_pandas(data)
    if not all(isinstance(name, str) for name in frame.columns):
        frame = frame.set_axis([str(name) for name in frame.columns], axis="columns")
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()]
        raise DataError(f"More than one column is named {describe_values(repeated)}. Rename or drop them.")
    if len(frame) == 0:
        raise DataError("The data have no rows. Check how they were read and filtered.")
    return frame


def _to_pandas(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        try:
            return pd.DataFrame(dict(data))
        except ValueError as error:
            raise DataError(f"The columns do not form a table: {error}.") from None
    if hasattr(data, "get_columns"):
        return pd.DataFrame({series.name: _from_polars(series) for series in data.get_columns()})
    if hasattr(data, "column_names") and hasattr(data, "to_pandas"):
        return data.to_pandas()
    raise DataError(
        "The data must be a pandas or Polars data frame, an Arrow table or a dict of columns, "
        f"not {type(data).__name__}."
    )


def _from_polars(series: Any) -> Any:
    # Polars' own to_pandas needs pyarrow.
    if type(series.dtype).__name__ == "Enum":
        return pd.Categorical(series.to_numpy(), categories=series.dtype.categories.to_list())
    return series.to_list() if series.dtype.is_nested() else series.to_numpy()


def column(frame: pd.DataFrame, name: str) -> pd.Series:
    """The named column, or a `DataError` that suggests the nearest name."""
    if name not in frame.columns:
        raise DataError(f"The data have no column {name!r}. {suggest(name, frame.columns)}")
    return frame[name]


def canonical(text: str) -> str:
    """One spelling of text that Unicode can write in two ways, such as é and e with an accent after it."""
    return text if in_format_1() else unicodedata.normalize("NFC", text)


def spelt_as(frame: pd.DataFrame, wanted: Container[str]) -> pd.DataFrame:
    """With columns renamed where `wanted` holds the same name in its other Unicode form."""
    names = {
        name: other
        for name in frame.columns
        if not name.isascii() and name not in wanted
        for other in (unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
        if other in wanted and other not in frame.columns
    }
    return frame.rename(columns=names) if names else frame


def label_text(label: Any) -> str:
    """A level or label as text. 7, 7.0 and "7" are the same."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label).strip()


def describe_rows(index: pd.Index, mask: ArrayLike) -> str:
    """The rows where `mask` is true, by the user's labels: "row 3", or "rows 3, 7 and 12 more"."""
    positions = np.flatnonzero(np.asarray(mask))
    shown = positions[:_SHOWN]
    labels = [repr(label) if isinstance(label, str) else str(label) for label in index[shown].tolist()]
    if not index.is_unique:
        labels = [f"{label} (position {position})" for label, position in zip(labels, shown, strict=True)]
    return f"{'row' if len(positions) == 1 else 'rows'} {_join(labels, len(positions))}"


def describe_values(values: Iterable[Any]) -> str:
    """The first few distinct values, as a phrase."""
    distinct = pd.Series(values).drop_duplicates()
    shown = [f"{v:g}" if isinstance(v, float) else repr(v) for v in distinct.iloc[:_SHOWN].tolist()]
    return _join(shown, len(distinct))


def _join(shown: list[str], total: int) -> str:
    parts = [*shown, f"{total - len(shown):,} more"] if total > len(shown) else shown
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


def refuse_rows(index: pd.Index, mask: ArrayLike, problem: str, remedy: str) -> None:
    """Raise a `DataError` that names the rows where `mask` is true, if there are any."""
    if np.any(mask):
        raise DataError(f"{problem} in {describe_rows(index, mask)}. {remedy}")
