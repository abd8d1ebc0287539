"""Martingale and deviance residuals (Therneau, Grambsch and Fleming 1990), for any kind of censoring."""

import numpy as np
import pandas as pd
from scipy import special

from ..arrays import Floats, Integers
from ..censoring import EXACT
from ..errors import ModelError
from ..parallel import in_parallel
from ..results.answers.predictive import Predictive


def residuals(predictive: Predictive, kind: str) -> pd.Series:
    """By row, or by subject. It is NaN where the outcome is missing."""
    observed = predictive.response.observed
    if np.isfinite(observed.window.upper).any():
        raise ModelError("These residuals do not hold when truncation= has an upper end. Use pit().")
    rows, columns = np.flatnonzero(observed.counted), np.zeros((3, len(observed)))
    events = np.isfinite(observed.outcome.upper[rows]) * excess_shares(predictive, rows)
    columns[:, rows] = events, _expected(predictive, rows), np.ones(len(rows))
    index = observed.index
    if (subjects := observed.subjects) is not None:
        columns, index = np.array([np.bincount(subjects.of_row, own) for own in columns]), subjects.labels
    events, expected, counted = columns
    values = events - expected
    if kind == "deviance":
        values = np.sign(values) * np.sqrt(2 * np.maximum(special.kl_div(events, expected), 0))
    return pd.Series(np.where(counted > 0, values, np.nan), index, name=kind)


def excess_shares(predictive: Predictive, rows: Integers) -> Floats:
    """The chance that each row's event is from the model's hazard, and not from the background."""
    observed = predictive.response.observed
    if (rates := observed.background) is None:
        return np.ones(len(rows))

    def of_block(block: slice) -> Floats:
        own = rows[block]
        log_hazard = predictive.family.log_hazard(observed.outcome.lower[own], **predictive.parameters(own))
        return np.where(rates[own] > 0, special.expit(log_hazard - np.log(rates[own])).mean(axis=0), 1)

    return np.concatenate(in_parallel(of_block, predictive.blocks(len(rows))))


def _expected(predictive: Predictive, rows: Integers) -> Floats:
    """The posterior mean of the hazard that accrues until each row's exit, wherever in its set that is."""
    observed = predictive.response.observed

    def of_block(block: slice) -> Floats:
        own = observed[rows[block]]
        log_sf = predictive.family.survival_curve(**predictive.parameters(rows[block]))
        lower = log_sf(np.maximum(own.outcome.lower, own.window.lower))
        accrued = log_sf(own.window.lower) - lower
        if (bounded := np.isfinite(own.outcome.upper) & (own.outcome.code != EXACT)).any():
            # The rest is a standard exponential, known to be below the hazard of the set (Farrington 2000).
            accrued = accrued + np.where(
                bounded, 1 - 1 / special.exprel(lower - log_sf(own.outcome.upper)), 0
            )
        return accrued.mean(axis=0)

    return np.concatenate(in_parallel(of_block, predictive.blocks(len(rows))))
