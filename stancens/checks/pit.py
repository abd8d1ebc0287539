"""The randomised probability integral transform, which is uniform under a right model for every kind of row."""

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..censoring import EXACT
from ..engine.posterior import Posterior
from ..errors import ConvergenceWarning, warn
from ..results.log_lik import Likelihood, counted, describe_observations, likelihoods, thin
from ..results.model import Model
from .loo import LeaveOneOut
from .npmle import running_total
from .score import refuse_non_finite
from .subsets import Labels, Subset, subsets
from .verdict import Check, Curves

_DRAWS = 400
_UNIFORM_SAMPLES = 999
# Closer together near the ends, where families differ most.
_GRID = np.sin(np.linspace(0, np.pi / 2, 101)) ** 2


def pit(model: Model, posterior: Posterior, loo: bool, by: Labels | None, prob: float, seed: int) -> Check:
    chosen, rng = subsets(model, by), np.random.default_rng([seed, 3])
    method = LeaveOneOut(posterior) if loo else None
    parts = likelihoods(model, posterior.draws if loo else thin(posterior.draws, _DRAWS))
    observed = [part.observed for part in parts]
    below, inside, pareto_k = np.stack([_probabilities(part, method) for part in parts], axis=1)
    refuse_non_finite(observed, np.isnan(below + inside)[np.array([counted(rows) for rows in observed])])
    if method and (high := pareto_k > method.good_k).any():
        warn(
            f"LOO-PIT is unreliable in {describe_observations(observed, high)}, where Pareto k is above "
            f"{method.good_k:.2f}.",
            ConvergenceWarning,
        )

    title, values, panels = "LOO-PIT" if loo else "PIT", np.full(below.shape, np.nan), []
    for subset in chosen:
        at = (subset.response, subset.rows)
        values[at] = drawn = np.minimum(below[at] + rng.random(len(subset.rows)) * inside[at], 1)
        panels.append(_curves(title, subset, drawn, rng))
    table = pd.DataFrame(values.T, model.data.index, [rows.name for rows in observed])
    return Check(f"{title} check", panels, prob, table if len(parts) > 1 else table.iloc[:, 0])


def _probabilities(part: Likelihood, method: LeaveOneOut | None) -> Floats:
    """For each row, the predictive probability below its set and inside it, and its Pareto k."""
    outcome, rows = part.observed.outcome, np.flatnonzero(counted(part.observed))
    result = np.full((3, len(outcome)), np.nan)

    def fill(block: slice) -> None:
        at = rows[block]
        log_lik = part.log_lik(at).T.copy()
        weights, pareto_k = (
            method.weights(log_lik, part.observed.weights[at])
            if method
            else (1 / part.samples, np.zeros(len(at)))
        )
        below = np.exp(part.log_prob(at, -np.inf, np.maximum(outcome.lower[at], np.finfo(float).min))).T
        below[np.isinf(outcome.lower[at])] = 0
        inside = np.exp(log_lik, where=(outcome.code[at] != EXACT)[:, None], out=np.zeros_like(log_lik))
        result[:, at] = (weights * below).sum(axis=1), (weights * inside).sum(axis=1), pareto_k

    part.in_blocks(fill, len(rows))
    return result


def _curves(title: str, subset: Subset, values: Floats, rng: np.random.Generator) -> Curves:
    """The values' distribution function less the diagonal, beside those of as many uniform numbers."""
    weights = subset.observed.weights
    cells = np.searchsorted(_GRID[1:-1], values)
    observed = running_total(np.bincount(cells, weights, len(_GRID) - 1)) / weights.sum()
    size = round(weights.sum() ** 2 / (weights @ weights))
    uniform = rng.multinomial(size, np.diff(_GRID, prepend=0), _UNIFORM_SAMPLES).cumsum(axis=1) / size
    y_name = "share below, less that expected"
    return Curves(subset.label, title, y_name, float(weights.sum()), _GRID, observed - _GRID, uniform - _GRID)
