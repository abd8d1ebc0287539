"""Student's t error."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from .. import priors
from ..arrays import Floats
from .elementwise import LOG_HALF, LOG_TINY, log1m_exp, patch, quiet
from .error import SymmetricDistribution
from .location_scale import LocationScale
from .parameters import LOG, MU, SIGMA_BESIDE_SHAPE, Parameter

if TYPE_CHECKING:
    from ..submodels.scale import OutcomeScale


class StudentTError(SymmetricDistribution):
    """The error of the Student t family. Its shape is the degrees of freedom."""

    name = "student_t"
    title = "Student's t"
    shape = "nu"
    needs = ("polynomial", "student_t_bulk")

    @quiet
    def log_pdf(self, z: Any, *shape: Any) -> Floats:
        (nu,) = shape
        return _log_peak(nu) - (nu + 1) / 2 * _log_spread(z, nu)

    @quiet
    def log_sf(self, z: Any, *shape: Any) -> Floats:
        log_sf = np.log(special.stdtr(*shape, np.negative(z)))
        log_sf = patch(log_sf, np.abs(z) < 1e-3, _log_sf_central, z, *shape)
        return patch(log_sf, log_sf < LOG_TINY, self._log_sf_far, z, *shape)

    @quiet
    def inverse_log_sf(self, log_p: Any, *shape: Any) -> Floats:
        tail = np.minimum(log_p, log1m_exp(log_p))
        z = -special.stdtrit(*shape, np.exp(tail))
        z = patch(z, (tail < -100) | ~(np.abs(z) < 1e50), self._solve_log_sf, tail, *shape)
        return np.where(np.less(log_p, LOG_HALF), z, -z)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], *shape: Any) -> Floats:
        return rng.standard_t(shape[0], size)

    def _log_sf_far(self, z: Any, nu: Any) -> Floats:
        """Gauss's continued fraction for the ratio of the tail to the density."""
        fraction = 1.0
        for k in range(12, 0, -1):
            fraction = 1 + k * (nu + k - 1) / ((nu + 2 * k - 2) * (nu + 2 * k)) * (nu / z / z) / fraction
        return np.where(np.isinf(z), -np.inf, self.log_pdf(z, nu) + np.log((1 / z + z / nu) / fraction))

    def _log_moment(self, near: Any, far: Any, *shape: Any) -> Floats:
        (nu,) = shape
        rate, start = (nu - 1) / 2, _log_spread(near, nu)
        length = _log_spread(far, nu) - start
        # The integral of exp(-rate * s) over that length; exprel carries it through nu = 1.
        integral = np.where(np.isinf(far), 1 / np.maximum(rate, 0), length * special.exprel(-rate * length))
        undefined = np.isinf(near) & (rate <= 0)  # two infinite halves do not cancel
        return np.where(undefined, np.nan, _log_peak(nu) - rate * start + np.log(nu / 2 * integral))


def _log_sf_central(z: Any, nu: Any) -> Floats:
    """The Taylor series about 0, where SciPy's Cauchy case (nu = 1) loses half its digits."""
    return np.log(0.5 - np.exp(_log_peak(nu)) * z * (1 - (nu + 1) / (6 * nu) * np.square(z)))


def _log_peak(nu: Any) -> Floats:
    """The log density at 0. A difference of log gammas loses digits as nu grows, so a series takes over."""
    nu = np.asarray(nu, float)
    direct = special.gammaln((nu + 1) / 2) - special.gammaln(nu / 2) - np.log(nu * np.pi) / 2
    series = -np.log(2 * np.pi) / 2 - 1 / (4 * nu) + 1 / (24 * nu**3) - 1 / (20 * nu**5)
    return np.where(nu > 100, series, direct)


def _log_spread(z: Any, nu: Any) -> Floats:
    """log(1 + z^2 / nu), also where z^2 overflows."""
    spread = np.log1p(np.square(z) / nu)
    return patch(spread, np.isinf(spread), lambda z, nu: 2 * np.log(np.abs(z)) - np.log(nu), z, nu)


class _DegreesOfFreedom(Parameter):
    def default_prior(self, scale: "OutcomeScale", coefficients: int) -> priors.Prior:
        # Where only a far tail is seen, the coefficients' room grows with nu, as it does with sigma.
        if scale.heavily_truncated or scale.effective_rows < scale.weights.sum() / 2:
            return priors.HalfStudentT(coefficients + 1, 5.0)
        return super().default_prior(scale, coefficients)


_NU = _DegreesOfFreedom("nu", LOG, start=10.0, prior=priors.Gamma(2, 0.1))
STUDENT_T = LocationScale("student_t", (MU, SIGMA_BESIDE_SHAPE, _NU), StudentTError(), aliases="t student")
