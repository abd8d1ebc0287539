"""Average marginal effects, time ratios and hazard ratios."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...arrays import Floats, Integers, blocks
from ...censoring import describe_values, label_text
from ...errors import ModelError, StancensWarning, warn
from ...families import Distribution
from ...families.hazards.knots import Events
from ...formulas import EmptyCellError
from .covariates import Covariate, population_predictors
from .estimates import Answer, Estimates, Layout, Report, labels_in_order
from .lookup import tabulated
from .population import Population
from .prediction import describe_arguments, read_points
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


def _uncensored_mean(family: Distribution, p: Parameters, **limits: Floats) -> QuantityValues:
    """Without the shares: a marginal effect is the plain average of the rows' own."""
    return QuantityValues(family.mean_between(limits["left"], limits["right"], **p))


_WITH_LIMITS: dict[str, Quantity] = {
    "recorded_mean": recorded_mean,
    "uncensored_mean": _uncensored_mean,
    "prob_censored": prob_censored,
}


class _Key(NamedTuple):
    """A quantity's name; and for a hazard ratio that changes, its time."""

    name: str
    t: float | None = None


def effects(
    predictive: Predictive,
    columns: str | Sequence[str] | None,
    sides: tuple[Any, Any],
    by: Any,
    t: Any,
    report: Report,
) -> Answer:
    """Each predictor's effect on each quantity that suits the model, averaged over the rows of each group."""
    (left, right), (groups, members) = sides, predictive.split(by)
    if columns is None:
        covariates = [
            one for one in _free_to_change(predictive) if by is None or one.name not in groups.names
        ]
    else:
        covariates = [
            Covariate.of(predictive, c) for c in ([columns] if isinstance(columns, str) else columns)
        ]
    has_limits = predictive.limit("left", left) is not None or predictive.limit("right", right) is not None
    limits = predictive.limits(left, right) if has_limits else {}
    if t is None:
        order = _suitable(predictive, None, has_limits)
        wanted = {covariate: _suitable(predictive, covariate.moves, has_limits) for covariate in covariates}
    elif left is not None or right is not None or not ((times := read_points(t, "t")) > 0).all():
        raise ModelError("t= asks for hazard ratios at times above 0, and takes no left= or right=.")
    else:
        order = [_Key("hazard_ratio", time) for time in pd.unique(times)]
        wanted = dict.fromkeys(covariates, order)
    found: dict[tuple[Any, ...], Floats] = {}
    for group, rows in zip(groups, members, strict=True):
        own = {}
        for (key, term), values in _averages(replace(predictive, only=rows), wanted, order, limits):
            name = key.name if key.t is None or t is not None else f"{key.name} at {key.t:g}"
            own[(name, term, key.t)[: 2 + (t is not None)]] = np.exp(values) if "ratio" in name else values
        head = () if by is None else group if groups.nlevels > 1 else (group,)
        terms = list(dict.fromkeys(label[1] for label in own))
        labels = sorted(own, key=lambda label: t is not None and terms.index(label[1]))
        found |= {(*head, *label): own[label] for label in labels}
    if not found:
        raise ModelError(
            "There are no effects to report: no predictor varies, or none has one that holds at all times. "
            "For hazard ratios between strata, pass t=."
        )
    names = [*(groups.names if by is not None else []), "quantity", "term", *["t"] * (t is not None)]
    index = labels_in_order(found, names)
    title = "average effect" + describe_arguments(limits, {"left": left, "right": right})
    layout = Layout(predictive.draws.shape, "effect", index, title=title)
    estimates = Estimates("effect on the mean", layout, report, is_mean=True)
    estimates.add(np.stack(list(found.values()), axis=1), slice(None))
    answer = estimates.result()
    return answer if isinstance(answer, pd.DataFrame) else answer.rename("effect")


