"""An ensemble made linear in its weights, as a few columns whose coefficients can be sampled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import Floats, Integers
from .ensemble import Ensemble

_LANDMARKS = 200
_FEWEST_COLUMNS = 32
_LEFT_OUT = 0.05  # the variance that dropped columns may hold, as a share of the posterior's
# Training favours the directions that fitted these rows. This power gives prior variance back to the rest.
_FLATTENING = 0.7
_NEGLIGIBLE = 1e-10  # of the largest variance


@dataclass(frozen=True, eq=False)
class Tangent:
    """The main ways in which small moves of the weights bend the output, beyond a straight line.

    With standard normal coefficients, the columns add a mean square of 1 over the fitted rows.

    Attributes:
        ensemble: The networks.
        landmarks: The fitted rows through whose gradients the moves are expressed.
        mixing: From 1, the inputs times their gains, and the kernel at the landmarks, to the columns.
    """

    ensemble: Ensemble
    landmarks: Integers
    mixing: Floats

    @classmethod
    def of(
        cls, ensemble: Ensemble, inputs: Floats, weights: Floats, precision: Floats, sd: float = 0.0
    ) -> Self:
        """With as many columns as matter when rows have this `precision` and the bends about this `sd`.

        The columns are orthogonal under that precision, which suits the sampler.
        """
        bends = Bends.of(ensemble, inputs, weights, _LANDMARKS)
        variances = bends.variances**_FLATTENING
        variances /= variances.sum()
        count = _enough(variances * sd**2 * precision.sum())
        scales = np.sqrt(variances[:count] / variances[:count].sum())
        columns = bends.columns[:, :count] * scales
        rotation = np.linalg.eigh(columns.T * precision @ columns)[1]
        return cls(ensemble, bends.landmarks, bends.mixing[:, :count] * scales @ rotation)

    @classmethod
    def from_arrays(cls, stored: Mapping[str, ArrayLike], depth: int) -> Self:
        arrays = {name: np.asarray(values, float) for name, values in stored.items()}
        if not (gain := arrays["gain"]).ndim:  # format 1 had one gain, which the first weights included
            count, mixing = arrays["W1"].shape[1], arrays["mixing"].copy()
            mixing[1 : 1 + count] /= gain
            arrays |= {"W1": arrays["W1"] / gain, "gain": np.full(count, gain), "mixing": mixing}
        ensemble = Ensemble.from_arrays(arrays, depth, arrays["gain"])
        return cls(ensemble, arrays["landmarks"].astype(int), arrays["mixing"])

    def arrays(self) -> dict[str, Any]:
        own = {"landmarks": self.landmarks, "mixing": self.mixing, "gain": self.ensemble.gain}
        return self.ensemble.arrays() | own

    def columns(self, inputs: Floats, fitted_inputs: Floats) -> Floats:
        return _raw(self.ensemble, inputs, fitted_inputs[self.landmarks]) @ self.mixing


class Bends(NamedTuple):
    """The principal components, largest first, of what small moves of the weights add to a straight line.

    Attributes:
        columns: Over the rows, each with a weighted mean square of 1.
        variances: The mean square that the moves of one member add along each.
        landmarks: As for `Tangent`.
        mixing: Likewise.
    """

    columns: Floats
    variances: Floats
    landmarks: Integers
    mixing: Floats

    @classmethod
    def of(cls, ensemble: Ensemble, inputs: Floats, weights: Floats, most: int) -> Self:
        landmarks, root = _landmarks(inputs * ensemble.gain, most), np.sqrt(weights / weights.sum())[:, None]
        raw = _raw(ensemble, inputs, inputs[landmarks])
        line, kernel = np.hsplit(raw, [1 + inputs.shape[1]])
        variances, directions = _principal(kernel[landmarks])
        moves = directions / np.sqrt(variances)
        mixing = np.vstack([-np.linalg.lstsq(root * line, root * (kernel @ moves))[0], moves])
        bends = raw @ mixing
        variances, directions = _principal((root * bends).T @ (root * bends))
        rotation = directions / np.sqrt(variances)
        return cls(bends @ rotation, variances / len(ensemble.output), landmarks, mixing @ rotation)


def _enough(ratios: Floats) -> int:
    """How many columns to keep, given each one's prior variance over that of its least-squares estimate."""
    posterior, left_out = np.sum(ratios / (1 + ratios)), np.cumsum(ratios[::-1])
    return max(int((left_out > _LEFT_OUT * posterior).sum()), _FEWEST_COLUMNS)


def _raw(ensemble: Ensemble, inputs: Floats, landmarks: Floats) -> Floats:
    return np.c_[np.ones(len(inputs)), inputs * ensemble.gain, ensemble.kernel(inputs, landmarks)]


def _landmarks(inputs: Floats, most: int) -> Integers:
    """Distinct rows, evenly spread from the most central to the farthest out, whatever their order."""
    distinct, rows = np.unique(inputs, axis=0, return_index=True)
    outwards = rows[np.argsort(np.square(distinct).sum(axis=1).round(9), kind="stable")]
    return outwards[np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(int)]


def _principal(covariance: Floats) -> tuple[Floats, Floats]:
    variances, directions = np.linalg.eigh(covariance)
    kept = np.flatnonzero(variances > _NEGLIGIBLE * variances[-1])[::-1]
    return variances[kept], directions[:, kept]
