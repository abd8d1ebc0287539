"""One comparison within each of several subgroups, as a forest plot shows it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Integers
from ..censoring import label_text
from ..checks.subsets import levels_of
from ..errors import ModelError
from ..results.answers.contrasts import contrast
from ..results.answers.estimates import Estimates, Layout, Report
from ..results.answers.marginal_effects import conditional_ratio
from ..results.answers.prediction import Estimand
from ..results.answers.predictive import Predictive
from ..results.grouping import row_labels


def subgroup_table(
    predictive: Predictive,
    column: str,
    values: tuple[Any, Any],
    by: Any,
    estimand: Estimand | None,
    is_ratio: bool,
    prob: float,
) -> tuple[pd.DataFrame, str]:
    """The estimates, and what to call their axis."""
    if estimand is not None and estimand.points is not None and len(estimand.points) > 1:
        raise ModelError("A forest plot shows one number for each subgroup. Give a single t=, or state=.")
    subgroups: dict[str, Integers] = {"All": np.arange(len(predictive.frame))}
    for key in by if isinstance(by, list | tuple) else [by]:
        subgroups |= levels_of(row_labels(predictive.frame, key))
    tables, name = (
        {},
        "" if estimand is None else ("ratio of " if is_ratio else "difference in ") + estimand.title,
    )
    for label, rows in subgroups.items():
        if not (size := predictive.weights[rows].sum()):
            continue
        own = replace(predictive, only=rows)
        if estimand is None:
            name, log_ratio = conditional_ratio(own, column, values)
            estimates = Estimates(name, Layout(own.draws.shape, None, pd.Index([label])), Report(prob))
            estimates.add(np.exp(log_ratio)[:, None], slice(None))
            table = estimates.result()
        else:
            table = contrast(own, column, values, estimand, None, is_ratio, Report(prob))
        size = np.count_nonzero(own.weights) if predictive.response.observed.sampled else size
        tables[label] = pd.DataFrame(table).assign(size=size).iloc[0]
    table, (before, after) = pd.DataFrame(tables).T, map(label_text, values)
    label = name.replace("_", " ").capitalize() + " (log scale)" * is_ratio
    label += f"\n{column}: {after} against {before}"
    if estimand is None:
        label += f"; above 1 means {'earlier' if 'hazard' in name or 'odds' in name else 'later'} events"
        same = np.allclose(table["estimate"], table["estimate"].iloc[0], rtol=1e-9)
        label += "\nThe formula has no interaction, so it is the same in every subgroup" * same
    return table, label
