"""Warnings for parameters that only their priors hold."""

import numpy as np

from ..arrays import Floats, Mask
from ..censoring import LEFT, RIGHT, Observed, describe_rows
from ..codegen.rows import encode
from ..errors import DataWarning, warn
from ..families import Family
from .parameters import Parameters
from .predictor import Predictor
from .scale import OutcomeScale

_NEGLIGIBLE = 1e-6
_REMEDY = "The result will depend on the prior: give one that you believe, or merge or remove the term."


def warn_if_unidentified(
    family: Family, parameters: Parameters, observed: Observed, scale: OutcomeScale
) -> None:
    code = encode(family, observed.outcome)["code"]
    side = np.select([code == RIGHT, code == LEFT], [1.0, -1.0], 0.0)
    counted = scale.weights > 0
    for predictor in parameters.predictors:
        matrix = predictor.basis.matrix
        direction = _free_direction(matrix[counted] / predictor.basis.scale, side[counted])
        if direction is not None:
            moved = np.abs(matrix @ direction) > _NEGLIGIBLE * predictor.basis.scale
            warn(
                f"Only the prior holds {_moved_names(predictor, direction)}: the rows that could tell "
                f"({describe_rows(observed.index, moved)}) are missing or all censored on one side. "
                + _REMEDY,
                DataWarning,
            )
            return
    if family.has_sigma and side[counted].all() and _predicts(parameters.predictors[0], scale, counted):
        warn(
            "Only the prior holds 'sigma': no row is exact, and the limits do not vary beyond what the "
            f"predictors explain. {_REMEDY}",
            DataWarning,
        )


def _free_direction(matrix: Floats, side: Floats) -> Floats | None:
    """A move of the coefficients that shifts no bounded row, and no censored row against its limit."""
    bounded = matrix[side == 0]
    sizes, directions = np.linalg.eigh(bounded.T @ bounded)
    free = directions[:, sizes <= 1e-11 * max(sizes[-1], 1)]
    if not free.size:
        return None
    gains = (matrix @ free * side[:, None])[side != 0]
    sizes, directions = np.linalg.eigh(gains.T @ gains)
    if sizes[0] <= 1e-11 * max(sizes[-1], 1):
        return free @ directions[:, 0]
    from scipy.optimize import linprog  # slow to import, and seldom needed

    # More rows only add constraints, so a sample that allows no move settles a large table.
    for rows in (gains[:: max(1, len(gains) // 500)], gains):
        best = linprog(-rows.sum(axis=0), A_ub=-rows, b_ub=np.zeros(len(rows)), bounds=(-1, 1))
        if not best.success or (
            -best.fun < _NEGLIGIBLE * len(rows) and np.linalg.matrix_rank(rows, 1e-6) == len(sizes)
        ):
            return None
    return free @ best.x


def _moved_names(predictor: Predictor, direction: Floats) -> str:
    basis = predictor.basis
    sizes = np.abs(basis.uncentre @ basis.root @ direction) * np.abs(predictor.terms.fixed.fitted).max(axis=0)
    return ", ".join(
        repr(name) for name, size in zip(predictor.names, sizes, strict=True) if size > 1e-4 * sizes.max()
    )


def _predicts(predictor: Predictor, scale: OutcomeScale, rows: Mask) -> bool:
    matrix, limits = predictor.basis.matrix[rows], scale.values[rows]
    residuals = limits - matrix @ np.linalg.lstsq(matrix, limits)[0]
    return bool(np.abs(residuals).max() < _NEGLIGIBLE * scale.spread)
