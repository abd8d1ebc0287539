"""A regression's log posterior in NumPy, for its mode and for importance weights."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..arrays import Floats, Integers, blocks
from ..censoring import MISSING, Observed
from ..engine.differences import row_derivatives
from ..engine.newton import Derivatives
from ..families import Family, background
from ..parallel import map_in_threads
from .parameters import Parameters

_ROWS_PER_PIECE = 4096
_CELLS_PER_PIECE = 1_000_000  # of the table of differences, which grows as the square of the parameters
_CELLS_IN_CACHE = 60_000


@dataclass(frozen=True, eq=False)
class _Piece:
    """Rows of one kind, for which the family then takes a single branch."""

    lower: Floats
    upper: Floats
    window: tuple[Floats, Floats] | None
    weights: Floats
    designs: list[tuple[Floats, Floats]]
    background: Floats | None
    rows: Integers


class LogPosterior:
    """A function of the coordinates, up to a constant."""

    def __init__(self, family: Family, parameters: Parameters, observed: Observed, cores: int) -> None:
        self._family, self._parameters, self._cores = family, parameters, cores
        self._subjects = observed.subjects
        size = min(_ROWS_PER_PIECE, _CELLS_PER_PIECE // len(parameters.linear_spans) ** 2 + 2)
        self._pieces = [self._piece(observed, rows) for rows in _rows_by_kind(observed, size)]

    def __call__(self, coordinates: Floats) -> Floats:
        """At each row of `coordinates`, with the Jacobian."""
        with np.errstate(all="ignore"):
            prior = sum(part.log_prior(piece, True) for part, piece in self._parameters.split(coordinates))
        shares = np.array_split(coordinates, self._cores)
        return prior + np.concatenate(map_in_threads(self._log_likelihood, shares, self._cores))

    def derivatives(self, point: Floats, jacobian: bool = True) -> Derivatives:
        size = len(point)
        value, gradient, hessian = 0.0, np.zeros(size), np.zeros((size, size))
        with np.errstate(all="ignore"):
            for (part, own), span in zip(self._parameters.split(point), self._parameters.spans, strict=True):
                value += float(part.log_prior(own, jacobian))
                gradient[span], hessian[span, span] = part.prior_derivatives(own, jacobian)
            for piece in self._pieces if np.isfinite(value) else ():
                value += self._add_derivatives(piece, point, gradient, hessian)
        return value, gradient, hessian

    def gradient_covariance(self, point: Floats, covariance: Floats, jacobian: bool) -> Floats:
        """How the gradient at the mode varies between samples of rows that keep their weights.

        A prior counts as data that vary as much as it says. `covariance` is the inverse of the curvature.
        """
        spans, total, by_row = self._parameters.linear_spans, np.zeros_like(covariance), []
        for (part, own), span in zip(self._parameters.split(point), self._parameters.spans, strict=True):
            sizes, directions = np.linalg.eigh(-part.prior_derivatives(own, jacobian)[1])
            total[span, span] = directions * np.maximum(sizes, 0) @ directions.T
        for piece in self._pieces:
            (_, slopes, bends), matrices = self._row_derivatives(piece, point)
            scores = np.hstack(
                [m * (s * piece.weights)[:, None] for m, s in zip(matrices, slopes, strict=True)]
            )
            if self._subjects is None:
                total += scores.T @ scores
            else:
                by_row.append(scores)
            # The fit is drawn to a row by its leverage, which hides that share of the row's own noise.
            for i, (matrix, span) in enumerate(zip(matrices, spans, strict=True)):
                information = np.maximum(-bends[i, i], 0) * piece.weights
                leverage = np.minimum(information * np.vecdot(matrix @ covariance[span, span], matrix), 1)
                total[span, span] += matrix.T @ (matrix * (leverage * information * piece.weights)[:, None])
        if self._subjects is not None:  # it is subjects that are sampled, each with all its rows
            sums, rows = np.zeros((len(self._subjects), len(point))), [piece.rows for piece in self._pieces]
            np.add.at(sums, self._subjects.of_row[np.concatenate(rows)], np.vstack(by_row))
            total += sums.T @ sums
        return total

    def _piece(self, observed: Observed, rows: Integers) -> _Piece:
        outcome, window = observed.outcome, observed.window
        truncation = None if window.code[rows[0]] == MISSING else (window.lower[rows], window.upper[rows])
        designs = [design for part in self._parameters.components for design in part.designs(rows)]
        rates = None if observed.background is None else observed.background[rows]
        sets = outcome.lower[rows], outcome.upper[rows], truncation
        return _Piece(*sets, observed.weights[rows], designs, rates, rows)

    def _linear(self, piece: _Piece, coordinates: Floats) -> list[Floats]:
        pairs = zip(piece.designs, self._parameters.linear_spans, strict=True)
        return [coordinates[..., span] @ matrix.T + base for (matrix, base), span in pairs]

    def _row_log_lik(self, piece: _Piece, *linear: Floats) -> Floats:
        values = self._parameters.family_values(linear)
        return background.log_lik(
            self._family, piece.lower, piece.upper, piece.window, piece.background, values
        )

    def _log_likelihood(self, coordinates: Floats) -> Floats:
        total = np.zeros(len(coordinates))
        with np.errstate(all="ignore"):
            for piece in self._pieces:
                total_of = self._kernel(piece) or partial(self._total_by_row, piece)
                for some in blocks(len(coordinates), len(piece.weights), _CELLS_IN_CACHE):
                    total[some] += total_of(coordinates[some])
        return total

    def _total_by_row(self, piece: _Piece, coordinates: Floats) -> Floats:
        return self._row_log_lik(piece, *self._linear(piece, coordinates)) @ piece.weights

    def _kernel(self, piece: _Piece) -> Callable[[Floats], Floats] | None:
        """The same total in half the time, if the family has a way."""
        parameters, rows = self._parameters, (piece.lower, piece.upper, piece.weights)
        by_row = len(parameters.predictors) > 1 or any(len(matrix) > 1 for matrix, _ in piece.designs[1:])
        if by_row or piece.window or piece.background is not None or len(piece.rows) == 1:
            return None
        if (total := self._family.linear_total(*rows, *piece.designs[0])) is None:
            return None
        return lambda coordinates: total(
            coordinates[:, parameters.spans[0]],
            parameters.family_values(coordinates[:, span] for span in parameters.linear_spans),
        )

    def _row_derivatives(self, piece: _Piece, point: Floats) -> tuple[tuple[Floats, ...], list[Floats]]:
        """By the linear predictors; and the design of each."""
        linear = self._linear(piece, point)
        values = self._parameters.family_values(linear)
        scales = [self._family.smooth_over(name, values) for name in values]
        matrices = [np.broadcast_to(m, (len(piece.weights), m.shape[1])) for m, _ in piece.designs]
        return row_derivatives(partial(self._row_log_lik, piece), linear, scales), matrices

    def _add_derivatives(self, piece: _Piece, point: Floats, gradient: Floats, hessian: Floats) -> float:
        (value, slopes, bends), matrices = self._row_derivatives(piece, point)
        spans = self._parameters.linear_spans
        for i, matrix in enumerate(matrices):
            gradient[spans[i]] += (slopes[i] * piece.weights) @ matrix
            for j in range(i, len(matrices)):
                block = matrix.T @ (matrices[j] * (bends[i, j] * piece.weights)[:, None])
                hessian[spans[i], spans[j]] += block
                if j > i:
                    hessian[spans[j], spans[i]] += block.T
        return float(value @ piece.weights)


def _rows_by_kind(observed: Observed, size: int) -> Iterator[Integers]:
    code = observed.outcome.code
    kinds = np.where(observed.counted, 5 * (code + 1) + observed.window.code + 1, -1)
    for kind in np.unique(kinds[kinds >= 0]):
        rows = np.flatnonzero(kinds == kind)
        yield from np.array_split(rows, -(-len(rows) // size))
