"""The draws of a quantile model's effects: what they add to mu, and their real spread."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Floats, blocks
from ...engine.posterior import Draws
from ..effects import Effect


def mean_effects(effects: Sequence[Effect], draws: Draws, count: int) -> Floats:
    """On each of the `count` fitted rows, over the draws."""
    total = np.zeros(count)
    for effect in effects:
        values = effect.row_values(draws, None, "known")
        for rows in blocks(count, draws.size):
            total[rows] += values(rows).mean(axis=0)
    return total


def widened(effect: Effect, draws: Draws, ordinary: Floats, excess: float) -> Draws:
    """The effect's coefficients with the spread that they have under a loss `excess` times weaker.

    What moves with the `ordinary` coefficients, as the groups' mean does with the intercept, is the prior's.
    """
    drawn = effect.coefficients(draws)
    given = np.c_[np.ones(draws.size), ordinary - ordinary.mean(axis=0)]
    own = drawn - given @ np.linalg.lstsq(given, drawn)[0]
    squares = _mean_squares(effect, drawn)
    prior = np.repeat(squares.mean(axis=0), drawn.shape[1] // effect.width)
    share = np.minimum(own.var(axis=0) / prior, 1)
    moved = drawn + own * ((share + (1 - share) / excess) ** -0.5 - 1)

    values, position = draws.values.copy(), {name: i for i, name in enumerate(draws.names)}
    # Each sd follows the coefficients whose spread it is.
    growth = np.sqrt(_mean_squares(effect, moved) / squares).reshape(*draws.shape, -1)
    values[..., [position[name] for name in effect.scale_names[: effect.width]]] *= growth
    moved = moved.reshape(*draws.shape, -1)
    if not effect.coefficient_names:
        return replace(draws, values=values, hidden={**draws.hidden, effect.setting.key: moved})
    values[..., [position[name] for name in effect.coefficient_names]] = moved
    return replace(draws, values=values)


def _mean_squares(effect: Effect, coefficients: Floats) -> Floats:
    """By (sample, varying column)."""
    return np.square(coefficients).reshape(len(coefficients), effect.width, -1).mean(axis=2)
