"""Array types, and ways of cutting arrays up."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Rows = slice | Integers


def blocks(length: int, width: int, cells: int = 1_000_000) -> Iterator[slice]:
    """Slices of `range(length)` such that `width` numbers for each item make about `cells` in all."""
    step = max(1, cells // max(1, width))
    for start in range(0, length, step):
        yield slice(start, min(start + step, length))


def spans(sizes: Iterable[int], start: int = 0) -> list[slice]:
    """Slices of these sizes, end to end."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=start))]


def running_total(values: Any) -> Any:
    """The sum of the first k values, for k from 0 to their number."""
    return np.concatenate([[0], np.cumsum(values)])
