"""Curves for plots: above all, the survival that a model expects a nonparametric estimate to show.

That is the mean of the rows' curves only if who is watched, and for how long, does not depend on the
predictors. Kaplan-Meier's estimate multiplies up the hazards of whoever is at risk, and so does this.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...arrays import Floats, Integers, blocks
from ...censoring import EXACT, LEFT, RIGHT, Observed
from ...errors import DataError, collect_warnings
from ...parallel import BLOCK_CELLS, in_parallel
from .estimates import Estimates, Layout, Report
from .prediction import Estimand
from .predictive import Parameters, Predictive

# A plot can show no more than this many rows and draws tell it.
_MOST_ROWS, _MOST_DRAWS, _TYPICAL_DRAWS = 400, 500, 16
_EXITS_IN_A_SET = 8
_ROUNDS = 300
_MOST_AVERAGED = 3000
_STEP = 1e-6


def population_curve(
    predictive: Predictive, rows: Integers, quantity: str, times: Floats, prob: float, **arguments: Any
) -> pd.DataFrame:
    """A quantity of these rows as one population, on as many rows and draws as a plot can show."""
    rows = rows[predictive.weights[rows] > 0]
    if not len(rows):
        raise DataError("A group holds no subject's first row, so it has no curve from time 0. Change by=.")
    some = replace(predictive.thinned(_MOST_DRAWS), only=_sample(rows))
    estimand = Estimand.read(some, quantity, t=times, **arguments)
    return pd.DataFrame(estimand.by_population(some, None, Report(prob)))


def hazard_at_risk(predictive: Predictive, rows: Integers, times: Floats, prob: float) -> pd.DataFrame:
    """The mean hazard of the fitted rows that the model expects to be at risk, were none censored."""
    predictive, observed, rows = predictive.thinned(_MOST_DRAWS), predictive.response.observed, _sample(rows)
    ends = np.where(observed.continued, observed.outcome.lower, np.inf)

    def totals(block: slice) -> Floats:
        """Events per unit of time, and the number at risk, by (time, sample)."""
        own, found = rows[block], []
        entry, log_sf = (
            observed.window.lower[own],
            predictive.family.survival_curve(**predictive.parameters(own)),
        )
        entered = log_sf(entry)
        for t in times:
            here, present = log_sf(t), (entry < t) & (t <= ends[own])
            shares = np.where(present, np.exp(here - entered), 0)
            # A difference is exact enough to draw, and reuses the curve, which is the costly part.
            events = np.where(shares > 0, shares * (log_sf(t * (1 - _STEP)) - here), 0) / (_STEP * t)
            found.append(np.array([events, shares]) @ observed.weights[own])
        return np.stack(found, axis=1)

    with np.errstate(all="ignore"), collect_warnings():  # where nobody is at risk, the curve has a gap
        events, at_risk = np.sum(in_parallel(totals, predictive.blocks(len(rows))), axis=0)
        return _table((events / at_risk).T, predictive, times, prob)


def _sample(rows: Integers) -> Integers:
    return np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_AVERAGED])


def _table(curve: Floats, predictive: Predictive, times: Floats, prob: float) -> pd.DataFrame:
    estimates = Estimates("curve", Layout(predictive.draws.shape, "t", pd.Index(times)), Report(prob))
    estimates.add(curve, slice(None))
    return pd.DataFrame(estimates.result())


def expected_survival(
    predictive: Predictive, rows: Integers, observed: Observed, times: Floats, prob: float
) -> pd.DataFrame:
    """The share above each time, among values in the range that the windows of these fitted rows cover."""
    predictive = predictive.thinned(_MOST_DRAWS)
    outcome, window = observed.outcome, observed.window
    strata = _Strata(predictive, rows, times[len(times) // 2])
    enters, leaves = (
        np.isfinite(predictive.family.linear(window.lower)).any(),
        np.isfinite(window.upper).any(),
    )
    varied = {side: len(np.unique(outcome.value[outcome.code == side])) > 1 for side in (LEFT, RIGHT)}
    if len(strata.rows) == 1:
        span = window.lower.min(), window.upper.max()
        curve = np.exp(
            predictive.family.log_lik(times, None, truncation=span, **predictive.parameters(strata.rows))
        )
    elif not leaves and (enters or varied[RIGHT] or predictive.response.left_side.form == "survival"):
        curve = _from_risk_sets(predictive, observed, strata, times, 1)
    elif not enters and (leaves or varied[LEFT]):
        curve = 1 - _from_risk_sets(predictive, observed, strata, times[::-1], -1)[:, ::-1]
    else:
        curve = _from_masses(predictive, rows, strata, times)
    return _table(curve, predictive, times, prob)


class _Strata:
    """Rows of like risk. One of each stratum shows how the stratum varies between draws.

    Attributes:
        typical: Each row's parameters, averaged over a few draws.
        of_row: Each row's stratum.
        members: The position of each stratum's chosen row.
        rows: Those rows of the data.
    """

    def __init__(self, predictive: Predictive, rows: Integers, time: float) -> None:
        drawn = predictive.thinned(_TYPICAL_DRAWS).parameters(rows)
        self.typical = {name: np.broadcast_to(v.mean(axis=0), len(rows)) for name, v in drawn.items()}
        odds = predictive.family.log_cdf(time, **self.typical) - predictive.family.log_sf(
            time, **self.typical
        )
        # In single precision, rows with the same predictors are not told apart by rounding.
        _, first, rank = np.unique(odds.astype(np.float32), return_index=True, return_inverse=True)
        count = min(len(first), _MOST_ROWS)
        self.of_row = rank * count // len(first)
        self.members = first[((np.arange(count) + 0.5) * len(first) / count).astype(int)]
        self.rows = rows[self.members]

    def at(self, positions: Integers) -> dict[str, Floats]:
        """Typical parameters as columns."""
        return {name: values[positions, None] for name, values in self.typical.items()}


def _from_risk_sets(
    predictive: Predictive, observed: Observed, strata: _Strata, times: Floats, way: int
) -> Floats:
    """By (sample, time). With `way` at -1 the axis is reversed, as for values below detection limits."""
    log_beyond = predictive.family.log_sf if way == 1 else predictive.family.log_cdf
    row, weights, exits = _exits(predictive, observed, strata, way)
    entries = (observed.window.lower if way == 1 else observed.window.upper)[row]
    edges = np.append(way * (way * entries).min(), times)
    edges = way * np.maximum.accumulate(way * edges)

    def hazards(at: Floats, p: Parameters) -> Floats:
        return np.nan_to_num(-np.diff(log_beyond(at, **p)), posinf=0)

    def totals(block: slice) -> Floats:
        """Each stratum's expected events between the edges, and its mean number at risk."""
        at = way * np.clip(way * edges, way * entries[block, None], way * exits[block, None])
        # Before the first time there is no width to share, and whoever has entered is at risk.
        shares = np.where(np.isinf(edges[:-1]), np.isinf(at[:, :-1]), np.diff(at) / np.diff(edges))
        own = strata.of_row[row[block]]
        summing = sparse.csr_array((weights[block], (own, np.arange(len(own)))), (len(strata.rows), len(own)))
        return np.array([summing @ hazards(at, strata.at(row[block])), summing @ np.nan_to_num(shares)])

    events, at_risk = np.sum(in_parallel(totals, blocks(len(row), len(edges), BLOCK_CELLS)), axis=0)
    with np.errstate(all="ignore"):
        usual = hazards(edges, strata.at(strata.members))
        factors = np.nan_to_num(np.where(usual > 0, events / usual, at_risk) / at_risk.sum(axis=0))
    # After the last time at which any are at risk, beyond rounding, those same rows carry on.
    last = np.flatnonzero(at_risk.sum(axis=0) > 1e-9 * weights[weights > 0].min(initial=1)).max(initial=0)
    factors[:, last + 1 :] = at_risk[:, [last]] / (at_risk[:, last].sum() or 1)
    p = {name: values[..., None] for name, values in predictive.parameters(strata.rows).items()}
    steps = _by_draws(lambda own: (hazards(edges, own) * factors).sum(axis=1), p, factors.size)
    return np.exp(-steps.cumsum(axis=1))


