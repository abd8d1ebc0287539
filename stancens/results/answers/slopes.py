"""Derivatives of quantities by data columns, averaged over rows."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ...arrays import Floats, Integers, blocks
from .cases import Cases
from .covariates import Covariate
from .population import Population
from .quantities import Cells, Inputs, Parameters, Quantity, inputs_at

# Gives the quantity of a name, for some rows and their limits.
Finder = Callable[[str, Population, Inputs], Quantity]

_STEP = 1e-6
# Each predictor holds a design matrix of this many rows at once.
_ROWS_AT_ONCE = 20_000


def average_slopes(
    cases: Cases, wanted: Mapping[Covariate, list[str]], limits: Inputs, find: Finder
) -> dict[tuple[Covariate, str], Floats]:
    """Average derivatives by the chain rule, which computes the costly quantities once for all columns."""
    pairs = [(covariate, key) for covariate, keys in wanted.items() for key in keys]
    if not pairs:
        return {}
    everyone = Population.of(cases, np.flatnonzero(cases.weights > 0), cases.kinds(limits.values()))
    total = np.zeros((len(pairs), cases.draws.size))
    for chunk in blocks(len(everyone.rows), 1, _ROWS_AT_ONCE):
        rows = everyone.rows[chunk]
        some = replace(cases, data=cases.frame.iloc[rows])
        population = Population(some, np.arange(len(rows)), everyone.weights[chunk])
        total += _sum_slopes(population, wanted, rows, inputs_at(limits, rows), find)
    return dict(zip(pairs, total / everyone.weights.sum(), strict=True))


def _sum_slopes(
    population: Population,
    wanted: Mapping[Covariate, list[str]],
    rows: Integers,
    limits: Inputs,
    find: Finder,
) -> Floats:
    cases = population.cases
    nudged = {p: np.asarray(p.nudged)[rows] for p in wanted}
    steps = {p: nudged[p] - p.values.to_numpy()[rows] for p in wanted}
    moved = {p: cases.with_column(p.name, nudged[p]).parameters for p in wanted}
    needed: dict[str, set[str]] = defaultdict(set)
    for covariate, keys in wanted.items():
        for key in keys:
            needed[key] |= covariate.moves
    functions = {key: find(key, population, limits) for key in needed}

    def block(part: slice) -> Floats:
        base = cases.parameters(part)
        gradients = {
            key: _gradient(partial(function, cases.family, **inputs_at(limits, part)), base, needed[key])
            for key, function in functions.items()
        }
        sums = []
        for covariate, keys in wanted.items():
            after, weights = moved[covariate](part), population.weights[part] / steps[covariate][part]
            changes = {name: (after[name] - base[name]) * weights for name in sorted(covariate.moves)}
            sums += [sum(np.vecdot(gradients[key][n], changes[n]) for n in changes) for key in keys]
        return np.array(sums)

    return population.reduce(block, np.add)


def _gradient(function: Callable[[Parameters], Cells], p: Parameters, names: set[str]) -> dict[str, Floats]:
    """A quantity's derivatives by some of the family's parameters."""
    base, gradient = function(p).values, {}
    for name in names:
        after = p[name] + _STEP * p.get("sigma", 1) if name == "mu" else p[name] * (1 - _STEP)
        gradient[name] = (function({**p, name: after}).values - base) / (after - p[name])
    return gradient
