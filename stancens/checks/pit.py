"""The randomised probability integral transform: uniform under a right model, for every kind of row."""

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..engine.posterior import Posterior
from ..errors import ConvergenceWarning, warn
from ..results.log_lik import Pointwise, describe_observations, likelihoods
from ..results.model import Model
from .loo import LeaveOneOut
from .pit_curves import against_uniform, averaged, probabilities
from .score import counted_observations, refuse_non_finite
from .subsets import Labels, subsets
from .verdict import Check

_DRAWS = 400
_FEWEST_TO_AVERAGE = 100


def pit(model: Model, posterior: Posterior, loo: bool, by: Labels | None, prob: float, seed: int) -> Check:
    chosen, rng = subsets(model, by), np.random.default_rng([seed, 3])
    method = LeaveOneOut(posterior) if loo else None
    parts = likelihoods(model, posterior.draws if loo else posterior.draws.thinned(_DRAWS))
    observed = [part.observed for part in parts]
    below, inside, pareto_k = np.stack([_predictive(part, method) for part in parts], axis=1)
    refuse_non_finite(observed, np.isnan(below + inside).ravel()[counted_observations(observed)])
    if method and (high := pareto_k > method.good_k).any():
        rows = describe_observations(observed, high)
        warn(
            f"LOO-PIT is unreliable in {rows}, where Pareto k is above {method.good_k:.2f}.",
            ConvergenceWarning,
        )

    name, values, panels = "LOO-PIT" if loo else "PIT", np.full(below.shape, np.nan), []
    for subset in chosen:
        at = (subset.response, subset.rows)
        values[at] = drawn = np.minimum(below[at] + rng.random(len(subset.rows)) * inside[at], 1)
        panels.append(against_uniform(name, subset, drawn, rng))
    if not loo and posterior.diagnostics.method != "prior" and parts[0].samples >= _FEWEST_TO_AVERAGE:
        panels = averaged(parts, chosen, seed)
    table = pd.DataFrame(values.T, model.data.index, [part.name for part in observed])
    return Check(f"{name} check", panels, prob, table if len(parts) > 1 else table.iloc[:, 0])


def _predictive(part: Pointwise, method: LeaveOneOut | None) -> Floats:
    """For each row, the predictive probability below its set and inside it, and its Pareto k."""
    rows, result = np.flatnonzero(part.observed.counted), np.full((3, len(part.observed)), np.nan)

    def fill(block: slice) -> None:
        at = rows[block]
        below, inside, log_lik = probabilities(part, at)
        weights: Floats = np.full((1, 1), 1 / part.samples)
        pareto_k: Floats = np.zeros(len(at))
        if method:
            weights, pareto_k = method.weights(log_lik.T.copy(), part.observed.weights[at])
        result[:, at] = (weights.T * below).sum(axis=0), (weights.T * inside).sum(axis=0), pareto_k

    part.in_blocks(fill, len(rows))
    return result
