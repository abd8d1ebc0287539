"""Average marginal effects, time ratios and hazard ratios."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Integers, blocks
from ...censoring import describe_values, label_text
from ...errors import ModelError, StancensWarning, warn
from ...families import BaseFamily, Family
from ...formulas import EmptyCellError
from .covariates import Covariate, population_predictors
from .estimates import Answer, Estimates, Layout, Report
from .lookup import tabulated
from .population import Population
from .prediction import describe_arguments
from .predictive import (
    Inputs,
    Parameters,
    Predictive,
    Quantity,
    QuantityValues,
    inputs_at,
    mean,
    prob_censored,
    recorded_mean,
)

_STEP = 1e-6
# Each predictor holds a design matrix of this many rows at once.
_ROWS_AT_ONCE = 20_000


def _uncensored_mean(family: Family, p: Parameters, **limits: Floats) -> QuantityValues:
    """Without the shares: a marginal effect is the plain average of the rows' own."""
    return QuantityValues(family.mean_between(limits["left"], limits["right"], **p))


_WITH_LIMITS: dict[str, Quantity] = {
    "recorded_mean": recorded_mean,
    "uncensored_mean": _uncensored_mean,
    "prob_censored": prob_censored,
}


def effects(
    predictive: Predictive, columns: str | Sequence[str] | None, left: Any, right: Any, report: Report
) -> Answer:
    """Each predictor's effect on each quantity that suits the model, averaged over the rows."""
    if columns is None:
        covariates = _free_to_change(predictive)
    else:
        covariates = [
            Covariate.of(predictive, c) for c in ([columns] if isinstance(columns, str) else columns)
        ]
    has_limits = predictive.limit("left", left) is not None or predictive.limit("right", right) is not None
    limits = predictive.limits(left, right) if has_limits else {}
    wanted = {
        covariate: _suitable(predictive.family, covariate.moves, has_limits) for covariate in covariates
    }
    slopes = _average_slopes(predictive, {p: keys for p, keys in wanted.items() if p.levels is None}, limits)
    found: dict[tuple[str, str], Floats] = {}
    for key in _suitable(predictive.family, None, has_limits):
        for covariate in (covariate for covariate in covariates if key in wanted[covariate]):
            if covariate.levels is None:
                found[key, covariate.name] = slopes[covariate, key]
            else:
                found |= {(key, term): v for term, v in _differences(predictive, covariate, key, limits)}
    if not found:
        raise ModelError("The model has no predictor that varies, so there are no effects to report.")
    labels = pd.MultiIndex.from_tuples(found, names=["quantity", "term"])
    title = "average effect" + describe_arguments(limits, {"left": left, "right": right})
    layout = Layout(predictive.draws.shape, "effect", labels, title=title)
    estimates = Estimates("effect on the mean", layout, report, is_mean=True)
    table = np.stack([np.exp(v) if key.endswith("ratio") else v for (key, _), v in found.items()], axis=1)
    estimates.add(table, slice(None))
    answer = estimates.result()
    return answer if isinstance(answer, pd.DataFrame) else answer.rename("effect")


def _free_to_change(predictive: Predictive) -> list[Covariate]:
    """The predictors, but for those whose change would move rows into an empty cell of an interaction."""
    predictive.parameters  # noqa: B018 - rows that are in one already are refused
    covariates, bound = [], []
    for name in population_predictors(predictive):
        try:
            covariates.append(Covariate.of(predictive, name))
        except EmptyCellError:
            bound.append(name)
    if bound:
        warn(
            "Some combinations of levels do not occur in the data, so the effects of "
            f"{describe_values(bound)} over all rows have no estimate and are left out. "
            "Use contrast(..., data=) on rows where they do occur.",
            StancensWarning,
        )
    return covariates


def _suitable(family: BaseFamily, moved: Set[str] | None, has_limits: bool) -> list[str]:
    """Means, if it has a distribution, and its own measures that suit `moved`; with None, all of them."""
    means = ["latent_mean"] * (has_limits or not family.positive) + list(_WITH_LIMITS) * has_limits
    own = [key for key, measure in family.effect_measures.items() if moved is None or measure.applies(moved)]
    return means * isinstance(family, Family) + own


