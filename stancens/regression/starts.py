"""Where the search for the posterior's mode begins."""

from typing import Any

import numpy as np

from ..arrays import Floats
from ..priors import Flat
from .program import Program
from .scale import OutcomeScale


def starting_points(program: Program, scale: OutcomeScale, rng: np.random.Generator) -> list[Floats]:
    """Least squares; and dispersed points too, unless the likelihood is log-concave and priors weak."""
    parameters = program.parameters
    start = least_squares(program, scale)
    starts = [start]
    medians = {
        name: float(prior.quantile(0.5, part.prior_names[name]))
        for part in parameters.components
        for name, prior in part.priors.items()
        if name in parameters.given and name in part.names and not isinstance(prior, Flat)
    }
    if medians:  # a prior at odds with the data makes a mode of its own
        at_priors = parameters.with_values(start, medians)
        refitted = least_squares(program, scale, at_priors[parameters.spans[0]])
        starts.append(parameters.with_values(refitted, medians))
    log_concave = set(parameters.names[parameters.spans[0].stop :]) <= {"sigma"} and not program.family.shape
    if program.truncated or not log_concave:
        move = rng.standard_normal(len(start))
        starts += [start + sign * move / np.linalg.norm(move) for sign in (1, -1)]
    return starts


def least_squares(program: Program, scale: OutcomeScale, coefficients: Floats | None = None) -> Floats:
    """A fit to a stand-in for each row's value; of sigma alone, if mu's coordinates are given."""
    basis, shape = program.parameters.predictors[0].basis, program.family.shape
    shares = scale.weights / (scale.weights.sum() or 1)
    residuals = scale.values - basis.base
    if coefficients is None:
        coefficients = (shares * residuals) @ basis.matrix / basis.scale**2
    residuals = (residuals - basis.matrix @ coefficients) * (shares > 0)
    # An outlier hundreds of sds out would overflow a light-tailed family.
    sigma = max(np.sqrt(shares @ residuals**2), np.abs(residuals).max() / 10)
    values: dict[str, Any] = {"sigma": sigma if sigma > 1e-9 * scale.spread else scale.spread, "cure": 0.2}
    if shape:
        values[shape.name] = shape.start
    others = program.parameters.components[1:]
    return np.concatenate([coefficients, *(part.closest_to(values[part.parameter]) for part in others)])
