"""Piecewise polynomials, whose weighted sum is a baseline curve. `stan/basis.stan` is the twin."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...arrays import Floats, Integers

_MOST_ROUNDS = 60


@dataclass(frozen=True, eq=False)
class Basis:
    """Piece 0 runs up to the first knot, and piece j from knot j to the next, which it includes.

    `pieces` is by (piece, power, function), in powers of the distance from the piece's knot. The first and
    last pieces are straight. *Weights* have the functions along their first axis.
    """

    knots: Floats
    pieces: Floats

    @classmethod
    def through(cls, knots: Floats, spline: Any, degree: int) -> "Basis":
        """From one of SciPy's splines, continued by its tangents."""
        starts = np.append(knots[0], knots)
        pieces = np.stack([spline(starts, d) / np.prod(np.arange(1, d + 1)) for d in range(degree + 1)], 1)
        pieces[[0, -1], 2:] = 0
        return cls(knots, pieces)

    @classmethod
    def of_slopes(cls, knots: Floats, zero_at: float) -> "Basis":
        """Natural cubic splines. Each one's weight is the curve's mean slope between two knots."""
        if len(knots) == 2:  # a line, for which SciPy need not be imported
            line = np.array([[knots[0]], [knots[0]], [knots[1]]]) - zero_at
            return cls(knots, np.stack([line, np.ones((3, 1))], axis=1))
        from scipy.interpolate import CubicSpline

        heights = np.tri(len(knots), len(knots) - 1, -1) * np.diff(knots)
        basis = cls.through(knots, CubicSpline(knots, heights, bc_type="natural"), 3)
        basis.pieces[:, 0] -= basis(zero_at)
        return basis

    @classmethod
    def joined(cls, parts: Sequence["Basis"]) -> "Basis":
        """All their functions, on all their knots."""
        knots = np.unique(np.concatenate([part.knots for part in parts]))
        starts, columns = np.append(knots[0], knots), []
        for part in parts:
            piece, powers = np.append(0, part.knots.searchsorted(knots, side="right")), []
            for d in range(max(part.pieces.shape[1] for part in parts)):
                powers.append(part._in_piece(starts, piece) / np.prod(np.arange(1, d + 1)))
                part = part.derivative
            columns.append(np.stack(powers, axis=1))
        return cls(knots, np.concatenate(columns, axis=2))

    @property
    def size(self) -> int:
        return self.pieces.shape[2]

    @cached_property
    def starts(self) -> Floats:
        """Where each piece's powers are measured from."""
        return np.append(self.knots[0], self.knots)

    @cached_property
    def derivative(self) -> "Basis":
        powers = np.arange(self.pieces.shape[1])[:, None]
        return Basis(self.knots, (self.pieces * powers)[:, 1:] if len(powers) > 1 else 0 * self.pieces)

    def __call__(self, x: Any) -> Floats:
        """Each function's value, along a new last axis."""
        return self._in_piece(np.asarray(x, float), self.knots.searchsorted(x))

    def curve(self, x: Floats, weights: Floats) -> Floats:
        """The weighted sum."""
        if np.ndim(x) == 1 and weights.ndim > 1 and weights.shape[-1] == 1:  # one curve for all rows
            return np.moveaxis(weights[..., 0], 0, -1) @ self(x).T
        if np.ndim(x) == 0:  # twice as fast as einsum
            return np.tensordot(self(x), weights, 1)
        return np.einsum("...k,k...->...", self(x), weights)

    def coefficients(self, piece: Any, weights: Floats) -> list[Floats]:
        """Of each power in the weighted sum, within the given pieces."""
        if np.ndim(piece) == 2 and weights.shape[1:] == (len(piece), 1):  # one curve for all rows
            tables = np.einsum("pdk,ks->dsp", self.pieces, weights[..., 0])
            return [np.take_along_axis(table, piece, axis=1) for table in tables]
        return [np.einsum("...k,k...->...", power[piece], weights) for power in self.pieces.swapaxes(0, 1)]

    def solve(self, height: Floats, weights: Floats) -> Floats:
        """Where a rising weighted sum reaches `height`, by Newton's method within the right piece."""
        piece = sum(self.curve(knot, weights) < height for knot in self.knots) + np.zeros((), int)
        constant, *powers = self.coefficients(piece, weights)
        rise, width = height - constant, np.diff(self.starts, append=self.knots[-1])[piece]
        straight = rise / powers[0]
        low, high, x = np.zeros(rise.shape), width, np.clip(np.nan_to_num(straight), 0, width)
        for _ in range(_MOST_ROUNDS * (len(powers) > 1)):
            value, slope = powers[-1], np.zeros(())
            for coefficient in (*powers[-2::-1], -rise):
                value, slope = value * x + coefficient, slope * x + value
            low, high = np.where(value < 0, x, low), np.where(value > 0, x, high)
            moved = x - value / slope
            moved = np.where((moved >= low) & (moved <= high), moved, (low + high) / 2)
            step, x = np.abs(moved - x), moved
            if not (step > 1e-8 * width)[width > 0].any():
                break
        return self.starts[piece] + np.where((width > 0) & ~np.isnan(rise), x, straight)

    def _in_piece(self, x: Floats, piece: Integers) -> Floats:
        distance, values = (x - self.starts[piece])[..., None], self.pieces[piece, -1]
        for power in reversed(range(self.pieces.shape[1] - 1)):
            values = values * distance + self.pieces[piece, power]
        return values
