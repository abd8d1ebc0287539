"""Gives the draws of a working posterior the spread that the estimate really has."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Floats, blocks
from ...engine.newton import find_mode
from ...engine.posterior import Draws
from ...submodels.density import LogPosterior
from ...submodels.predictor import Predictor
from ...submodels.random_effects import RandomEffect
from .algebra import eigen_relative
from .working import WorkingLikelihood

_LEAST_SHARE = 0.25  # of the variance that a model with effects drew


def corrected(draws: Draws, predictor: Predictor, working: WorkingLikelihood, density: LogPosterior) -> Draws:
    """Centre and stretch the ordinary coefficients. `density` holds any effects at their mean."""
    size = len(predictor.names)
    points = predictor.from_user(draws.samples(predictor.names))
    centre = points.mean(axis=0)
    sizes, directions = np.linalg.eigh(-predictor.prior_derivatives(centre, True)[1])
    prior = directions * np.maximum(sizes, 1e-9) @ directions.T
    own = np.linalg.inv(working.curvature + prior)
    wanted = own @ (working.noise + prior) @ own
    if "standard_error" in draws.auxiliary:
        to_user = predictor.basis.uncentre @ predictor.basis.root
        error = np.sqrt(np.diag(to_user @ wanted @ to_user.T))
        return replace(draws, auxiliary={**draws.auxiliary, "standard_error": error[None, None]})

    # One draw's worth of the expected covariance keeps a handful of draws from being singular.
    drawn = ((points - centre).T @ (points - centre) + own) / draws.size
    # Averaging over the posterior blurs the loss once more, which biases the mean under skewed errors.
    mode = find_mode(density.derivatives, centre)
    if predictor.effects:  # `own` and `wanted` hold the effects fixed, and only the draws know the rest
        middle = mode.point if mode.found else centre
        # The effects' errors blur the values too, and may bias the mode as much as averaging does the mean.
        bias = working.excess * np.outer(middle - centre, middle - centre)
        stretch = _stretch(drawn, drawn + wanted - own + bias, _LEAST_SHARE)
        for effect in predictor.effects if working.excess > 1 else ():
            draws = widened(effect, draws, points, working.excess)
    else:
        is_near = mode.found and mode.distance(centre) < np.sqrt(size)  # a prior can make a second mode
        stretch, middle = _stretch(drawn, wanted, 0), mode.point if is_near else centre
    values = draws.values.copy()
    values[..., :size] = predictor.to_user(middle + (points - centre) @ stretch.T).reshape(*draws.shape, size)
    return replace(draws, values=values)


def _stretch(drawn: Floats, wanted: Floats, least: float) -> Floats:
    """The map that takes one covariance to the other and moves draws least."""
    shares, root = eigen_relative(wanted, drawn)
    return root * np.sqrt(np.maximum(shares, least)) @ np.linalg.inv(root)


def mean_effects(effects: Sequence[RandomEffect], draws: Draws, count: int) -> Floats:
    """On each of the `count` fitted rows, over the draws."""
    total = np.zeros(count)
    for effect in effects:
        values = effect.row_values(draws, None, "known")
        for rows in blocks(count, draws.size):
            total[rows] += values(rows).mean(axis=0)
    return total


def widened(effect: RandomEffect, draws: Draws, ordinary: Floats, excess: float) -> Draws:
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
        return replace(draws, values=values, auxiliary={**draws.auxiliary, effect.setting.key: moved})
    values[..., [position[name] for name in effect.coefficient_names]] = moved
    return replace(draws, values=values)


def _mean_squares(effect: RandomEffect, coefficients: Floats) -> Floats:
    """By (sample, varying column)."""
    return np.square(coefficients).reshape(len(coefficients), effect.width, -1).mean(axis=2)
