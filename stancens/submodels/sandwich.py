"""Under sampling weights, gives the draws the spread that the weighted estimate really has.

The weighted likelihood centres the posterior in the right place, but its curvature H says nothing of how the
estimate varies between samples. That covariance is the sandwich, H^-1 J H^-1 (Williams and Savitsky 2021).
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ..engine.newton import find_mode, standard_errors
from ..engine.posterior import Posterior
from .density import LogPosterior
from .parameters import Parameters


def with_sandwich(posterior: Posterior, parameters: Parameters, density: LogPosterior) -> Posterior:
    draws, is_mode = posterior.draws, posterior.diagnostics.method == "map"
    points = parameters.from_user(draws.values)
    centre = points.mean(axis=(0, 1))
    mode = find_mode(partial(density.derivatives, jacobian=not is_mode), centre)
    # In coordinates where H is the identity, the root of J is the map that moves draws least.
    noise = density.gradient_covariance(mode.point, mode.covariance, jacobian=not is_mode)
    sizes, directions = np.linalg.eigh(mode.root.T @ noise @ mode.root)
    root = mode.root @ (directions * np.sqrt(np.maximum(sizes, 0))) @ directions.T
    if not is_mode:
        moved = centre + (points - centre) @ (root @ np.linalg.inv(mode.root)).T
        draws = replace(draws, values=parameters.to_user(moved))
    elif mode.found:
        error = standard_errors(parameters.to_user, centre, root, step=1e-3)
        draws = replace(draws, auxiliary={**draws.auxiliary, "standard_error": error[None, None]})
    route = f"{posterior.diagnostics.route}, with a sandwich covariance"
    return Posterior(draws, replace(posterior.diagnostics, route=route))
