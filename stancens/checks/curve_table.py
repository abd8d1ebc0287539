"""`nonparametric`: curves that assume no model, as a table with numbers at risk and intervals."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import special

from ..arrays import Floats, Integers, running_total
from ..censoring import EXACT, LEFT, LeftSide, Observed, StateSide, as_frame, read_observed, spelt_as
from ..errors import ModelError, collect_warnings
from ..formulas import column_name, read_call, split_sides, split_terms
from ..results.answers.prediction import read_points
from ..results.grouping import row_labels
from ..results.summary import tail_probabilities
from .aalen_johansen import aalen_johansen
from .nonparametric import nonparametric_survival

_REPLICATES, _MOST_DEFAULT_TIMES = 100, 500


def nonparametric(
    formula: str,
    data: Any,
    times: Any = None,
    *,
    truncation: tuple[Any, Any] | None = None,
    weights: str | None = None,
    weight_kind: str | None = None,
    id: str | None = None,
    prob: float = 0.95,
) -> pd.DataFrame:
    """Kaplan-Meier's or Turnbull's share above each time, or Aalen-Johansen's share in each state.

    Args:
        formula: Any left side of `Regression` or `MultiState`, `~`, and `1` or the columns that make groups.
        data: A data frame.
        times: A number or a list. By default the event times, or 500 of them for states and under sampling
            weights. Past the end of follow-up, `at_risk` is 0 and the last estimate is repeated.
        truncation: As for `Regression`.
        weights: As for `Regression`.
        weight_kind: As for `Regression`.
        id: As for `Regression`.
        prob: The mass of the intervals, which are formed on the log(-log) scale.

    Returns:
        `at_risk`, `estimate`, `se`, `lower` and `upper`, indexed by the groups, by any `state`, and by `t`.
    """
    left, right = split_sides(formula)
    frame = spelt_as(as_frame(data), f"{formula} {truncation} {weights} {id}")
    side = StateSide.parse(left).with_states_of(frame) if StateSide.suits(left) else LeftSide.parse(left)
    if isinstance(side, StateSide):
        truncation = side.window(truncation, id)
    given: dict[str, Any] = {
        "truncation": truncation,
        "weights": weights,
        "weight_kind": weight_kind,
        "id": id,
    }
    observed = read_observed(side, frame, positive=False, **given)
    observed.require_rows()
    codes = side.codes(frame) if isinstance(side, StateSide) else None
    if isinstance(side, StateSide) and observed.subjects is not None:
        side.refuse_broken_paths(frame, observed.subjects)
    times = None if times is None else np.unique(read_points(times, "times"))
    counted = np.flatnonzero(observed.counted)

    def table(rows: Integers) -> pd.DataFrame:
        own = observed[rows]
        at = _event_times(own, codes is not None or own.sampled) if times is None else times
        if codes is None:
            return survival_table(own, at, prob)
        names = cast(StateSide, side).states.names
        estimate, error = aalen_johansen(own, codes[0][rows], codes[1][rows], len(names), at)
        tables = (_table(own, at, *pair, prob) for pair in zip(estimate.T, error.T, strict=True))
        return pd.concat(tables, keys=names, names=["state"])

    if not (keys := [row_labels(frame, name, fitted=False).iloc[counted] for name in _group_columns(right)]):
        return table(counted)
    grouped = pd.Series(counted, counted).groupby(keys, observed=True)
    return pd.concat({key: table(rows.to_numpy()) for key, rows in grouped}, names=[key.name for key in keys])


def survival_table(observed: Observed, times: Floats, prob: float) -> pd.DataFrame:
    return _table(observed, times, *_survival(observed, times), prob)


def at_risk(observed: Observed, times: Floats) -> Floats:
    """How many have entered before each time, and are known to have had no event before it."""
    entries, exits = observed.window.lower, np.maximum(observed.outcome.lower, observed.window.lower)
    # Those who are there from the first count from the first.
    entries = np.where(entries == entries.min(), np.nextafter(entries, -np.inf), entries)

    # The scale of sampling weights is arbitrary, so under them it is rows that are counted.
    weights = np.ones(len(observed)) if observed.sampled else observed.weights

    def before(values: Floats) -> Floats:
        order = np.argsort(values)
        return running_total(weights[order])[values[order].searchsorted(times)]

    return before(entries) - before(exits)


def _group_columns(right: str) -> list[str]:
    names = []
    for sign, term in split_terms(right):
        if sign == "-":
            raise ModelError(f"Cannot read {right!r}. Write 1, or the columns that make groups, joined by +.")
        call = read_call(term, "strata") or read_call(term, "C")
        names += [column_name(name) for name in (call[0] if call else [term]) if name not in ("1", "")]
    return list(dict.fromkeys(names))


def _event_times(observed: Observed, thinned: bool) -> Floats:
    exact = observed.outcome.lower[observed.outcome.code == EXACT]
    times = np.unique(exact) if observed.is_follow_up else nonparametric_survival(observed).times
    if not len(times):
        return observed.outcome.finite_ends.max(keepdims=True)
    return times[::-1][:: -(-len(times) // _MOST_DEFAULT_TIMES) if thinned else 1][::-1]


def _survival(observed: Observed, times: Floats) -> tuple[Floats, Floats]:
    """With Greenwood's error; the jackknife's under sampling weights; and for Turnbull's, the bootstrap's."""
    outcome, weights = observed.outcome, observed.weights
    exact = outcome.code == EXACT
    if observed.is_follow_up and observed.sampled:
        estimate, error = aalen_johansen(
            observed, np.zeros(len(exact), int), np.where(exact, 1, -1), 2, times
        )
        return estimate[:, 0], error[:, 0]
    estimate = nonparametric_survival(observed)(times)
    moments, position = np.unique(outcome.lower[exact], return_inverse=True)
    events, passed = (
        np.bincount(position, weights[exact]).astype(float),
        moments.searchsorted(times, side="right"),
    )
    if observed.is_follow_up:
        terms = _greenwood(events, at_risk(observed, moments))
        return estimate, estimate * np.sqrt(running_total(terms)[passed])
    if (
        (exact | (outcome.code == LEFT)).all()
        and np.isinf(np.stack([observed.window.lower, observed.window.upper])).all()
        and not observed.sampled
    ):
        order = np.argsort(outcome.upper)
        terms = running_total(
            _greenwood(
                events,
                running_total(weights[order])[outcome.upper[order].searchsorted(moments, side="right")],
            )
        )
        return estimate, (1 - estimate) * np.sqrt(terms[-1] - terms[passed])
    return estimate, _bootstrap(observed, times)


def _greenwood(events: Floats, risk: Floats) -> Floats:
    left = risk - events
    return np.divide(events, risk * left, out=np.zeros(len(events)), where=left > 1e-9 * risk)


def _bootstrap(observed: Observed, times: Floats) -> Floats:
    """Rubin's (1981), with a fixed seed, so that no resample lacks a row that the estimate needs."""
    rng, subjects = np.random.default_rng(0), observed.subjects
    copies = np.ones(len(observed)) if observed.sampled else observed.weights
    first, of_row = (slice(None), slice(None)) if subjects is None else (subjects.first, subjects.of_row)
    with collect_warnings():  # the estimate itself has given them
        curves = [
            nonparametric_survival(
                replace(observed, weights=observed.weights / copies * rng.gamma(copies[first])[of_row])
            )(times)
            for _ in range(_REPLICATES)
        ]
    return np.std(curves, axis=0, ddof=1)


def _table(observed: Observed, times: Floats, estimate: Floats, error: Floats, prob: float) -> pd.DataFrame:
    z = special.ndtri(tail_probabilities(prob)[1])
    with np.errstate(all="ignore"):
        power = np.exp(np.nan_to_num(z * error / (-estimate * np.log(estimate)), posinf=0, neginf=0))
        bounds = {"lower": estimate**power, "upper": estimate ** (1 / power)}
    columns = {"at_risk": at_risk(observed, times), "estimate": estimate, "se": error, **bounds}
    return pd.DataFrame(columns, pd.Index(times, name="t"))