def conditional_ratio(predictive: Predictive, column: str, values: tuple[Any, Any]) -> tuple[str, Floats]:
    """The family's own ratio between two values of a predictor: its name, and the draws of its logarithm."""
    covariate = replace(Covariate.of(predictive, column), levels=list(values))
    keys = [
        key for key in _suitable(predictive, covariate.moves, False) if "ratio" in key.name and key.t is None
    ]
    if not keys:
        raise ModelError(f"{column!r} has no one ratio that holds at all times. Pass quantity= and t=.")
    key = keys[-1] if keys[-1].name == "hazard_ratio" else keys[0]
    return key.name, next(_differences(predictive, covariate, key, {}))[1]


def _averages(
    predictive: Predictive, wanted: Mapping[Covariate, list[_Key]], order: list[_Key], limits: Inputs
) -> Iterator[tuple[tuple[_Key, str], Floats]]:
    slopes = _average_slopes(predictive, {p: keys for p, keys in wanted.items() if p.levels is None}, limits)
    for key in order:
        for covariate in (covariate for covariate, keys in wanted.items() if key in keys):
            if covariate.levels is None:
                yield (key, covariate.name), slopes[covariate, key]
            else:
                yield from (((key, term), v) for term, v in _differences(predictive, covariate, key, limits))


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


def _suitable(predictive: Predictive, moved: Set[str] | None, has_limits: bool) -> list[_Key]:
    """Means, if it has a distribution, and its own measures that suit `moved`; with None, all of them."""
    family = predictive.family
    means = ["latent_mean"] * (has_limits or not family.positive) + list(_WITH_LIMITS) * has_limits
    own = [key for key, measure in family.effect_measures.items() if moved is None or measure.applies(moved)]
    keys = [_Key(name) for name in means * isinstance(family, Distribution) + own]
    if any(p.role == "tve" and (moved is None or p.name in moved) for p in family.declared):
        quartiles = Events.of(predictive.response.observed).quantile([0.25, 0.5, 0.75])
        keys += [_Key("hazard_ratio", t) for t in dict.fromkeys(float(f"{t:.3g}") for t in quartiles)]
    return keys


def _quantity(wanted: _Key, population: Population, limits: Inputs) -> Quantity:
    """The quantity for these rows. It takes the limits, whether or not it uses them."""
    key, t = wanted
    if t is not None:
        return lambda family, p, **_: QuantityValues(family.log_hazard(t, **p))
    if key in _WITH_LIMITS:
        return tabulated(_WITH_LIMITS[key], population, limits)
    if key == "latent_mean":
        return lambda family, p, **_: mean(family, p)
    return lambda family, p, **_: QuantityValues(family.effect_measures[key].value(family, p))


def _differences(
    predictive: Predictive, covariate: Covariate, key: _Key, limits: Inputs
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
    predictive: Predictive, wanted: Mapping[Covariate, list[_Key]], limits: Inputs
) -> dict[tuple[Covariate, _Key], Floats]:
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
        some = replace(predictive, data=predictive.frame.iloc[rows], only=None)
        population = Population(some, np.arange(len(rows)), everyone.weights[chunk])
        total += _sum_slopes(population, wanted, rows, inputs_at(limits, rows))
    return dict(zip(pairs, total / everyone.weights.sum(), strict=True))


def _sum_slopes(
    population: Population,
    wanted: Mapping[Covariate, list[_Key]],
    rows: Integers,
    limits: Inputs,
) -> Floats:
    predictive = population.predictive
    nudged = {p: np.asarray(p.nudged)[rows] for p in wanted}
    steps = {p: nudged[p] - p.values.to_numpy()[rows] for p in wanted}
    moved = {p: predictive.with_column(p.name, nudged[p]).parameters for p in wanted}
    needed: dict[_Key, set[str]] = defaultdict(set)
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


def _gradient(function: Quantity, family: Distribution, p: Parameters, names: set[str]) -> dict[str, Floats]:
    """A quantity's derivatives by some of the family's parameters."""
    base, gradient = function(family, p).values, {}
    for name in names:
        positive = next(one.positive for one in family.declared if one.name == name)
        after = p[name] * (1 - _STEP) if positive else p[name] + _STEP * family.smooth_over(name, p)
        gradient[name] = (function(family, {**p, name: after}).values - base) / (after - p[name])
    return gradient
