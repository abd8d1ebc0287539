"""The same rows under two values of a predictor, or of several."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ...errors import ModelError
from .estimates import Answer, Estimates, Layout, Report
from .prediction import Estimand
from .predictive import Predictive


def contrast(
    predictive: Predictive,
    column: str | Sequence[str],
    values: tuple[Any, Any],
    estimand: Estimand,
    by: Any,
    ratio: bool,
    report: Report,
) -> Answer:
    """The population's quantity at the second value, less or over that at the first."""
    labels, members = predictive.split(by)
    settings = [_setting(column, value) for value in values]
    compared = (" / " if ratio else " - ").join(map(_describe, settings[::-1]))
    columns, kind = ", ".join(settings[0]), "ratio of" if ratio else "difference in"
    # Titles are short, since pandas hides columns to make room for a long one.
    if by is None and estimand.points is None:
        labels, title = pd.Index([compared], name=columns), f"{kind} {estimand.title}"
    else:
        title = f"{estimand.title}, {columns} {compared}"
    layout = Layout(predictive.draws.shape, None if by is None else "group", labels, estimand.points, title)
    estimates = Estimates(f"{kind} {estimand.name}", layout, report, estimand.is_mean)
    worlds = [
        reduce(lambda world, pair: world.with_column(*pair), own.items(), predictive) for own in settings
    ]
    for world in worlds:
        world.parameters  # noqa: B018 - an unusable value is refused before any work
    for (items, point, before), (*_, after) in zip(
        *(estimand.averages(w, members) for w in worlds), strict=True
    ):
        with np.errstate(all="ignore"):
            change = after / before if ratio else after - before
        # A ratio to a mean that does not exist is not 0.
        estimates.add(np.where(estimand.is_mean & np.isinf(before), np.nan, change), items, point)
    return estimates.result()


def _setting(column: str | Sequence[str], value: Any) -> dict[str, Any]:
    if isinstance(column, str):
        return {column: value}
    names = list(column) if isinstance(column, list | tuple) else []
    if (
        not names
        or not isinstance(value, list | tuple)
        or not len(value) == len(names) == len({*map(str, names)})
    ):
        raise ModelError(
            "contrast takes a column and two of its values, or a list of different columns and two lists "
            "with a value for each, as in contrast(['arm', 'dose'], ['control', 0], ['drug', 10])."
        )
    return dict(zip(map(str, names), value, strict=True))


def _describe(setting: dict[str, Any]) -> str:
    values = ["each row's own" if np.ndim(value) else str(value) for value in setting.values()]
    return values[0] if len(values) == 1 else f"({', '.join(values)})"
