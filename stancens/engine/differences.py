"""Derivatives of each row's log-likelihood by central differences, so that no family needs its own."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations

import numpy as np

from ..arrays import Floats

_STEP = 1e-3


def row_derivatives(
    function: Callable[..., Floats], arguments: Sequence[Floats], scales: Sequence[Floats | float]
) -> tuple[Floats, Floats, Floats]:
    """An elementwise function's values, gradients (argument, row) and Hessians (argument, argument, row).

    Each argument has one value or one for each row, and the function is smooth over its scale.
    """
    count = len(arguments)
    steps = [_STEP * np.asarray(scale) for scale in scales]
    with np.errstate(all="ignore"):
        values = function(
            *(a + m[:, None] * h for a, m, h in zip(arguments, _moves(count), steps, strict=True))
        )
        centre, up, down = values[0], values[1::2], values[2::2]
        bends = up + down - 2 * centre
        gradient = np.stack([(up[i] - down[i]) / (2 * steps[i]) for i in range(count)])
        hessian = np.empty((count, count, len(centre)))
        for i in range(count):
            hessian[i, i] = bends[i] / steps[i] ** 2
        for both, (i, j) in zip(bends[count:], combinations(range(count), 2), strict=True):
            hessian[i, j] = hessian[j, i] = (both - bends[i] - bends[j]) / (2 * steps[i] * steps[j])
    return centre, gradient, hessian


def row_gradients(
    function: Callable[..., Floats], arguments: Sequence[Floats], scales: Sequence[Floats | float]
) -> Floats:
    """The gradients alone, from far fewer values."""
    moves, steps = _moves(len(arguments))[:, 1 : 2 * len(arguments) + 1], [_STEP * s for s in scales]
    values = function(*(a + m[:, None] * h for a, m, h in zip(arguments, moves, steps, strict=True)))
    return np.stack(
        [(up - down) / (2 * h) for up, down, h in zip(values[::2], values[1::2], steps, strict=True)]
    )


@cache
def _moves(count: int) -> Floats:
    """No move; then a step up and a step down in each argument, and in each pair together."""
    single = np.eye(count)
    directions = [*single, *(first + second for first, second in combinations(single, 2))]
    return np.stack([np.zeros(count), *(sign * d for d in directions for sign in (1, -1))], axis=1)
