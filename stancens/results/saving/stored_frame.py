"""A data frame as plain arrays and JSON, and back, with its dtypes, index and the categories in use."""

import datetime
import json
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import DataError

Arrays = dict[str, NDArray[Any]]

# A time zone in a dtype is opened as a file. So a slash may only join two words, as in Europe/Paris, which
# keeps it inside the database of zones; and none may be dateutil's, which takes any path.
_DTYPE = re.compile(r"(?!.*dateutil)[A-Za-z_]+\d{0,3}(\[([\w\[\](), =+:.-]|(?<=\w)/(?=\w))*\])?", re.ASCII)

# Values that JSON lacks are stored as [tag, *arguments]. A subclass comes before its parent.
_TAGGED: dict[str, tuple[type, Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "NA": (type(pd.NA), lambda _: [], lambda: pd.NA),
    "NaT": (type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "timestamp": (datetime.datetime, lambda value: [value.isoformat()], pd.Timestamp),
    "date": (datetime.date, lambda value: [value.isoformat()], datetime.date.fromisoformat),
    "time": (datetime.time, lambda value: [value.isoformat()], datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, lambda value: [pd.Timedelta(value).isoformat()], pd.Timedelta),
    "decimal": (Decimal, lambda value: [str(value)], Decimal),
    "interval": (pd.Interval, lambda value: [value.left, value.right, value.closed], pd.Interval),
    "period": (pd.Period, lambda value: [value.start_time, value.freqstr], pd.Period),
    "tuple": (tuple, list, lambda *items: items),
}


def encode_frame(frame: pd.DataFrame) -> tuple[dict[str, Any], Arrays]:
    """A description fit for JSON, and the one-dimensional arrays that it names."""
    arrays: Arrays = {}
    index = frame.index
    levels = [index.get_level_values(number) for number in range(index.nlevels)]
    description = {
        "columns": [_encode(values, f"column_{i}", arrays) for i, (_, values) in enumerate(frame.items())],
        "index": [_encode(values, f"index_{i}", arrays) for i, values in enumerate(levels)],
        "multi_index": isinstance(index, pd.MultiIndex),
    }
    return description, arrays


def decode_frame(description: Mapping[str, Any], arrays: Arrays) -> pd.DataFrame:
    """The frame that `encode_frame` described."""
    columns, levels = ([_decode(item, arrays) for item in description[key]] for key in ("columns", "index"))
    names = pd.Index([values.name for values in columns], tupleize_cols=False)
    frame = pd.concat(columns, axis=1, ignore_index=True).set_axis(names, axis=1)
    if description["multi_index"]:
        return frame.set_axis(pd.MultiIndex.from_arrays(levels))
    return frame.set_axis(_as_index(levels[0]))


def checked_dtype(name: str) -> str:
    """A stored dtype's name, if it is safe to hand to pandas and NumPy."""
    if not _DTYPE.fullmatch(name):
        raise TypeError(f"{name!r} is not a dtype that a fit is saved with")
    return name


def _encode(values: pd.Series | pd.Index, key: str, arrays: Arrays) -> dict[str, Any]:
    dtype = values.dtype
    try:
        item = {"name": _tag(values.name), "array": key}
        if isinstance(dtype, pd.CategoricalDtype):
            used = values.array.remove_unused_categories()  # the others may be of rows that were filtered out
            arrays[key] = np.asarray(used.codes)
            categories = _encode(used.categories, f"{key}_categories", arrays)
            return item | {"as": "codes", "categories": categories, "ordered": bool(dtype.ordered)}
        if isinstance(dtype, np.dtype) and dtype.kind in "biufmM":
            plain = dtype.kind in "iuf" and dtype != np.float16
            arrays[key] = np.asarray(values) if plain else np.asarray(values).view(f"i{dtype.itemsize}")
            return item | {"as": "numbers", "dtype": dtype.name}
        text = json.dumps([_tag(value) for value in values.tolist()])
    except TypeError as error:
        place = "The index" if key.startswith("index") else f"The column {values.name!r}"
        raise DataError(f"{place} cannot be saved: {error}. Convert it to text, and fit again.") from None
    arrays[key] = np.frombuffer(text.encode(), np.uint8)
    return item | {"as": "json", "dtype": _dtype_name(dtype)}


def _decode(item: Mapping[str, Any], arrays: Arrays) -> pd.Series:
    array, name = arrays[item["array"]], _untag(item["name"])
    if item["as"] == "codes":
        categories = _as_index(_decode(item["categories"], arrays))
        return pd.Series(pd.Categorical.from_codes(array, categories, item["ordered"]), name=name)
    if item["as"] == "numbers":
        return pd.Series(array.view(checked_dtype(item["dtype"])), name=name)
    values = [_untag(value) for value in json.loads(array.tobytes())]
    return pd.Series(values, dtype=checked_dtype(item["dtype"]), name=name)


def _as_index(values: pd.Series) -> pd.Index:
    return pd.Index(values, dtype=values.dtype, tupleize_cols=False)


def _dtype_name(dtype: Any) -> str:
    """A name from which pandas rebuilds the dtype. Arrow's decimals and dictionaries have none."""
    try:
        pd.api.types.pandas_dtype(checked_dtype(str(dtype)))
    except TypeError, NotImplementedError:
        return "object"
    return str(dtype)


def _tag(value: Any) -> Any:
    if isinstance(value, np.bool_ | np.integer | np.floating) and not isinstance(value, np.timedelta64):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    for tag, (kind, arguments, _) in _TAGGED.items():
        if isinstance(value, kind):
            return [tag, *map(_tag, arguments(value))]
    raise TypeError(f"it holds a {type(value).__name__}")


def _untag(value: Any) -> Any:
    return _TAGGED[value[0]][2](*map(_untag, value[1:])) if isinstance(value, list) else value