def _quantity(key: str, population: Population, limits: Inputs) -> Quantity:
    """The quantity for these rows. It takes the limits, whether or not it uses them."""
    if key in _WITH_LIMITS:
        return tabulated(_WITH_LIMITS[key], population, limits)
    if key == "latent_mean":
        return lambda family, p, **_: mean(family, p)
    return lambda family, p, **_: QuantityValues(family.effect_measures[key].value(family, p))


def _differences(
    predictive: Predictive, covariate: Covariate, key: str, limits: Inputs
) -> Iterator[tuple[str, Floats]]:
    """Each level's average against the first level's."""
    rows = np.flatnonzero(predictive.weights > 0)

    def average(level: Any) -> Floats:
        world = predictive.with_column(covariate.name, level)
        population = Population.of(world, rows, world.kinds(limits.values()))
        return population.average(_quantity(key, population, limits), limits)

    first, *others = covariate.levels or []
    base = average(first)
    for level in others:
        per_unit = len(others) == 1 and isinstance(level, float | bool) and level - first == 1
        term = covariate.name if per_unit else f"{covariate.name}: {label_text(level)} vs {label_text(first)}"
        with np.errstate(invalid="ignore"):
            yield term, average(level) - base


def _average_slopes(
    predictive: Predictive, wanted: Mapping[Covariate, list[str]], limits: Inputs
) -> dict[tuple[Covariate, str], Floats]:
    """Average derivatives by the chain rule, which computes the costly quantities once for all columns."""
    pairs = [(covariate, key) for covariate, keys in wanted.items() for key in keys]
    if not pairs:
        return {}
    everyone = Population.of(
        predictive, np.flatnonzero(predictive.weights > 0), predictive.kinds(limits.values())
    )
    total = np.zeros((len(pairs), predictive.draws.size))
    for chunk in blocks(len(everyone.rows), 1, _ROWS_AT_ONCE):
        rows = everyone.rows[chunk]
        some = replace(predictive, data=predictive.frame.iloc[rows])
        population = Population(some, np.arange(len(rows)), everyone.weights[chunk])
        total += _sum_slopes(population, wanted, rows, inputs_at(limits, rows))
    return dict(zip(pairs, total / everyone.weights.sum(), strict=True))


def _sum_slopes(
    population: Population,
    wanted: Mapping[Covariate, list[str]],
    rows: Integers,
    limits: Inputs,
) -> Floats:
    predictive = population.predictive
    nudged = {p: np.asarray(p.nudged)[rows] for p in wanted}
    steps = {p: nudged[p] - p.values.to_numpy()[rows] for p in wanted}
    moved = {p: predictive.with_column(p.name, nudged[p]).parameters for p in wanted}
    needed: dict[str, set[str]] = defaultdict(set)
    for covariate, keys in wanted.items():
        for key in keys:
            needed[key] |= covariate.moves
    functions = {key: _quantity(key, population, limits) for key in needed}

    def block(part: slice) -> Floats:
        base = predictive.parameters(part)
        gradients = {
            key: _gradient(partial(function, **inputs_at(limits, part)), predictive.family, base, needed[key])
            for key, function in functions.items()
        }
        sums = []
        for covariate, keys in wanted.items():
            after, weights = moved[covariate](part), population.weights[part] / steps[covariate][part]
            changes = {name: (after[name] - base[name]) * weights for name in sorted(covariate.moves)}
            sums += [sum(np.vecdot(gradients[key][n], changes[n]) for n in changes) for key in keys]
        return np.array(sums)

    return population.reduce(block, np.add)


def _gradient(function: Quantity, family: Family, p: Parameters, names: set[str]) -> dict[str, Floats]:
    """A quantity's derivatives by some of the family's parameters."""
    base, gradient = function(family, p).values, {}
    for name in names:
        after = (
            p[name] + _STEP * family.smooth_over(name, p)
            if name == family.location
            else p[name] * (1 - _STEP)
        )
        gradient[name] = (function(family, {**p, name: after}).values - base) / (after - p[name])
    return gradient
