"""Several networks of one shape, in NumPy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ...arrays import Floats, blocks

_MEMBERS = 4
SMOOTH_GAIN = 0.4


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The weights of each member.

    Attributes:
        weights: Into each hidden layer, by (member, unit below, unit).
        biases: Of each hidden layer, by (member, unit).
        output: Out of the last hidden layer, by (member, unit).
        gain: What each standardised input is multiplied by. The larger, the sharper the turns along it.
    """

    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]
    output: Floats
    gain: Floats

    @classmethod
    def from_prior(cls, widths: Sequence[int], gain: Floats | float = SMOOTH_GAIN) -> Self:
        """Always the same draws, so that a fit's seed changes nothing but the sampler's noise."""
        rng, shapes = np.random.default_rng(0), [(_MEMBERS, *pair) for pair in pairwise(widths)]
        sds = weight_sds(widths)
        weights = [rng.normal(0, sd, shape) for sd, shape in zip(sds, shapes, strict=True)]
        *biases, output = (rng.standard_normal((_MEMBERS, width)) for width in (*widths[1:], widths[-1]))
        return cls(tuple(weights), tuple(biases), output, np.full(widths[0], gain))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats], depth: int, gain: Floats) -> Self:
        weights, biases = (tuple(arrays[f"{kind}{i + 1}"] for i in range(depth)) for kind in "Wb")
        return cls(weights, biases, arrays["output"], gain)

    def arrays(self) -> dict[str, Floats]:
        """By their names in Stan."""
        kinds = {"W": self.weights, "b": self.biases}
        hidden = {f"{kind}{i}": a for kind, layers in kinds.items() for i, a in enumerate(layers, 1)}
        return hidden | {"output": self.output}

    @property
    def widths(self) -> list[int]:
        """Of the inputs, and of each hidden layer."""
        return [self.weights[0].shape[1], *(layer.shape[2] for layer in self.weights)]

    def stan_sizes(self) -> dict[str, Any]:
        return {
            "members": len(self.output),
            "width": self.widths,
            "weight_sd": weight_sds(self.widths),
        }

    def kernel(self, inputs: Floats, others: Floats) -> Floats:
        """The covariance of outputs at two sets of rows when all weights move a little, as their priors do.

        It is the product of the outputs' gradients in the weights, summed over members.
        """
        total, variances = np.zeros((len(inputs), len(others))), weight_sds(self.widths) ** 2
        other_units, other_slopes = ([a.swapaxes(-1, -2) for a in part] for part in self._passes(others))
        for rows in blocks(len(inputs), len(self.output) * max(len(others), *self.widths), cells=100_000):
            units, slopes = self._passes(inputs[rows])
            products = units[-1] @ other_units[-1]
            for i, variance in enumerate(variances):
                products += (slopes[i] @ other_slopes[i]) * (variance * units[i] @ other_units[i] + 1)
            total[rows] = products.sum(axis=0)
        return total

    def _passes(self, inputs: Floats) -> tuple[list[Floats], list[Floats]]:
        """Each layer's units from the inputs on, and the output's slope in each hidden unit's sum."""
        units: list[Floats] = [inputs * self.gain]
        slopes: list[Floats] = []
        for weights, biases in zip(self.weights, self.biases, strict=True):
            total = units[-1] @ weights + biases[:, None]
            root = np.sqrt(1 + total**2)
            units.append(total + root - 1)
            slopes.append(1 + total / root)
        above = self.output[:, None]
        for i in reversed(range(len(slopes))):
            slopes[i] *= above
            above = slopes[i] @ self.weights[i].swapaxes(1, 2)
        return units, slopes


def weight_sds(widths: Sequence[int]) -> Floats:
    """The prior sd of the weights into each hidden layer. That of biases and output weights is 1."""
    return 1 / np.sqrt(widths[:-1])
