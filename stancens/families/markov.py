"""The chance of each state in a Markov process, from the cumulative hazard of each move.

This is the product integral (Andersen, Borgan, Gill and Keiding 1993). It needs no hazard itself, so one
that is infinite at time 0 does no harm.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from .integration import Curve, march

Move = tuple[int, int]
# Of one whole step against two halves. Their extrapolation, which is kept, is some ten times better.
_TOLERANCE = 1e-4
_CERTAIN = 1e12  # a cumulative hazard


class _Course(NamedTuple):
    shares: Floats
    areas: Floats
    cumulative: Floats


def moved(shares: Floats, moves: Sequence[Move], hazards: Floats) -> Floats:
    """`shares`, by (state, ...), after a step in which each move has the cumulative `hazards[move]`.

    The states are left one at a time, forwards and back by halves (Strang's splitting). Each of those parts
    is exact for constant hazards, and keeps the shares positive however long the step is.
    """
    origins, shares, parts = sorted({a for a, _ in moves}), shares.copy(), []
    for origin in origins:
        own = [k for k, move in enumerate(moves) if move[0] == origin]
        total = np.maximum(sum(hazards[k] for k in own), 1e-300)
        leaving = -np.expm1(total * (-1 if origin == origins[-1] else -0.5))
        parts.append((origin, own, leaving / total))
    for origin, own, per_hazard in parts + parts[-2::-1]:
        flow = shares[origin] * per_hazard
        for k in own:
            amount = flow * hazards[k]
            shares[moves[k][1]] += amount
            shares[origin] -= amount
    return shares


def occupancy(
    curves: Mapping[Move, Curve],
    states: int,
    start: int,
    given: float,
    times: Sequence[float],
    breaks: Iterable[float],
    discount: float | None,
) -> Iterator[tuple[int, Floats]]:
    """Each time's position, with the shares by (state, ...); or, with a `discount`, their integrals.

    Everyone is in `start` at the time `given`. `curves` gives each move's log survival.
    """
    moves = list(curves)

    def cumulative(t: float) -> Floats:
        return np.minimum(-np.array(np.broadcast_arrays(*(curve(t) for curve in curves.values()))), _CERTAIN)

    def advance(course: _Course, t0: float, t1: float) -> tuple[_Course, float]:
        middle, end = cumulative((t0 + t1) / 2), cumulative(t1)
        halfway = moved(course.shares, moves, middle - course.cumulative)
        fine, areas = moved(halfway, moves, end - middle), course.areas
        gap = fine - moved(course.shares, moves, end - course.cumulative)
        error, shares = np.fmax.reduce(np.abs(gap), axis=None), np.maximum(fine + gap / 3, 0)
        if discount is not None:
            a, b, c = np.exp(-discount * (np.array([t0, (t0 + t1) / 2, t1]) - given))
            centre, ends = b * (halfway + gap / 6), (a * course.shares + c * shares) / 2
            areas = areas + (t1 - t0) * (2 * centre + ends) / 3
            span = (t1 - t0) / (t1 - given)
            error = max(error, np.fmax.reduce(np.abs(centre - ends), axis=None) * span / 5)
        return _Course(shares, areas, end), float(np.nan_to_num(error)) / _TOLERANCE

    first = cumulative(given)
    shares = np.zeros((states, *first.shape[1:]))
    shares[start] = 1
    course = _Course(shares, np.zeros(shares.shape), first)
    stops = [*times, *(time for time in breaks if time < max(times))]
    steps = march(advance, course, given, stops, order=3)
    for time, now in (step for part in ([(given, course)], steps) for step in part):
        if time in times:
            yield times.index(time), now.shares if discount is None else now.areas
