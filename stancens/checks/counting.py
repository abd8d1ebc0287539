"""A predictive check for follow-up: the events seen in each stretch of time, against those expected.

It takes who was at risk as given, so it needs no model of censoring or of how predictors change.
"""

from collections.abc import Sequence

import numpy as np

from ..arrays import Floats, Integers
from ..censoring import EXACT, Observed, States, StateSide
from ..engine.posterior import Draws
from ..errors import whole_number
from ..families.markov import moved
from ..results.grouping import Labels, row_labels
from ..results.log_lik import Pointwise, likelihoods
from ..results.model import Model, stays_of
from .subsets import levels_of
from .verdict import Check, Curves

_STRETCHES, _ENTERED = 50, 0.1
_ONE_EVENT = States(("", "event"), ((0, 1),), (1,))


def counting_check(
    model: Model, draws: Draws, by: Labels | None, count: int, prob: float, seed: int
) -> Check:
    stays, rng = stays_of(model), np.random.default_rng([seed, 6])
    stays.observed.require_unsampled("The band of a predictive check", "Use plot_survival().")
    stays.observed.require_all_causes("A predictive check")
    states = stays.left_side.states if isinstance(stays.left_side, StateSide) else _ONE_EVENT
    draws = draws.thinned(whole_number(count, "draws", 1))
    parts, panels = likelihoods(model, draws.take(np.arange(count) % draws.size)), []
    levels = {"": np.arange(len(stays.data))} if by is None else levels_of(row_labels(stays.data, by))
    for level, rows in levels.items():
        if not len(rows := rows[stays.observed.counted[rows]]):
            continue
        observed = stays.observed[rows]
        edges = _edges(observed)
        shares = _curves(states, [_hazards(part, rows, edges, rng) for part in parts])
        size = observed.weights[slice(None) if observed.subjects is None else observed.subjects.first].sum()
        for k, name in enumerate(states.names if states is not _ONE_EVENT else [""]):
            label = ", ".join(filter(None, (name, level))) or observed.name
            y_name = "Aalen-Johansen share" if name else "Kaplan-Meier share above"
            y_name += f", from {edges[0]:.3g}" * bool(edges[0] > 0)
            panels.append(
                Curves(label, stays.left_side.name, y_name, size, edges, shares[k, 0], shares[k, 1:])
            )
    return Check("Predictive check", panels, prob)


def events_and_exposure(
    observed: Observed, edges: Floats, shares: Floats | float = 1.0
) -> tuple[Floats, Floats]:
    """In each stretch between `edges`. An event counts for its share."""
    entry, exit_, weights = observed.window.lower, observed.outcome.lower, observed.weights
    position = np.searchsorted(edges, exit_)
    events = np.bincount(position, weights * shares * (observed.outcome.code == EXACT), len(edges) + 1)[1:-1]
    return events.astype(float), np.diff([weights @ np.clip(edge, entry, exit_) for edge in edges])


def _edges(observed: Observed) -> Floats:
    """Under delayed entry the first risk sets are tiny, and their noise would move the whole curve."""
    entries = observed.window.lower[slice(None) if observed.subjects is None else observed.subjects.first]
    times = observed.outcome.lower
    first = max(np.quantile(entries, _ENTERED, method="lower"), min(0, 2 * times.min()))
    return np.union1d(first, np.quantile(times[times > first], np.linspace(0, 1, _STRETCHES + 1)[1:]))


def _hazards(part: Pointwise, rows: Integers, edges: Floats, rng: np.random.Generator) -> Floats:
    """One move's cumulative hazard in each stretch: the data's, and then each replicate's."""
    rows = rows[part.observed.counted[rows]]
    if not len(rows):
        return np.zeros((1 + part.samples, len(edges) - 1))
    observed = part.observed[rows]
    events, exposure = events_and_exposure(observed, edges)

    def expected(block: slice) -> Floats:
        log_sf = part.family.survival_curve(**part.parameters(rows[block]))
        ends = log_sf(observed.outcome.lower[block]), log_sf(observed.window.lower[block])
        return -np.diff([np.clip(log_sf(edge), *ends) @ observed.weights[block] for edge in edges], axis=0).T

    means = np.clip(np.nan_to_num(np.sum(part.in_blocks(expected, len(rows)), axis=0)), 0, 1e15)
    counts = np.vstack([events, rng.poisson(means)])
    return counts * np.divide(np.diff(edges), exposure, out=np.zeros(len(exposure)), where=exposure > 0)


def _curves(states: States, hazards: Sequence[Floats]) -> Floats:
    """By (state, replicate, edge), with the data's first."""
    shares = [np.outer(np.arange(len(states.names)) == 0, np.ones(len(hazards[0])))]
    for step in np.moveaxis(np.array(hazards), -1, 0):
        shares.append(moved(shares[-1], states.moves, step))
    return np.stack(shares, axis=-1)
