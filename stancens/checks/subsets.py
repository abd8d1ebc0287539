"""The rows that each panel of a check covers."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..arrays import Integers
from ..censoring import Observed
from ..results.grouping import Labels, row_labels
from ..results.model import Model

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
    found = []
    for number, response in enumerate(model.responses):
        observed, mask = response.observed, response.observed.counted
        levels = {"": np.arange(len(observed))} if by is None else levels_of(row_labels(response.data, by))
        observed.require_unsampled(
            "The band of a predictive check", "plot_survival() shows the fit over the weighted data."
        )
        observed.require_all_causes("A predictive check")
        name = observed.name if by is None or len(model.responses) > 1 else ""
        # Fewer copies than the weights say make a check less sharp, never wrong.
        share = min(1.0, (mask.sum() + _MOST_EXTRA_COPIES) / max(observed.weights[mask].sum(), 1))
        copies = np.maximum(np.round(observed.weights * share), 1).astype(int)
        observed = replace(observed, weights=observed.weights / copies)
        for level, members in levels.items():
            if len(rows := np.repeat(members, (copies * mask)[members])):
                found.append(Subset(", ".join(filter(None, (name, level))), number, rows, observed[rows]))
    return found


def levels_of(labels: pd.Series) -> dict[str, Integers]:
    name = "group" if labels.name is None else labels.name
    if pd.api.types.is_numeric_dtype(labels) and labels.nunique() > MOST_LEVELS:
        labels = pd.qcut(labels.astype(float), 4, duplicates="drop")
    groups = labels.groupby(labels, observed=True).indices
    return {
        f"{name} {'in' if isinstance(level, pd.Interval) else '='} {level}": at
        for level, at in groups.items()
    }
