"""A population: the mixture of some rows' distributions, within each draw."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Integers
from ...parallel import in_parallel
from .predictive import (
    Inputs,
    Parameters,
    Predictive,
    Quantity,
    QuantityValues,
    cdf,
    inputs_at,
    quantile,
    survival,
)

# Sums are split this many ways whatever the number of cores, so that they round alike on every machine.
_LANES = 16
_LOG_LARGEST = 700.0


@dataclass(frozen=True, eq=False)
class Population:
    """Distinct rows of `predictive`, and how much each counts."""

    predictive: Predictive
    rows: Integers
    weights: Floats

    @classmethod
    def of(cls, predictive: Predictive, rows: Integers, kinds: Integers) -> "Population":
        """These rows, with those of one kind merged."""
        _, first, merged = np.unique(kinds[rows], return_index=True, return_inverse=True)
        return cls(predictive, rows[first], np.bincount(merged, predictive.weights[rows]).astype(float))

    def reduce[Part](self, block: Callable[[slice], Part], combine: Callable[[Part, Part], Part]) -> Part:
        """Combine what `block` gives for each slice of the rows, holding only a few results at once."""
        parts = self.predictive.blocks(len(self.rows))
        lanes = [parts[k::_LANES] for k in range(min(_LANES, len(parts)))]
        totals = in_parallel(lambda lane: functools.reduce(combine, map(block, lane)), lanes)
        with np.errstate(all="ignore"):
            return functools.reduce(combine, totals)

    def average(self, quantity: Quantity, inputs: Inputs) -> Floats:
        """The population's value of a quantity, by sample."""
        family, parameters = self.predictive.family, self.predictive.parameters

        def block(part: slice) -> _Sum:
            rows = self.rows[part]
            return _Sum.of(quantity(family, parameters(rows), **inputs_at(inputs, rows)), self.weights[part])

        result = self.reduce(block, _Sum.plus)
        with np.errstate(invalid="ignore"):
            return result.total / result.weight

    def extremes(self, function: Callable[..., Floats], inputs: Inputs) -> Floats:
        """The least and the greatest, over the rows, of a function of the parameters: shape (2, sample)."""

        def block(part: slice) -> Floats:
            values = function(
                self.predictive.parameters(self.rows[part]), **inputs_at(inputs, self.rows[part])
            )
            return np.array([-values.min(axis=1), values.max(axis=1)])

        return self.reduce(block, lambda a, b: np.maximum(a, b)) * [[-1], [1]]

    def quantile(self, inputs: Inputs) -> Floats:
        """The value, by sample, below which lies a share `q` of the population, or of those above `given`."""
        from scipy.optimize.elementwise import find_root

        family, q = self.predictive.family, float(inputs["q"])
        given = {key: values for key, values in inputs.items() if key != "q"}
        low, high = self.extremes(lambda p, **own: quantile(family, p, **own).values, inputs)
        if not (open_ := np.flatnonzero(low < high)).size:
            return low

        # The rows' own quantiles bracket it. As log odds against mu's scale, the curve is nearly straight.
        def excess(linear: Floats, samples: Integers) -> Floats:
            y = np.exp(linear) if family.positive else linear
            tail = cdf if q < 0.5 else survival

            def at_y(_: object, p: Parameters, **own: Floats) -> QuantityValues:
                values, shares = np.zeros((2, *np.broadcast_shapes(*map(np.shape, p.values()))))
                active = {name: v[samples] if np.shape(v)[:1] == low.shape else v for name, v in p.items()}
                values[samples], log_share = tail(family, active, y[:, None], **own)
                if log_share is None:
                    return QuantityValues(values)
                shares[samples] = log_share
                return QuantityValues(values, shares)

            share = np.clip(self.average(at_y, given)[samples], 1e-300, 1 - 1e-16)
            return np.log(share / (1 - share)) * (1 if q < 0.5 else -1) - np.log(q / (1 - q))

        with np.errstate(all="ignore"):
            ends = np.array([low[open_], high[open_]])
            ends = np.clip(np.log(ends), -_LOG_LARGEST, _LOG_LARGEST) if family.positive else ends
            found = find_root(excess, tuple(ends), args=(open_,), tolerances={"fatol": 1e-9})
            root = np.exp(found.x) if family.positive else found.x
        # With no change of sign it is at an end: by rounding, or because too many never have the event.
        low[open_] = np.where(found.success, root, np.where(found.f_bracket[1] < 0, high[open_], low[open_]))
        return low

    def sample(self, quantity: Quantity, inputs: Inputs, rng: np.random.Generator) -> Floats:
        """For each sample, the quantity on one member, who is chosen at random."""
        predictive = self.predictive
        chosen = rng.choice(self.rows, predictive.draws.size, p=self.weights / self.weights.sum())
        result = np.empty(len(chosen))
        for part in predictive.blocks(len(chosen)):
            rows = chosen[part]
            shape = predictive.draws.size, len(rows)
            p = {
                name: np.broadcast_to(v, shape)[part].diagonal()
                for name, v in predictive.parameters(rows).items()
            }
            result[part] = quantity(predictive.family, p, **inputs_at(inputs, rows)).values
        return result


class _Sum(NamedTuple):
    """A weighted sum for each sample, scaled by exp(-peak) so that far tails do not underflow."""

    peak: Floats
    total: Floats
    weight: Floats

    @classmethod
    def of(cls, cells: QuantityValues, weights: Floats) -> "_Sum":
        if cells.log_share is None:
            return cls(np.zeros(()), cells.values @ weights, np.asarray(weights.sum()))
        peak = np.maximum(cells.log_share.max(axis=1), np.finfo(float).min)
        share = np.exp(cells.log_share - peak[:, None])
        return cls(peak, np.where(share == 0, 0, share * cells.values) @ weights, share @ weights)

    def plus(self, other: "_Sum") -> "_Sum":
        peak = np.maximum(self.peak, other.peak)
        a, b = np.exp(self.peak - peak), np.exp(other.peak - peak)
        return _Sum(peak, a * self.total + b * other.total, a * self.weight + b * other.weight)
