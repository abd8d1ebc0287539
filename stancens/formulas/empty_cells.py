"""Interactions in which some combinations never occur, as when wells are nested in sites."""

from dataclasses import dataclass
from typing import Any

import formulaic
import numpy as np
import pandas as pd

from ..arrays import Floats, Integers, blocks
from ..censoring import describe_rows
from ..errors import DataError

# A column is aliased when the columns before it leave less than this share of it.
_ALIASED = 1e-9


class EmptyCellError(DataError):
    """A row is in a combination of levels about which the fitted rows say nothing."""


@dataclass(frozen=True, eq=False)
class EmptyCells:
    """In the fitted rows, the `aliased` columns are `kept @ mixing`, and the `unused` ones are zero.

    A new row can be predicted if the same holds for it.
    """

    kept: Integers
    unused: Integers
    aliased: Integers
    mixing: Floats
    sizes: Floats

    @classmethod
    def of(cls, matrix: Floats, candidates: list[int], only_unused: bool) -> "EmptyCells | None":
        """None if every candidate column is needed."""
        sizes, may_go = np.abs(matrix).max(axis=0), np.isin(np.arange(matrix.shape[1]), candidates)
        unused, used = np.flatnonzero(may_go & (sizes == 0)), np.flatnonzero(~may_go | (sizes > 0))
        goes = np.zeros(len(used), bool)
        mixing: Floats = np.zeros((len(used), 0))
        if not only_unused:
            triangle = triangular_factor(matrix[:, used] / np.where(sizes > 0, sizes, 1)[used])
            goes = _dependent(triangle) & may_go[used]
        if goes.any():
            mixing = np.linalg.lstsq(triangle[:, ~goes], triangle[:, goes])[0]
        elif not len(unused):
            return None
        return cls(used[~goes], unused, used[goes], mixing, sizes)

    def refuse(self, matrix: Floats, spec: formulaic.ModelSpec, index: pd.Index) -> None:
        kept, aliased = (matrix[:, part] / self.sizes[part] for part in (self.kept, self.aliased))
        slack = 1e-7 * np.maximum(np.abs(kept).max(axis=1, keepdims=True), 1)
        empty = np.hstack([matrix[:, self.unused] != 0, np.abs(aliased - kept @ self.mixing) > slack])
        if empty.any():
            position = np.append(self.unused, self.aliased)[empty.any(axis=0).argmax()]
            term = next(term for term, own in spec.term_indices.items() if position in own)
            raise EmptyCellError(
                f"The fitted data had no row with the combination of "
                f"{' and '.join(repr(factor.expr) for factor in term.factors)} that is in "
                f"{describe_rows(index, empty.any(axis=1))}, so their interaction has no estimate there. "
                "Ask about combinations that occur, or fit without the interaction."
            )


def triangular_factor(matrix: Floats, row_scales: Floats | None = None) -> Floats:
    """R of the QR decomposition, in blocks of rows to save memory, with no negative diagonal."""
    width = matrix.shape[1]
    triangle: Any = np.zeros((width, width))
    for rows in blocks(len(matrix), width, cells=max(100_000, 10 * width**2)):
        block = matrix[rows] if row_scales is None else matrix[rows] * row_scales[rows, None]
        triangle = np.linalg.qr(np.vstack([triangle, block]), mode="r")
    return triangle * np.where(np.diag(triangle) < 0, -1, 1)[:, None]


def _dependent(triangle: Floats) -> np.ndarray:
    """The columns that earlier ones explain. After the first of them, R's diagonal no longer tells."""
    lengths = np.linalg.norm(triangle, axis=0)
    dependent = np.diag(triangle) <= _ALIASED * lengths
    if not dependent.any():
        return dependent
    rank = first = int(dependent.argmax())
    basis = np.eye(len(triangle))
    for k in range(first, len(triangle)):
        rest = triangle[:, k]
        for _ in range(2):  # Gram-Schmidt is exact to rounding only when it is repeated
            rest = rest - (basis[:rank] @ rest) @ basis[:rank]
        dependent[k] = (length := np.linalg.norm(rest)) <= _ALIASED * lengths[k]
        if not dependent[k]:
            basis[rank], rank = rest / length, rank + 1
    return dependent
