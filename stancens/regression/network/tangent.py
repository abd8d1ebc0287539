"""An ensemble made linear in its weights, as a few columns whose coefficients can be sampled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import Floats, Integers
from .ensemble import Ensemble

_LANDMARKS = 200
_FEWEST_COLUMNS, _ROWS_PER_COLUMN, _MOST_COLUMNS = 32, 12, 128
_NEGLIGIBLE = 1e-10  # of the largest variance


@dataclass(frozen=True, eq=False)
class Tangent:
    """The main ways in which small moves of the weights bend the output, beyond a straight line.

    With standard normal coefficients, the columns add a mean square of 1 over the fitted rows.

    Attributes:
        ensemble: The networks.
        landmarks: The fitted rows through whose gradients the moves are expressed.
        mixing: From 1, the inputs and the kernel at the landmarks, to the columns.
        size: The root mean square that one member's moves add, before that scaling.
    """

    ensemble: Ensemble
    landmarks: Integers
    mixing: Floats
    size: float

    @classmethod
    def of(cls, ensemble: Ensemble, inputs: Floats, weights: Floats, precision: Floats) -> Self:
        """The columns are orthogonal under the rows' `precision`, which suits the sampler."""
        landmarks, root = _landmarks(inputs), np.sqrt(weights / weights.sum())[:, None]
        raw = _raw(ensemble, inputs, inputs[landmarks])
        line, kernel = np.hsplit(raw, [1 + inputs.shape[1]])
        variances, directions = _leading(kernel[landmarks], _LANDMARKS)
        moves = directions / np.sqrt(variances)
        mixing = np.vstack([-np.linalg.lstsq(root * line, root * (kernel @ moves))[0], moves])
        bends = root * (raw @ mixing)
        most = np.clip(int(weights.sum()) // _ROWS_PER_COLUMN, _FEWEST_COLUMNS, _MOST_COLUMNS)
        variances, directions = _leading(bends.T @ bends, most)
        mixing = mixing @ directions / np.sqrt(variances.sum())
        columns = raw @ mixing
        rotation = np.linalg.eigh(columns.T * precision @ columns)[1]
        return cls(ensemble, landmarks, mixing @ rotation, np.sqrt(variances.sum() / len(ensemble.output)))

    @classmethod
    def from_arrays(cls, stored: Mapping[str, ArrayLike], depth: int) -> Self:
        arrays = {name: np.asarray(values, float) for name, values in stored.items()}
        ensemble = Ensemble.from_arrays(arrays, depth, float(arrays["gain"]))
        return cls(ensemble, arrays["landmarks"].astype(int), arrays["mixing"], float(arrays["size"]))

    def arrays(self) -> dict[str, Any]:
        own = {
            "landmarks": self.landmarks,
            "mixing": self.mixing,
            "size": self.size,
            "gain": self.ensemble.gain,
        }
        return self.ensemble.arrays() | {name: np.asarray(value) for name, value in own.items()}

    def columns(self, inputs: Floats, fitted_inputs: Floats) -> Floats:
        return _raw(self.ensemble, inputs, fitted_inputs[self.landmarks]) @ self.mixing


def _raw(ensemble: Ensemble, inputs: Floats, landmarks: Floats) -> Floats:
    return np.c_[np.ones(len(inputs)), inputs, ensemble.kernel(inputs, landmarks)]


def _landmarks(inputs: Floats) -> Integers:
    """Distinct rows, evenly spread from the most central to the farthest out, whatever their order."""
    distinct, rows = np.unique(inputs, axis=0, return_index=True)
    outwards = rows[np.argsort(np.square(distinct).sum(axis=1).round(9), kind="stable")]
    return outwards[np.linspace(0, len(rows) - 1, min(len(rows), _LANDMARKS)).round().astype(int)]


def _leading(covariance: Floats, most: int) -> tuple[Floats, Floats]:
    variances, directions = np.linalg.eigh(covariance)
    count = min(most, int((variances > _NEGLIGIBLE * variances[-1]).sum()))
    return variances[-count:], directions[:, -count:]
