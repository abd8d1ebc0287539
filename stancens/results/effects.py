"""Average marginal effects, time ratios and hazard ratios."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, blocks
from ..errors import ModelError
from ..families import Family
from . import quantities
from .cases import Cases
from .estimates import Answer, Estimates, Layout, Report
from .population import Population
from .predictors import Predictor, population_predictors, spell
from .quantities import Cells, Inputs, Parameters, Quantity, inputs_at

_STEP = 1e-6
# Each predictor holds a design matrix of this many rows at once.
_ROWS_AT_ONCE = 10_000


def _log_time(family: Family, p: Parameters) -> Cells:
    return Cells(p["mu"])


def _log_hazard(family: Family, p: Parameters) -> Cells:
    """The part of a Weibull log hazard that does not depend on time."""
    return Cells(-p["mu"] / p.get("sigma", 1))


def _log_median(family: Family, p: Parameters) -> Cells:
    return Cells(np.log(family.quantile(0.5, **p)))


def _own_quantile(family: Family, p: Parameters) -> Cells:
    return Cells(family.quantile(getattr(family, "tau", 0.5), **p))


def _uncensored_mean(family: Family, p: Parameters, **limits: Floats) -> Cells:
    """Without the shares: a marginal effect is the plain average of the rows' own."""
    return Cells(family.mean_between(limits["left"], limits["right"], **p))


_WITH_LIMITS: dict[str, Quantity] = {
    "recorded_mean": quantities.recorded_mean,
    "uncensored_mean": _uncensored_mean,
    "prob_censored": quantities.prob_censored,
}
_EFFECTS: dict[str, Quantity] = {
    "latent_mean": quantities.mean,
    "quantile": _own_quantile,
    **_WITH_LIMITS,
    "time_ratio": _log_time,
    "median_ratio": _log_median,
    "hazard_ratio": _log_hazard,
}


def effects(
    cases: Cases, columns: str | Sequence[str] | None, left: Any, right: Any, report: Report
) -> Answer:
    """Each predictor's effect on each quantity that suits the model, averaged over the rows."""
    names = (
        population_predictors(cases)
        if columns is None
        else [columns]
        if isinstance(columns, str)
        else columns
    )
    predictors = [Predictor.of(cases, name) for name in names]
    has_limits = cases.limit("left", left) is not None or cases.limit("right", right) is not None
    limits = cases.limits(left, right) if has_limits else {}
    wanted = {predictor: _suitable(cases.family, predictor, has_limits) for predictor in predictors}
    slopes = _slopes(cases, {p: keys for p, keys in wanted.items() if p.levels is None}, limits)
    found = {
        (key, term): values
        for key in _EFFECTS
        for predictor in predictors
        if key in wanted[predictor]
        for term, values in (
            [(predictor.name, slopes[predictor, key])]
            if predictor.levels is None
            else _differences(cases, predictor, key, limits)
        )
    }
    if not found:
        raise ModelError("The model has no predictor that varies, so there are no effects to report.")
    labels = pd.MultiIndex.from_tuples(found, names=["quantity", "term"])
    estimates = Estimates(
        "effect on the mean", Layout(cases.draws.shape, "effect", labels), report, is_mean=True
    )
    table = np.stack([np.exp(v) if key.endswith("ratio") else v for (key, _), v in found.items()], axis=1)
    estimates.add(table, slice(None))
    answer = estimates.result()
    return answer if isinstance(answer, pd.DataFrame) else answer.rename("effect")


def _suitable(family: Family, predictor: Predictor, has_limits: bool) -> list[str]:
    if hasattr(family, "tau"):
        return ["quantile", *["time_ratio"] * family.positive]
    keys = ["latent_mean", *_WITH_LIMITS] if has_limits else [] if family.positive else ["latent_mean"]
    if family.positive:
        same_shape = "sigma" not in predictor.moves
        keys.append("time_ratio" if same_shape else "median_ratio")
        if same_shape and family.error.name == "gumbel" and set(family.parameters) <= {"mu", "sigma"}:
            keys.append("hazard_ratio")
    return keys


def _differences(
    cases: Cases, predictor: Predictor, key: str, limits: Inputs
) -> Iterator[tuple[str, Floats]]:
    """Each level's average against the first level's."""
    inputs, rows = limits if key in _WITH_LIMITS else {}, np.flatnonzero(cases.weights > 0)

    def average(level: Any) -> Floats:
        world = cases.with_column(predictor.name, level)
        return Population.of(world, rows, world.kinds(inputs.values())).average(_EFFECTS[key], inputs)

    first, *others = predictor.levels or []
    base = average(first)
    for level in others:
        per_unit = len(others) == 1 and isinstance(level, float | bool) and level - first == 1
        term = predictor.name if per_unit else f"{predictor.name}: {spell(level)} vs {spell(first)}"
        with np.errstate(invalid="ignore"):
            yield term, average(level) - base


def _slopes(
    cases: Cases, wanted: Mapping[Predictor, list[str]], limits: Inputs
) -> dict[tuple[Predictor, str], Floats]:
    """Average derivatives by the chain rule, which computes the costly quantities once for all columns."""
    pairs = [(predictor, key) for predictor, keys in wanted.items() for key in keys]
    if not pairs:
        return {}
    everyone = Population.of(cases, np.flatnonzero(cases.weights > 0), cases.kinds(limits.values()))
    total = np.zeros((len(pairs), cases.draws.size))
    for chunk in blocks(len(everyone.rows), 1, _ROWS_AT_ONCE):
        rows = everyone.rows[chunk]
        some = replace(cases, data=cases.frame.iloc[rows])
        population = Population(some, np.arange(len(rows)), everyone.weights[chunk])
        total += _sum_slopes(population, wanted, rows, inputs_at(limits, rows))
    return dict(zip(pairs, total / everyone.weights.sum(), strict=True))


def _sum_slopes(
    population: Population, wanted: Mapping[Predictor, list[str]], rows: np.ndarray, limits: Inputs
) -> Floats:
    cases = population.cases
    nudged = {p: np.asarray(p.nudged)[rows] for p in wanted}
    steps = {p: nudged[p] - p.values.to_numpy()[rows] for p in wanted}
    moved = {p: cases.with_column(p.name, nudged[p]).parameters for p in wanted}
    needed = {(key, name) for p, keys in wanted.items() for key in keys for name in p.moves}

    def block(part: slice) -> Floats:
        base = cases.parameters(part)
        gradients = _gradients(cases.family, base, needed, inputs_at(limits, part))
        sums = []
        for predictor, keys in wanted.items():
            after, weights = moved[predictor](part), population.weights[part] / steps[predictor][part]
            changes = {name: after[name] - base[name] for name in sorted(predictor.moves)}
            sums += [sum((gradients[key, n] * changes[n]) @ weights for n in changes) for key in keys]
        return np.array(sums)

    return population.reduce(block, np.add)


def _gradients(
    family: Family, p: Parameters, needed: set[tuple[str, str]], limits: Inputs
) -> dict[tuple[str, str], Floats]:
    """Derivatives of quantities by the family's parameters."""

    def value(key: str, p: Parameters) -> Floats:
        return _EFFECTS[key](family, p, **(limits if key in _WITH_LIMITS else {})).values

    base = {key: value(key, p) for key in {key for key, _ in needed}}
    scale = p.get("sigma", 1.0 if family.positive else 1 + np.abs(p["mu"]))
    gradients = {}
    for key, name in needed:
        after = p[name] + _STEP * scale if name == "mu" else p[name] * (1 - _STEP)
        gradients[key, name] = (value(key, {**p, name: after}) - base[key]) / (after - p[name])
    return gradients
