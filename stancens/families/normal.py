"""The standard normal error."""

from typing import Any

import numpy as np
from scipy import special

from ..arrays import Floats
from .cells import log_diff_exp, quiet
from .distribution import SymmetricDistribution

LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


class NormalError(SymmetricDistribution):
    """The error of the normal and lognormal families."""

    name = "normal"
    tail_power = 2
    needs = ("all_within", "normal_tail")

    @quiet
    def log_pdf(self, z: Any, *shape: Any) -> Floats:
        return -0.5 * np.square(z) - LOG_ROOT_TWO_PI

    def log_cdf(self, z: Any, *shape: Any) -> Floats:
        return special.log_ndtr(z)

    def log_sf(self, z: Any, *shape: Any) -> Floats:
        return special.log_ndtr(np.negative(z))

    def inverse_log_sf(self, log_p: Any, *shape: Any) -> Floats:
        return -special.ndtri_exp(log_p)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], *shape: Any) -> Floats:
        return rng.standard_normal(size)

    def log_tilted_mass(self, tilt: Any, z_lower: Any, z_upper: Any, *shape: Any) -> Floats:
        return tilt**2 / 2 + self.log_mass(z_lower - tilt, z_upper - tilt)

    def _log_moment(self, near: Any, far: Any, *shape: Any) -> Floats:
        return log_diff_exp(self.log_pdf(near), self.log_pdf(far))
