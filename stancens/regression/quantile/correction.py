"""Gives the draws of a working posterior the spread that the estimate really has."""

from dataclasses import replace

import numpy as np

from ...arrays import Floats
from ...engine.newton import find_mode
from ...engine.posterior import Draws
from ..density import LogPosterior
from ..predictor import Predictor
from .algebra import eigen_relative
from .effects import widened
from .working import Working

_LEAST_SHARE = 0.25  # of the variance that a model with effects drew


def corrected(draws: Draws, predictor: Predictor, working: Working, density: LogPosterior) -> Draws:
    """Centre and stretch the ordinary coefficients. `density` holds any effects at their mean."""
    size = len(predictor.names)
    points = predictor.from_user(draws.samples(predictor.names))
    centre = points.mean(axis=0)
    sizes, directions = np.linalg.eigh(-predictor.prior_derivatives(centre, True)[1])
    prior = directions * np.maximum(sizes, 1e-9) @ directions.T
    own = np.linalg.inv(working.curvature + prior)
    wanted = own @ (working.noise + prior) @ own
    if "standard_error" in draws.hidden:
        to_user = predictor.basis.uncentre @ predictor.basis.root
        error = np.sqrt(np.diag(to_user @ wanted @ to_user.T))
        return replace(draws, hidden={**draws.hidden, "standard_error": error[None, None]})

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
