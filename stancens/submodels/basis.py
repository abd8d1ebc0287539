"""Standardised coordinates for coefficients, so that fitting does not depend on the data's units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..errors import DataError
from ..formulas.empty_cells import triangular_factor

# A column is dependent when this small a share of it is left by the columns before it.
_DEPENDENT = 1e-7
_CONSTANT = 1e-13


@dataclass(frozen=True, eq=False)
class Basis:
    """Centred coefficients are `shift + root @ b`; the user's are `uncentre` times those.

    Attributes:
        matrix: The design in these coordinates. Its columns are orthogonal, and each has the outcome's scale.
        scale: That scale: the weighted root mean square of each column.
        base: Each row's value when `b` is 0.
        shift: The centred coefficients that come closest to predicting the outcome's centre on every row.
        root: A row's length is the scale over the sd that the other columns leave to that column.
        uncentre: Moves the intercept from the predictors' means to their zeros.
    """

    matrix: Floats
    scale: float
    base: Floats
    shift: Floats
    root: Floats
    uncentre: Floats

    @classmethod
    def of(
        cls, design: Floats, names: Sequence[str], weights: Floats, centre: float, scale: float
    ) -> "Basis":
        """Standardise on the weighted rows; on all rows if those leave a coefficient to its prior."""
        for row_weights in (weights, np.ones(len(design))):
            if not row_weights.any():
                continue
            shares, uncentre = row_weights / row_weights.sum(), np.eye(len(names))
            means = np.zeros(len(names))
            if names[0] == "Intercept":
                means[1:] = shares @ design[:, 1:]
                uncentre[0] -= means
            centred = design - means
            triangle = triangular_factor(centred, np.sqrt(shares))
            if (dependent := _first_dependent(triangle, means)) is None:
                break
        else:
            assert dependent is not None
            raise _collinear(triangle, dependent, names, len(design))
        inverse = np.linalg.inv(triangle)
        projection = (shares @ centred) @ inverse
        # Without an intercept, the coefficients may have to carry the outcome's centre too.
        scale = np.hypot(scale, centre * np.sqrt(max(0, 1 - projection @ projection - 1e-12)))
        shift = centre * inverse @ projection
        if names[0] == "Intercept":
            shift[1:] = 0
        return cls(centred @ (scale * inverse), scale, centred @ shift, shift, scale * inverse, uncentre)


def _first_dependent(triangle: Floats, means: Floats) -> int | None:
    lengths = np.linalg.norm(triangle, axis=0)
    dependent = np.diag(triangle) <= np.maximum(_DEPENDENT * lengths, _CONSTANT * np.abs(means))
    return int(dependent.argmax()) if dependent.any() else None


def _collinear(triangle: Floats, j: int, names: Sequence[str], rows: int) -> DataError:
    if rows < len(names):
        return DataError(f"There are {len(names)} coefficients but only {rows} rows. Use fewer terms.")
    lengths = np.linalg.norm(triangle, axis=0)
    parts = np.abs(np.linalg.solve(triangle[:j, :j], triangle[:j, j])) * lengths[:j]
    others = [repr(name) for name, part in zip(names, parts, strict=False) if part > 1e-5 * lengths[j]]
    if others in ([], ["'Intercept'"]):
        return DataError(
            f"The term {names[j]!r} is constant, so it is collinear with an intercept. Remove it."
        )
    return DataError(
        f"The term {names[j]!r} is collinear with {', '.join(others)}: the data cannot tell their "
        "coefficients apart. Remove one of the terms that make them. For categories that lie within "
        "others, keep the inner ones alone, or write outer / inner."
    )