def _exits(
    predictive: Predictive, observed: Observed, strata: _Strata, way: int
) -> tuple[Integers, Floats, Floats]:
    """Rows, weights and when they stop being at risk. An unseen event is spread over its set."""
    family, outcome = predictive.family, observed.outcome.within(observed.window.lower, observed.window.upper)
    is_seen = np.isin(observed.outcome.code, (EXACT, way * RIGHT))
    seen, unseen = np.flatnonzero(is_seen), np.flatnonzero(~is_seen)
    p, ends = strata.at(unseen), (outcome.lower[unseen, None], outcome.upper[unseen, None])
    below, through = (np.exp(family.log_cdf(end, **p)) for end in ends)
    shares = (np.arange(_EXITS_IN_A_SET) + 0.5) / _EXITS_IN_A_SET
    spread = np.clip(family.quantile(below + shares * (through - below), **p), *ends)
    row = np.append(seen, unseen.repeat(_EXITS_IN_A_SET))
    exits = np.append((outcome.lower if way == 1 else outcome.upper)[seen], spread)
    return row, observed.weights[row] / np.where(is_seen[row], 1, _EXITS_IN_A_SET), exits


def _from_masses(predictive: Predictive, rows: Integers, strata: _Strata, times: Floats) -> Floats:
    """The mean of the rows' curves; under windows that differ, with Turnbull's allowance for the unseen."""
    observed = predictive.response.observed[rows]
    window, chosen = observed.window, strata.members
    weights = np.bincount(strata.of_row, observed.weights).astype(float)
    if differ := len(np.unique([window.lower, window.upper], axis=1).T) > 1:
        order = np.argsort(window.lower, kind="stable")
        chosen = order[:: -(-len(rows) // _MOST_ROWS)]
        weights = observed.weights[chosen]
    span = window.lower[chosen, None], window.upper[chosen, None]

    def above(p: Parameters) -> Floats:
        return weights @ np.exp(predictive.family.log_lik(times, None, truncation=span, **p)) / weights.sum()

    p = {name: values[..., None] for name, values in predictive.parameters(rows[chosen]).items()}
    curve = _by_draws(above, p, len(chosen) * len(times))
    if not differ:
        return curve
    seen = masses = -np.diff(curve, prepend=1, append=0)
    with np.errstate(all="ignore"):
        inside = np.diff(np.clip(times, *span)) / np.diff(times)
        inside = np.hstack([span[0] < times[0], inside, span[1] > times[-1]])
        for _ in range(_ROUNDS):
            masses = np.nan_to_num(seen / ((weights / (masses @ inside.T)) @ inside), posinf=0)
            masses /= masses.sum(axis=1, keepdims=True)
    return 1 - masses.cumsum(axis=1)[:, :-1]


def _by_draws(function: Callable[[Parameters], Floats], p: Parameters, width: int) -> Floats:
    """`function` of the parameters of a few draws at a time, each of which makes `width` numbers."""

    def of_block(block: slice) -> Floats:
        return function({name: values[block] if len(values) > 1 else values for name, values in p.items()})

    return np.concatenate(in_parallel(of_block, blocks(max(map(len, p.values())), width, BLOCK_CELLS)))
