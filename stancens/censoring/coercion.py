"""Columns of any dtype as floats, refusing whatever would need a guess."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Integers
from ..errors import DataError
from .frames import column, describe_values, refuse_rows

_DAY = pd.Timedelta(days=1)
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}


def as_series(values: Any, name: str) -> pd.Series:
    """A Series from a Series, an array, a list or a single value."""
    if isinstance(values, pd.Series):
        return values
    if np.ndim(values) > 1:
        raise DataError(f"{name!r} must have one value per row, but its shape is {np.shape(values)}.")
    label = getattr(values, "name", None) or None
    if hasattr(values, "__array__") and not isinstance(values, pd.api.extensions.ExtensionArray):
        values = np.atleast_1d(values)
    return pd.Series(values, name=label)


def numbers(values: Any, name: str) -> Floats:
    """A column as a new float array, with NaN where it is missing.

    Booleans become 0 and 1, durations become days, and text is read if it is a plain number or empty.

    Args:
        values: A Series, array or list of any dtype.
        name: What to call the column in a message.

    Raises:
        DataError: On dates, and on text such as `1,5` or `<0.5`.
    """
    series = as_series(values, name)
    if series.dtype.kind in "biuf":
        floats = series.to_numpy(dtype=float, na_value=np.nan, copy=True)
        return (
            _as_written(floats)
            if series.dtype.kind == "f" and getattr(series.dtype, "itemsize", 8) == 4
            else floats
        )
    if series.dtype.kind == "m":
        return (series / _DAY).to_numpy(dtype=float, na_value=np.nan, copy=True)
    floats, unread = read_cells(series, read_number)
    if unread.any():
        cells = series[unread]
        problem = f"{name!r} must hold numbers, but has {describe_values(cells)}"
        refuse_rows(series.index, unread, problem, _remedy(cells.iloc[0]))
    return floats


def per_row(frame: pd.DataFrame, given: Any, name: str) -> Floats:
    """One number for each row of `frame`, from a column's name, a number or an array."""
    if isinstance(given, str):
        return numbers(column(frame, given), given)
    values = numbers(given, name)
    if np.ndim(given) and len(values) != len(frame):
        raise DataError(f"{name} has {len(values)} values, but the data have {len(frame)} rows.")
    index = given.index if isinstance(given, pd.Series) else frame.index
    if not index.equals(frame.index) and index.isin(frame.index).all():
        raise DataError(
            f"{name} has the data's row labels in another order. Align it, as with .loc[data.index], or pass "
            "an array to pair the rows by position."
        )
    return np.broadcast_to(values, len(frame))


def flags(values: Any, name: str, meaning: str) -> Floats:
    """A yes-or-no column as 1, 0 or NaN. `meaning` says in a message what 1 stands for."""
    series = as_series(values, name)
    if series.dtype.kind in "biuf":
        floats, unread = numbers(series, name), np.zeros(len(series), dtype=bool)
    else:
        floats, unread = read_cells(series, _read_flag)
    unread |= (floats != 0) & (floats != 1) & ~np.isnan(floats)
    if unread.any():
        example = max(series[unread].tolist(), key=str)
        refuse_rows(
            series.index,
            unread,
            f"{name!r} must be 0, 1, False or True, but has {describe_values(series[unread])}",
            f"Its values are {describe_values(series.dropna())}: say which one means {meaning} "
            f"with a comparison, such as {name} == {example!r}."
            + " For competing events, use sc.MultiState."
            * (meaning == "an event" and series.nunique() > 2),
        )
    return floats


def distinct_cells(series: pd.Series) -> tuple[Integers, list[Any]]:
    """Each row's position among the distinct cells (-1 if it is empty), and those cells."""
    try:
        positions, cells = pd.factorize(series)
    except TypeError, NotImplementedError:
        raise DataError(f"The column {series.name!r} must hold one number or text in each row.") from None
    return positions, as_cells(cells)


def as_cells(values: Any) -> list[Any]:
    """Plain Python values, whatever the dtype. Files from SAS and HDF5 give their text as bytes."""
    cells = pd.Index(values, tupleize_cols=False).to_numpy(dtype=object).tolist()
    return [cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell for cell in cells]


def read_cells(series: pd.Series, read: Callable[[Any], float | None]) -> tuple[Floats, Any]:
    """Read each distinct cell once. Returns the rows' numbers, and where `read` gave None."""
    positions, cells = distinct_cells(series)
    results = [*map(read, cells), np.nan]
    unread = np.array([result is None for result in results])
    return np.array(results, dtype=float)[positions], unread[positions]


def read_number(cell: Any) -> float | None:
    """The number in one cell: NaN if it is empty, None if it holds something else."""
    if isinstance(cell, str):
        cell = cell.strip().replace("−", "-") or "nan"
        if "_" in cell:  # Python would read 1_5 as 15
            return None
    elif isinstance(cell, timedelta | np.timedelta64):
        return pd.Timedelta(cell) / _DAY
    try:
        return float(cell)
    except TypeError, ValueError, OverflowError:
        return None


def _read_flag(cell: Any) -> float | None:
    return _TRUTH_VALUES.get(str(cell).strip().lower(), read_number(cell))


def _as_written(floats: Floats) -> Floats:
    """Undo the rounding of short decimals to 32 bits, so that a stored 0.1 is at a limit of 0.1."""
    with np.errstate(all="ignore"):
        places = 6 - np.floor(np.log10(np.abs(floats)))
        up, down = 10 ** np.maximum(places, 0), 10 ** np.maximum(-places, 0)
        decimals = np.round(floats * up / down) * down / up
        return np.where(decimals.astype(np.float32) == floats, decimals, floats)


def _remedy(cell: Any) -> str:
    if isinstance(cell, date | np.datetime64):
        return "Subtract a start date from dates; the durations are read in days."
    if str(cell).strip().startswith(tuple("<>≤≥")) or str(cell).strip().upper() in ("ND", "BQL"):
        return "If these are a laboratory's results, read them as the outcome with reported(...)."
    if "," in str(cell):
        return (
            "A comma may mark decimals or thousands. Pass decimal=',' or thousands=',' to "
            "pandas.read_csv or, for an outcome, to reported(...)."
        )
    return "Correct these cells, or leave them empty if the value is missing."
