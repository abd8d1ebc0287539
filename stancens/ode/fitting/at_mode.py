"""The mode, and Laplace's approximation around it, for models with no random effects."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...arrays import Floats
from ...engine.approximations import Laplace
from ...engine.newton import NO_MAXIMUM, standard_errors
from ...engine.options import FitOptions
from ...engine.posterior import Draws, Posterior
from ...engine.process import StanFailure
from ..target import Target
from .mode_search import Peak, curvature

_STEP = 1e-2  # posterior sds
_CLOSE = 0.1


def mode_estimate(target: Target, peak: Peak, options: FitOptions) -> Posterior:
    """The mode on the unconstrained scale, with standard errors by the delta method."""
    h, (point, root) = target.hierarchy, _normal(target, peak, options)

    def to_user(points: Floats) -> Floats:
        return _draws(target, peak, points).values[0]

    estimate = to_user(point[None])[0]
    error = np.full_like(estimate, np.nan) if root is None else standard_errors(to_user, point, root, _STEP)
    bounds = [*h.bounds.values(), *(h.parameters[k].bounds for k in h.unpooled for _ in h.study.units.labels)]
    positive = [ends.lower >= 0 for ends in bounds]
    return Posterior.at_mode(h.names, estimate, error, positive, NO_MAXIMUM if root is None else None)


def laplace(target: Target, peak: Peak, options: FitOptions) -> Posterior | str:
    """Importance-weighted draws, or why they cannot be trusted."""
    point, root = _normal(target, peak, options)
    if root is None:
        return NO_MAXIMUM
    try:
        with target.open(peak.coordinates, peak.solver, options) as runner:
            normal = Laplace(point, root, lambda points: runner.log_density(points)[0])
            return normal.run(partial(_draws, target, peak), options, np.random.default_rng(options.seed))
    except StanFailure:
        return "the equations could not be solved under all of its draws"


def _normal(target: Target, peak: Peak, options: FitOptions) -> tuple[Floats, Floats | None]:
    """The mode, polished, and a root of the covariance there if it is a maximum."""
    with target.open(peak.coordinates, peak.solver, options) as runner:
        point = target.join(runner.optimize(target.split(peak.point), jacobian=True))[0, 0]
        gradient = runner.log_density(point[None])[1][0]
    polished = replace(peak, point=point)
    values, vectors = np.linalg.eigh(np.nan_to_num(curvature(target, polished, options, target.size, _STEP)))
    if values.min() < 1e-4:
        return point, None
    root = vectors / np.sqrt(values)
    return point, root if np.linalg.norm(gradient @ root) < _CLOSE else None


def _draws(target: Target, peak: Peak, points: Floats) -> Draws:
    """Draws from Stan's unconstrained vectors. With nothing random, the whitening is one fixed linear map."""
    h, coordinates = target.hierarchy, peak.coordinates
    count, k = len(coordinates.centre), h.unpooled
    population = coordinates.centre + points[:, :count] @ coordinates.factor.T
    eta = h.means(population, h.study.cohort.X)
    scales = h.scales[k]
    root = np.linalg.cholesky(np.eye(len(k)) + scales[:, None] * coordinates.H[:, k][:, :, k] * scales)
    slope = scales[:, None] * (coordinates.h[..., None] - coordinates.H @ eta[..., None])[..., k, :]
    z = points[:, count:].reshape(*eta.shape[:2], len(k), 1)
    eta[..., k] += scales * np.linalg.solve(root.mT, np.linalg.solve(root, slope) + z)[..., 0]
    return h.draws(population[None], eta[None, :, :0, :0], eta[None])
