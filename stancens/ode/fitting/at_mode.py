"""The mode with its standard errors, and Laplace's approximation for models with no random effects."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...arrays import Floats
from ...engine.approximations import Laplace
from ...engine.newton import NO_MAXIMUM
from ...engine.options import FitOptions
from ...engine.posterior import Draws, Posterior
from ...engine.process import StanFailure
from ..target import Target
from .mode_search import Peak

_STEP = 1e-2  # posterior sds
_CLOSE = 0.1


def mode_estimate(target: Target, peak: Peak, options: FitOptions) -> Posterior:
    """The mode on the unconstrained scale, with standard errors by the delta method."""
    h, found = target.hierarchy, peak.found
    if h.random or h.grouped:
        # Given the population, units are independent, so one move of each effect can serve them all.
        sizes = len(h.population_names), len(h.grouped), len(h.varying)
        population, groups, units = np.split(_moves(np.eye(sum(sizes))), np.cumsum(sizes[:2]), axis=1)
        near = peak.named(population, lambda _: groups[:, None], lambda _: units[:, None]).values[0]
    else:
        point, root = _normal(target, peak, options)
        found = root is not None
        near = _draws(target, peak, point + _moves(0 * point[None] if root is None else root.T)).values[0]
    up, down = np.split(near[1:], 2)
    error = np.linalg.norm(up - down, axis=0) / (2 * _STEP) if found else np.full(len(h.names), np.nan)
    bounds = h.bounds | {
        h.unit_name(k, label): h.parameters[k].bounds for k in h.varying for label in h.study.units.labels
    }
    positive = [name in bounds and bounds[name].lower >= 0 for name in h.names]
    posterior = Posterior.at_mode(h.names, near[0], error, positive, None if found else NO_MAXIMUM)
    auxiliary = {**posterior.draws.auxiliary, **({"nearby": near[None, None, 1:]} if found else {})}
    return replace(posterior, draws=replace(posterior.draws, auxiliary=auxiliary))


def _moves(directions: Floats) -> Floats:
    """None, and then a small step up and down each direction."""
    return _STEP * np.vstack([0 * directions[0], directions, -directions])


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
        start = target.split(np.zeros(target.size))
        point = target.join(runner.optimize(start, jacobian=True))[0, 0]
        gradients = runner.log_density(point + _moves(np.eye(target.size)))[1]
    gradient, (up, down) = gradients[0], np.split(gradients[1:], 2)
    values, vectors = np.linalg.eigh(np.nan_to_num(down - up + (down - up).T) / (4 * _STEP))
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
