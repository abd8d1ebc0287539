"""The randomised probability integral transform: uniform under a right model, for every kind of row."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ..arrays import Floats, Integers, running_total, spans
from ..censoring import EXACT
from ..engine.posterior import Posterior
from ..errors import ConvergenceWarning, warn
from ..results.log_lik import Pointwise, describe_observations
from ..results.model import Model
from ..results.subjects import BySubject, scored
from .loo import LeaveOneOut
from .score import counted_observations, refuse_non_finite
from .subsets import Labels, Subset, subsets
from .verdict import Check, Curves

_DRAWS = 400
_FEWEST_TO_AVERAGE = 100
_REPLICATES = 499
# Closer together near the ends, where families differ most.
_GRID = np.sin(np.linspace(0, np.pi / 2, 41)) ** 2
# A tail in which no row happened to fall seems to have no variance, so every point gets this sd, in rows.
_UNSEEN_ROWS = 2.0


def pit(model: Model, posterior: Posterior, loo: bool, by: Labels | None, prob: float, seed: int) -> Check:
    chosen, rng = subsets(model, by), np.random.default_rng([seed, 3])
    method = LeaveOneOut(posterior) if loo else None
    parts = scored(model, posterior.draws if loo else posterior.draws.thinned(_DRAWS))
    if isinstance(whole := parts[0], BySubject) and whole.has_one_spell_each:
        chosen = [one for subset in chosen if len((one := _of_subjects(subset, whole)).rows)]
    elif isinstance(whole, BySubject):  # each row's value is uniform given all that came before it
        parts = list(whole.parts)
    observed = [part.observed for part in parts]
    below, inside, pareto_k = np.hstack([_predictive(part, method) for part in parts])
    refuse_non_finite(observed, np.isnan(below + inside)[counted_observations(observed)])
    if method and (high := pareto_k > method.good_k).any():
        rows = describe_observations(observed, high)
        warn(
            f"LOO-PIT is unreliable in {rows}, where Pareto k is above {method.good_k:.2f}.",
            ConvergenceWarning,
        )

    own = spans(map(len, observed))
    name, values, panels = "LOO-PIT" if loo else "PIT", np.full(below.shape, np.nan), []
    for subset in chosen:
        at = own[subset.response].start + subset.rows
        values[at] = drawn = np.minimum(below[at] + rng.random(len(subset.rows)) * inside[at], 1)
        panels.append(against_uniform(name, subset, drawn, rng))
    if not loo and posterior.diagnostics.method != "prior" and parts[0].samples >= _FEWEST_TO_AVERAGE:
        panels = averaged(parts, chosen, seed)
    columns = [
        pd.Series(values[rows], one.index, name=one.name) for one, rows in zip(observed, own, strict=True)
    ]
    check = Check(f"{name} check", panels, prob, pd.concat(columns, axis=1) if len(parts) > 1 else columns[0])
    for subset, row in zip(chosen, check.table.itertuples(), strict=True):
        if not row.ok:
            check.places[subset.label] = _place(parts[subset.response], subset, row.at)
    return check


def _of_subjects(subset: Subset, whole: BySubject) -> Subset:
    """The subjects whose first rows it holds."""
    kept = np.isin(subset.rows, whole.subjects.first)
    own = whole.subjects.of_row[subset.rows[kept]]
    return replace(
        subset, rows=own, observed=replace(whole.observed[own], weights=subset.observed.weights[kept])
    )


def _place(part: Pointwise, subset: Subset, value: float) -> str:
    """Where on the outcome's own axis a typical row has that PIT value."""
    rows = subset.rows[:: -(-len(subset.rows) // 200)]
    window = part.observed.window[rows]
    own = part.parameters(part.subjects.first[rows] if isinstance(part, BySubject) else rows)
    typical = {name: np.median(values, axis=0) for name, values in own.items()}
    above = (np.exp(part.family.log_sf(end, **typical)) for end in (window.lower, window.upper))
    with np.errstate(divide="ignore"):
        places = part.family.inverse_log_sf(np.log(np.array([1 - value, value]) @ [*above]), **typical)
    return f"around {np.median(places):.3g} on the outcome's scale (a PIT of {value:.2g})"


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


def probabilities(part: Pointwise, rows: Integers) -> tuple[Floats, Floats, Floats]:
    """The probability below each row's set and inside it, and its log-likelihood: each (sample, row)."""
    outcome, log_lik = part.observed.outcome, part.log_lik(rows)
    below, bounded = np.zeros(log_lik.shape), np.isfinite(outcome.lower[rows])
    if bounded.any():
        below[:, bounded] = np.exp(part.log_prob(rows[bounded], -np.inf, outcome.lower[rows[bounded]]))
    return below, np.exp(log_lik, where=outcome.code[rows] != EXACT, out=np.zeros(log_lik.shape)), log_lik


def against_uniform(name: str, subset: Subset, values: Floats, rng: np.random.Generator) -> Curves:
    """The values' curve, beside those of as many independent uniform numbers."""
    weights = subset.observed.weights
    counts = running_total(np.bincount(np.searchsorted(_GRID[1:-1], values), weights, len(_GRID) - 1))
    size = round(weights.sum() ** 2 / (weights @ weights))
    uniform = rng.multinomial(size, np.diff(_GRID, prepend=0), _REPLICATES).cumsum(axis=1) / size
    return _curves(name, subset, counts / weights.sum() - _GRID, uniform - _GRID)


def averaged(parts: Sequence[Pointwise], subsets: Sequence[Subset], seed: int) -> list[Curves]:
    """Each subset's curve, averaged over the posterior and over all randomisations of the censored rows.

    Averaging removes noise, and fitting pulls the curve towards zero, so a band for independent uniform
    numbers would hide much misfit. Replicates therefore give each row a random change of weight, which
    moves the curve both directly and, to first order, through the posterior.
    """
    samples = parts[0].samples
    by_draw, direct, tilts = [], [], np.zeros((_REPLICATES, samples))
    for number, subset in enumerate(subsets):
        part, totals = parts[subset.response], np.zeros((samples + _REPLICATES, len(_GRID)))
        for excess, tilt in part.in_blocks(partial(_sums, part, subset, [seed, 4, number]), len(subset.rows)):
            totals += excess
            tilts += tilt
        by_draw.append(totals[:samples])
        direct.append(totals[samples:])

    rng, panels = np.random.default_rng([seed, 5]), []
    for subset, excess, moved in zip(subsets, by_draw, direct, strict=True):
        mean, total = excess.mean(axis=0), subset.observed.weights.sum()
        moved = moved + tilts @ (excess - mean) / samples
        moved[:, 1:-1] += rng.normal(0, _UNSEEN_ROWS, (_REPLICATES, 1))
        panels.append(_curves("PIT", subset, mean / total, moved / total))
    return panels


def _sums(part: Pointwise, subset: Subset, seed: list[int], block: slice) -> tuple[Floats, Floats]:
    """A block's rows below each grid point, less those expected: by draw, then for each change of weights.

    The second array is the change that those weights make to each draw's log density.
    """
    below, inside, log_lik = probabilities(part, subset.rows[block])
    weights, rng = subset.observed.weights[block], np.random.default_rng([*seed, block.start])
    changes = rng.standard_normal((_REPLICATES, len(weights))) * np.sqrt(weights)
    by_draw, by_row = np.zeros((part.samples, len(_GRID))), np.zeros((len(weights), len(_GRID)))
    slope, share = 1 / np.maximum(inside, 1e-100), np.empty(below.shape)
    for at, point in list(enumerate(_GRID))[1:-1]:
        np.multiply(np.subtract(point, below, out=share), slope, out=share).clip(0, 1, out=share)
        by_draw[:, at], by_row[:, at] = share @ weights - point * weights.sum(), share.mean(axis=0) - point
    return np.vstack([by_draw, changes @ by_row]), changes @ (log_lik - log_lik.mean(axis=0)).T


def _curves(name: str, subset: Subset, observed: Floats, replicates: Floats) -> Curves:
    rows = float(subset.observed.weights.sum())
    return Curves(subset.label, name, "excess share below", rows, _GRID, observed, replicates)
