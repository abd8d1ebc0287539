"""The standard normal error."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from ..arrays import Floats
from ..censoring import EXACT
from ..codegen.program import Fragment, library
from ..codegen.rows import StanRows, joined
from .elementwise import log_diff_exp, quiet
from .error import SymmetricDistribution
from .location_scale import LocationScale
from .parameters import MU, SIGMA

LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


class NormalError(SymmetricDistribution):
    """The error of the normal and lognormal families."""

    name = "normal"
    title = "standard normal"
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


class _NormalFamily(LocationScale):
    """Its exact rows have a sufficient statistic."""

    def stan_functions(self) -> list[Fragment]:
        return [*super().stan_functions(), library("triangle")]

    def stan_sum(self, rows: StanRows) -> Fragment:
        if not (rows.linear and rows.code == EXACT):
            return super().stan_sum(rows)
        collapsed = Fragment(
            transformed_data="// Exact rows collapse to one small triangle, so they cost nothing per row.\n"
            "matrix[mu_K + 1, mu_K + 1] R = triangle_of(diag_pre_multiply(sqrt(exact_weight), exact_A));",
            model="target += -0.5 * dot_self(R * w);",
        )
        return joined(replace(self.stan_transformed(rows), model=""), collapsed, self._stan_slopes(rows))


# For a far tail to look the same, mu must recede as the square of sigma.
_PARAMETERS = MU, replace(SIGMA, tail_power=2)
NORMAL = _NormalFamily("normal", _PARAMETERS, NormalError(), aliases="gaussian tobit norm")
LOGNORMAL = _NormalFamily(
    "lognormal",
    _PARAMETERS,
    NormalError(),
    positive=True,
    aliases="lnorm lognorm lnormal loggaussian lognormalaft",
)
