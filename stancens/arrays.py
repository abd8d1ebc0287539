"""Array types, and the splitting of long tables into blocks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Rows = slice | Integers


def blocks(length: int, width: int, cells: int = 1_000_000) -> Iterator[slice]:
    """Slices of `range(length)` such that `width` numbers for each item make about `cells` in all."""
    step = max(1, cells // max(1, width))
    for start in range(0, length, step):
        yield slice(start, min(start + step, length))
