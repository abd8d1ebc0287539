"""Integrals over time that have no closed form, for a whole table of rows and draws at once.

SciPy's `quad_vec` bounds the error of the largest cell alone, and keeps a table for every panel.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..arrays import Floats
from .elementwise import quiet

Curve = Callable[[Any], Floats]

_FAR = 1e300
# Lobatto's rule with 4 points, within Kronrod's with 7 (Gander and Gautschi 2000), on (0, 1).
_NODES = (1 + np.array([-((2 / 3) ** 0.5), -(5**-0.5), 0, 5**-0.5, (2 / 3) ** 0.5, 1])) / 2
_KRONROD = np.array([77, 432, 625, 672, 625, 432, 77]) / 2940
_LOBATTO = np.array([1, 0, 5, 0, 5, 0, 1]) / 12
# Of the coarser rule. On a smooth curve the finer one, which is kept, is a thousand times better.
_TOLERANCE, _TAIL_TOLERANCE = 1e-5, 1e-9


def march[State](
    advance: Callable[[State, float, float], tuple[State, float]],
    state: State,
    start: float,
    stops: Iterable[float],
    order: int,
) -> Iterator[tuple[float, State]]:
    """The time and the state after each step. Steps end at each of `stops`, and shrink until they are exact.

    `advance(state, t0, t1)` gives the state at t1, and its error as a multiple of what is allowed. That
    grows as the step's length to the power `order`.
    """
    time, step = start, 0.0
    for stop in sorted({min(stop, _FAR) for stop in stops if stop > start}):
        step = step or (stop - start if stop < _FAR else abs(start) or 1.0)
        while time < stop:
            end = min(time + step, stop)
            moved, error = advance(state, time, end)
            factor = float(np.clip(0.8 * max(error, 1e-30) ** (-1 / order), 0.1, 10))
            if error > 1 and time + (end - time) * factor > time + 1e-300:
                step = (end - time) * factor
                continue
            step = max(step * (end == stop), (end - time) * max(factor, 1))
            time, state = end, moved
            yield time, state


@quiet
def area_under(
    curve: Curve, lower: Floats, upper: Floats, breaks: Iterable[float] = (), diverges: Any = False
) -> Floats:
    """The integral of a falling, positive curve, which may bend sharply at `breaks`.

    `diverges` marks the cells whose integral to infinity is known not to exist, which saves looking.
    """
    upper, endless = np.maximum(upper, lower), np.isposinf(upper)

    def advance(state: tuple[Floats, Floats], t0: float, t1: float) -> tuple[tuple[Floats, Floats], float]:
        total, height = state
        start, end = np.clip(t0, lower, upper), np.clip(t1, lower, upper)
        fine, coarse = _KRONROD[0] * height, _LOBATTO[0] * height
        for node, kronrod, lobatto in zip(_NODES, _KRONROD[1:], _LOBATTO[1:], strict=True):
            height = curve(start + node * (end - start))
            fine += kronrod * height
            coarse += lobatto * height if lobatto else 0
        total = total + (end - start) * fine
        errors = np.abs(fine - coarse) * (end - start) / total
        return (total, height), np.fmax.reduce(errors, axis=None, initial=0) / _TOLERANCE

    height = np.asarray(curve(lower + np.zeros(upper.shape)))
    total: Floats = np.zeros(height.shape)
    before = total
    stops = [*(stop for stop in breaks if stop < upper.max()), upper[~endless].max(initial=-np.inf)]
    settled, earlier = np.zeros(height.shape, bool), (np.nan, height)
    if endless.any():
        stops += [lower.max(), np.inf]
    first = total, height
    for time, (area, height) in march(advance, first, float(lower.min()), stops, order=7):
        total = area
        if endless.any() and time >= max(stops[:-1]):
            # The rest, if the tail goes on falling as the power of time that it does here.
            power = np.log(earlier[1] / height) / np.log(time / earlier[0]) if earlier[0] > 0 else np.nan
            rest = np.where(height > 0, height * time / np.where(power > 1, power - 1, np.nan), 0)
            total = area + np.where(endless, rest, 0)
            settled, before = np.abs(total - before) <= _TAIL_TOLERANCE * total, total
            if (settled | diverges | ~endless | np.isnan(area)).all():
                break
        earlier = time, height
    return np.where(endless & (diverges | ~settled) & ~np.isnan(height), np.inf, total)


@quiet
def mean_between(
    log_sf: Curve, lower: Floats, upper: Floats, breaks: Iterable[float] = (), diverges: Any = False
) -> Floats:
    """The mean of a positive outcome within (lower, upper]."""
    lower = np.maximum(lower, 0)
    at_lower = log_sf(lower)
    at_upper = np.where(np.isposinf(upper), -np.inf, log_sf(np.minimum(upper, _FAR)))
    mass = -np.expm1(at_upper - at_lower)

    def share_above(t: Floats) -> Floats:
        here = log_sf(t)
        share = np.exp(here - at_lower) * -np.expm1(np.fmin(at_upper - here, 0)) / mass
        return np.where((mass > 0) | np.isnan(here), share, 0)

    return lower + area_under(share_above, lower, upper, breaks, diverges)


@quiet
def time_at(log_sf: Callable[..., Floats], log_p: Any, *values: Any) -> Floats:
    """The time at which `log_sf(t, *values)` falls to `log_p`; infinite if it never does."""
    from scipy.optimize.elementwise import find_root

    def excess(log_t: Floats, target: Floats, *values: Floats) -> Floats:
        # The log of the cumulative hazard is nearly straight in log time.
        return np.arcsinh(np.clip(np.log(-log_sf(np.exp(log_t), *values)), -1e3, 1e3) - target)

    target = np.clip(np.log(np.negative(log_p)), -2e3, 2e3)
    found = find_root(excess, (-690.0, 690.0), args=(target, *values), tolerances={"fatol": 1e-12})
    beyond = np.select([found.f_bracket[1] < 0, found.f_bracket[0] > 0], [np.inf, 0], np.nan)
    return np.where(found.success, np.exp(found.x), beyond)
