"""What a column of weights means: copies of a row, or the share of a population that it stands for."""

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import DataError, DataWarning, ModelError, suggest, warn
from .coercion import per_row
from .frames import refuse_rows
from .outcome import EXACT, INTERVAL, MISSING, Censored

_KINDS = ("frequency", "sampling")
_REMEDY = (
    "Pass weight_kind='sampling' for survey or propensity weights, or weight_kind='frequency' if a row of "
    "weight 3 really is three observations."
)
# Counts of identical rows are seldom all so large in a table so long.
_MANY_ROWS, _LARGE = 30, 10


def read_weights(frame: pd.DataFrame, name: str | None, kind: str | None, outcome: Censored) -> Floats:
    """How much each row counts in the likelihood."""
    if kind is not None and kind not in _KINDS:
        raise ModelError(f"There is no weight_kind={kind!r}. {suggest(kind, _KINDS)}")
    if name is None:
        if kind is not None:
            raise ModelError(f"weight_kind={kind!r} needs weights=, the name of their column.")
        return np.ones(len(frame))
    if not isinstance(name, str):
        raise ModelError(f"weights= must be the name of a column, not {type(name).__name__}.")
    weights = per_row(frame, name, "weights")
    check_weights(weights, name, frame.index)
    if kind is None:
        _check_they_are_counts(weights, name, frame.index)
    return _rescaled(weights, outcome) if kind == "sampling" else weights


def check_weights(weights: Floats, name: str, index: pd.Index) -> None:
    """Raise a `DataError` unless these can be weights."""
    refuse_rows(
        index,
        ~np.isfinite(weights) | (weights < 0),
        f"The weight {name!r} is missing, infinite or negative",
        "A weight says how much a row counts; 0 leaves it out.",
    )
    if not weights.any():
        raise DataError(f"Every weight in {name!r} is 0, so no row counts.")


def _check_they_are_counts(weights: Floats, name: str, index: pd.Index) -> None:
    fractional = ~np.isclose(weights, np.round(weights), rtol=1e-12, atol=0)
    refuse_rows(index, fractional, f"The weight {name!r} is not a whole number", _REMEDY)
    used = weights[weights > 0]
    if len(used) >= _MANY_ROWS and _LARGE <= used.min() < used.max():
        warn(
            f"The weights in {name!r} are all {used.min():,.0f} or more, so these {len(used):,} rows count "
            f"as {used.sum():,.0f} observations, with intervals as narrow as that implies. {_REMEDY}",
            DataWarning,
        )


def _rescaled(weights: Floats, outcome: Censored) -> Floats:
    """So that the rows that tell most add up to their effective number, and priors keep their usual say."""
    shares = weights / weights.max()
    for rows in (np.isin(outcome.code, (EXACT, INTERVAL)), outcome.code != MISSING):
        if (own := shares[rows]).any():
            return shares * own.sum() / (own @ own)
    return shares
