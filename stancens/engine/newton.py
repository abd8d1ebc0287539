"""Newton's method for a posterior's mode, and the normal approximation there.

SciPy's optimisers would do, but importing them takes longer than a small fit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Floats

# A log density with its gradient and Hessian.
Derivatives = tuple[float, Floats, Floats]

NO_MAXIMUM = "the posterior has no clear maximum, so some parameter is not held by the data"
_LONGEST_STEP = 3.0  # parameters are standardised
_LEAST_CURVATURE = 1e-9
# Squared distances from the mode, in posterior sds.
_CONVERGED, _CLOSE_ENOUGH = 1e-7, 1e-3


@dataclass(frozen=True, eq=False)
class Mode:
    """Where the search ended. `found` says that it is a maximum with definite curvature."""

    point: Floats
    log_density: float
    hessian: Floats
    found: bool

    @cached_property
    def root(self) -> Floats:
        """A square root of the covariance."""
        return _inverse_root(self.hessian)[0]

    @property
    def covariance(self) -> Floats:
        covariance = self.root @ self.root.T
        return (covariance + covariance.T) / 2

    def distance(self, point: Floats) -> float:
        """How far away a point is, in posterior sds."""
        return float(np.sqrt(abs((point - self.point) @ self.hessian @ (point - self.point))))


def find_mode(derivatives: Callable[[Floats], Derivatives], start: Floats, most_steps: int = 200) -> Mode:
    """Climb from `start`, halving any step that does not gain."""
    point, current = start, derivatives(start)
    if not _is_finite(current):
        return Mode(start, -np.inf, -np.eye(len(start)), found=False)
    for _ in range(most_steps):
        value, gradient, hessian = current
        root, definite = _inverse_root(hessian)
        step = root @ (gradient @ root)
        gap, length = gradient @ step, np.abs(step).max()
        if gap < _CONVERGED:
            break
        step *= min(1, _LONGEST_STEP / length)
        for _ in range(2 if gap < _CLOSE_ENOUGH else 40):
            if _is_finite(trial := derivatives(point + step)) and trial[0] > value:
                point, current = point + step, trial
                break
            step /= 2
        else:
            break
    # On an endless rise the gain dwindles while the steps do not.
    return Mode(point, *current[::2], found=bool(definite and gap < _CLOSE_ENOUGH and length < 0.01))


def standard_errors(to_user: Callable[[Floats], Floats], point: Floats, root: Floats, step: float) -> Floats:
    """The delta method: each column of the covariance's root, carried into the user's units."""
    up, down = (to_user(point + sign * step * root.T) for sign in (1, -1))
    return np.linalg.norm((up - down) / (2 * step), axis=0)


def _is_finite(derivatives: Derivatives) -> bool:
    return all(np.isfinite(part).all() for part in derivatives)


def _inverse_root(hessian: Floats) -> tuple[Floats, bool]:
    """A root of the inverse of minus the Hessian, its curvatures made positive; and whether they were."""
    scale = 1 / np.sqrt(np.maximum(np.abs(np.diag(hessian)), _LEAST_CURVATURE))
    curvatures, directions = np.linalg.eigh(-hessian * scale * scale[:, None])
    root = scale[:, None] * directions / np.sqrt(np.maximum(np.abs(curvatures), _LEAST_CURVATURE))
    return root, bool(curvatures.min() > _LEAST_CURVATURE)
