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

_LEVELS_TRIED = 20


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
        mark = " *" * (estimand is None and not _interacts(predictive, column, values, key))
        subgroups |= {
            label + mark: rows for label, rows in levels_of(row_labels(predictive.frame, key)).items()
        }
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
        size = np.float64(np.count_nonzero(own.weights)) if predictive.response.observed.sampled else size
        tables[label] = pd.DataFrame(table).assign(size=size).iloc[0]
    table, (before, after) = pd.DataFrame(tables).T, map(label_text, values)
    label = name.replace("_", " ").capitalize() + " (log scale)" * is_ratio
    label += f"\n{column}: {after} against {before}"
    if estimand is None:
        label += f"; above 1 means {'earlier' if 'hazard' in name or 'odds' in name else 'later'} events"
    if any(name.endswith(" *") for name in subgroups):
        label += f"\n* The formula has no interaction with {column}, so these cannot show one"
    return table, label


def _interacts(predictive: Predictive, column: str, values: tuple[Any, Any], key: Any) -> bool:
    """Whether the ratio changes when a subgroup's column alone does."""
    name, few = getattr(key, "name", key), predictive.thinned(2)
    if not isinstance(name, str) or name not in predictive.response.predictors or name == column:
        return False
    levels = predictive.frame[name].drop_duplicates().iloc[:_LEVELS_TRIED]
    ratios = [conditional_ratio(few.with_column(name, level), column, values)[1] for level in levels]
    return bool(np.ptp(ratios, axis=0).max() > 1e-9)
