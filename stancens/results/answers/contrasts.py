"""The same rows under two values of a predictor."""

from typing import Any

import numpy as np
import pandas as pd

from .cases import Cases
from .estimates import Answer, Estimates, Layout, Report
from .questions import Question


def contrast(
    cases: Cases,
    column: str,
    values: tuple[Any, Any],
    question: Question,
    by: Any,
    ratio: bool,
    report: Report,
) -> Answer:
    """The population's quantity at the second value, less or over that at the first."""
    labels, members = cases.split(by)
    if by is None:
        labels = pd.Index([f"{values[1]} {'/' if ratio else '-'} {values[0]}"], name=column)
    layout = Layout(cases.draws.shape, None if by is None else "group", labels, question.points)
    name = f"{'ratio of' if ratio else 'difference in'} {question.name}"
    estimates = Estimates(name, layout, report, question.is_mean)
    worlds = [cases.with_column(column, value) for value in values]
    for world in worlds:
        world.parameters  # noqa: B018 - an unusable value is refused before any work
    for (items, point, before), (*_, after) in zip(
        *(question.averages(w, members) for w in worlds), strict=True
    ):
        with np.errstate(all="ignore"):
            change = after / before if ratio else after - before
        # A ratio to a mean that does not exist is not 0.
        estimates.add(np.where(question.is_mean & np.isinf(before), np.nan, change), items, point)
    return estimates.result()
