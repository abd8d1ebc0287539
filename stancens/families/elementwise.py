"""Array helpers for formulas that differ from cell to cell."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from ..arrays import Floats

LOG_HALF = -np.log(2)
# Below this log probability, SciPy's tail functions lose digits and then underflow.
LOG_TINY = -640.0


def quiet[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Silence NumPy: overflow and log(0) give the right infinities here, or cells that are then patched."""

    @wraps(function)
    def silenced(*args: P.args, **kwargs: P.kwargs) -> R:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return silenced


def patch(values: Any, where: Any, formula: Callable[..., Any], *arguments: Any) -> Floats:
    """Overwrite `values` with `formula(*arguments)`, computed only `where` it is needed."""
    values, where = np.asarray(values), np.asarray(where)
    if not where.any():
        return values
    if where.all():
        values[...] = formula(*arguments)
    elif where.size == where.shape[-1]:
        # Whole columns: an argument that is the same along a row of the table stays unexpanded.
        columns = np.flatnonzero(where)
        taken = (a if np.shape(a)[-1:] in ((), (1,)) else np.take(a, columns, axis=-1) for a in arguments)
        values[..., columns] = formula(*taken)
    else:
        cells = np.broadcast_to(where, values.shape)
        values[cells] = formula(*(np.broadcast_to(a, values.shape)[cells] for a in arguments))
    return values


def filled(value: float, *arguments: Any) -> Floats:
    """An array of one value, in the shape that the arguments broadcast to."""
    return np.full(np.broadcast_shapes(*map(np.shape, arguments)), value)


def log1m_exp(x: Any) -> Floats:
    """log(1 - exp(x)), for x <= 0."""
    return patch(np.log(-np.expm1(x)), x < -5, lambda x: np.log1p(-np.exp(x)), x)


def log_diff_exp(larger: Any, smaller: Any) -> Floats:
    """log(exp(larger) - exp(smaller))."""
    return larger + log1m_exp(np.fmin(smaller - larger, 0))


def open_ended(lower: Any, upper: Any) -> tuple[Floats, Floats]:
    """Bounds as arrays in which an open end, given as None or NaN, is infinite."""
    return np.fmax(np.asarray(lower, float), -np.inf), np.fmin(np.asarray(upper, float), np.inf)
