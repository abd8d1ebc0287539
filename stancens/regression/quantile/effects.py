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
    prior = np.square(drawn).reshape(draws.size, effect.width, -1).mean(axis=(0, 2))
    share = np.minimum(own.var(axis=0) / np.repeat(prior, drawn.shape[1] // effect.width), 1)
    moved = drawn + own * ((share + (1 - share) / excess) ** -0.5 - 1)
    moved = moved.reshape(*draws.shape, -1)
    if not effect.coefficient_names:
        return replace(draws, hidden={**draws.hidden, effect.setting.key: moved})
    values, position = draws.values.copy(), {name: i for i, name in enumerate(draws.names)}
    values[..., [position[name] for name in effect.coefficient_names]] = moved
    return replace(draws, values=values)
