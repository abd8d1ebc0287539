"""The survival curve that a model expects a nonparametric estimate of its rows to show."""

import numpy as np
import pandas as pd

from ...arrays import Floats, Integers
from ...families import Family
from ...parallel import in_parallel
from .cases import Cases
from .estimates import Estimates, Layout, Report
from .population import Population
from .quantities import Parameters

# A plot can show no more than this many rows and draws tell it.
_MOST_ROWS, _MOST_DRAWS, _RANKING_DRAWS = 400, 500, 8


def expected_survival(cases: Cases, rows: Integers, times: Floats, prob: float) -> pd.DataFrame:
    """The share of these fitted rows' population above each time.

    Under truncation the rows are not a fair sample, so each stands for the inverse of its chance of being
    seen, and the curve is conditional on the range that the windows cover.
    """
    window = cases.response.observed.window
    start, end = window.lower[rows].min(), window.upper[rows].max()
    truncated = np.isfinite(window.lower[rows]).any() or np.isfinite(window.upper[rows]).any()

    def above(family: Family, p: Parameters, t: float) -> Floats:
        if not truncated:
            return np.exp(family.log_sf(t, **p))
        return np.exp(family.log_lik(t, None, truncation=(start, end), **p))

    def stands_for(family: Family, p: Parameters, rows: Integers) -> Floats:
        if not truncated:
            return np.ones(p["mu"].shape)
        log_seen = family.log_lik(window.lower[rows], window.upper[rows], **p)
        log_share = family.log_lik(start, end, **p) - log_seen
        return np.exp(log_share - log_share.max(axis=1, keepdims=True))

    population = Population.of(cases, rows, cases.kinds([window.lower, window.upper] if truncated else []))
    rows, weights = population.rows, population.weights
    if len(rows) > _MOST_ROWS:
        p = cases.thinned(_RANKING_DRAWS).parameters(rows)
        share = stands_for(cases.family, p, rows).mean(axis=0)
        picked, counts = _representatives(
            above(cases.family, p, times[len(times) // 2]).mean(axis=0), weights * share
        )
        rows, weights = rows[picked], counts / share[picked]

    cases = cases.thinned(_MOST_DRAWS)
    p = cases.parameters(rows)
    share = stands_for(cases.family, p, rows) * weights
    share /= share.sum(axis=1, keepdims=True)
    curve = in_parallel(lambda t: (above(cases.family, p, t) * share).sum(axis=1), list(times))
    estimates = Estimates("survival", Layout(cases.draws.shape, "t", pd.Index(times)), Report(prob))
    estimates.add(np.transpose(curve), slice(None))
    return pd.DataFrame(estimates.result())


def _representatives(risk: Floats, weights: Floats) -> tuple[Integers, Integers]:
    """Rows at evenly spaced weighted quantiles of risk, and how often each was picked."""
    order = np.argsort(risk, kind="stable")
    marks = (np.arange(_MOST_ROWS) + 0.5) / _MOST_ROWS * weights.sum()
    return np.unique(order[np.searchsorted(weights[order].cumsum(), marks)], return_counts=True)
