"""Parameters that the data do not hold: left to their priors, or driven to a spread of zero."""

import numpy as np

from ..arrays import Floats, Mask
from ..censoring import EXACT, LEFT, RIGHT, Observed, describe_rows, refuse_rows
from ..codegen.rows import encode
from ..errors import DataError, DataWarning, warn
from ..families import Family
from ..formulas.columns import clean_predictor
from ..results.model import Response
from .parameters import Parameters
from .predictor import Predictor
from .scale import OutcomeScale

_NEGLIGIBLE = 1e-6
_REMEDY = "The result will depend on the prior: give one that you believe, or merge or remove the term."


def warn_if_unidentified(
    family: Family, parameters: Parameters, observed: Observed, scale: OutcomeScale
) -> None:
    code = encode(observed.outcome, family.positive)["code"]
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
            f"Only the prior holds {family.scale!r}: no row is exact, and the limits do not vary beyond "
            f"what the predictors explain. {_REMEDY}",
            DataWarning,
        )


def refuse_changing_predictors(response: Response, remedy: str) -> None:
    """For a model in which only a predictor's value at time 0 has a meaning."""
    observed = response.observed
    if observed.subjects is None:
        return
    rows = np.flatnonzero(observed.counted)
    subjects = observed.subjects[rows]
    for name in response.predictors:
        changes = subjects.changes(clean_predictor(response.data[name], name, categorical=True).iloc[rows])
        refuse_rows(observed.index[rows], changes, f"{name!r} changes within one {response.id!r}", remedy)


def refuse_if_no_spread(family: Family, parameters: Parameters, observed: Observed) -> None:
    """Where the terms fit every row perfectly, the likelihood grows without end as the spread shrinks."""
    if not (family.has_sigma or family.shape):
        return
    location, *others = parameters.predictors
    offset = family.direction * location.terms.fitted_offset
    bounds = family.linear([observed.outcome.lower, observed.outcome.upper]) - offset
    subsets = [observed.counted]
    for matrix in (part.terms.fixed.fitted for part in others if part.parameter.role == "scale"):
        _, levels = np.unique(matrix @ np.sqrt(2 + np.arange(matrix.shape[1])), return_inverse=True)
        if levels.max() < matrix.shape[1]:  # each level has a sigma of its own
            subsets = [observed.counted & (levels == level) for level in range(levels.max() + 1)]
    for rows in subsets:
        exact = rows & (observed.outcome.code == EXACT)
        if _fits_perfectly(
            location.basis.matrix / location.basis.scale, bounds, exact, rows, observed.weights
        ):
            raise DataError(
                f"The exact values of {observed.name!r} ({describe_rows(observed.index, exact)}) have no "
                "spread: they are all the same, or the predictors give them exactly. If they were rounded, "
                "or only seen at visits, give them as interval(lower, upper). Otherwise check that the "
                "outcome is the right column, and is not among the predictors."
            )


def _fits_perfectly(matrix: Floats, bounds: Floats, exact: Mask, rows: Mask, weights: Floats) -> bool:
    """Whether one plane passes through the exact values, though it need not, and through the other sets."""
    if not exact.any():
        return False
    values = bounds[0, exact]
    slack = 1e-13 * (np.abs(values).max() or 1)
    # A few rows settle it for nearly every table.
    for some in (np.linspace(0, len(values) - 1, 2 * matrix.shape[1] + 8).astype(int), slice(None)):
        own = matrix[np.flatnonzero(exact)[some]]
        plane, _, rank, _ = np.linalg.lstsq(own, values[some], rcond=1e-9)
        if np.abs(values[some] - own @ plane).max() > slack:
            return False
    if weights[exact].sum() < rank + 1 - 1e-9:
        return False
    others = matrix[rows & ~exact]
    lower, upper = bounds[:, rows & ~exact] - others @ plane
    if (passes := bool(((lower <= slack) & (upper >= -slack)).all())) or rank == len(plane):
        return passes
    from scipy.optimize import linprog

    # The exact rows leave the plane free to tilt.
    free = others @ np.linalg.eigh(own.T @ own)[1][:, : len(plane) - rank]
    sides, room = np.vstack([-free, free]), np.append(-lower, upper) + slack
    finite = np.isfinite(room)
    room = room[finite] / np.abs(room[finite]).max()
    return bool(linprog(np.zeros(free.shape[1]), sides[finite], room, bounds=(None, None)).success)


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
