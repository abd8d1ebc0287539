"""Each unit's log-likelihood as a quadratic in its unconstrained parameters, by Gauss-Newton."""

import numpy as np

from ...arrays import Floats
from ..solving import Solver, family_values
from ..target import Target

_STEP = 1e-3
_FAMILY_STEP = 1e-2


def linearise(target: Target, eta: Floats, solver: Solver) -> tuple[Floats, Floats]:
    """H and h of `h' eta - eta' H eta / 2` for each unit, averaged over points (sample, unit, parameter).

    Averaged over draws, the quadratic allows for walls and plateaus that one point would not show.
    """
    count, _, size = eta.shape
    steps = _STEP * target.hierarchy.scales
    moves = np.concatenate([np.zeros((1, size)), np.diag(steps), -np.diag(steps)])
    points = (moves[:, None, None] + eta).reshape(-1, *eta.shape[1:])
    solved = target.solve(points, solver, "family")["family"]
    solved = solved.reshape(len(moves), count, *solved.shape[1:])
    system, rows_by_unit = target.program.system, target.hierarchy.study.schedule.rows_by_unit
    H, gradient = np.zeros((*eta.shape, size)), np.zeros(eta.shape)
    with np.errstate(all="ignore"):
        for o, (observation, outcome) in enumerate(zip(system.observations, target.outcomes, strict=True)):
            values = family_values(system, solved, o)
            at = {name: array[0] for name, array in values.items()}
            for parameter in observation.family.free:
                name, link = parameter.name, parameter.link
                array, step = (
                    link.forward(values[name]),
                    _FAMILY_STEP * observation.family.smooth_over(name, at),
                )
                moved = (link.inverse(array[0] + d) for d in (-step, 0, step))
                down, here, up = (
                    observation.family.log_lik(outcome.lower, outcome.upper, None, **at | {name: value})
                    for value in moved
                )
                slope, bend = (up - down) / (2 * step), np.maximum(2 * here - up - down, 0) / step**2
                jacobian = np.moveaxis(array[1 : size + 1] - array[size + 1 :], 0, -1) / (2 * steps)
                counted = (np.isfinite(outcome.lower) | np.isfinite(outcome.upper))[:, None]
                jacobian, slope, bend = (
                    np.where(counted, a, 0) for a in (jacobian, slope[..., None], bend[..., None])
                )
                for u, rows in enumerate(rows_by_unit):
                    gradient[:, u] += (slope[:, rows] * jacobian[:, rows]).sum(axis=1)
                    H[:, u] += (bend[:, rows] * jacobian[:, rows]).mT @ jacobian[:, rows]
        h = gradient + (H @ eta[..., None])[..., 0]
    usable = np.isfinite(h).all(axis=-1)
    used = np.maximum(usable.sum(axis=0), 1)
    H[~usable], h[~usable] = 0, 0
    return H.sum(axis=0) / used[:, None, None], h.sum(axis=0) / used[:, None]
