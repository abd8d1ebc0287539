"""Prentice's generalised gamma error: log(x / a) / q, where x is gamma with shape a = 1 / q^2."""

from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import special

from .. import priors
from ..arrays import Floats
from .elementwise import LOG_HALF, LOG_TINY, filled, log1m_exp, patch, quiet
from .error import ErrorDistribution, from_smaller_tail
from .location_scale import LocationScale
from .normal import LOG_ROOT_TWO_PI
from .parameters import MU, SIGMA_BESIDE_SHAPE, Parameter
from .quadrature import log_divergent_mass

# Nearer to q = 0 than this, SciPy's incomplete gamma functions lose digits.
_NEAR_NORMAL = 0.05
_STIRLING = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360]
_EXP_REMAINDER = 1 / special.factorial(np.arange(2, 11))


class GenGammaError(ErrorDistribution):
    """The error of the generalised gamma family: normal at q = 0, Gumbel at q = 1, mirrored for q < 0."""

    name = "gen_gamma"
    title = "Prentice's log-gamma"
    shape = "q"
    needs = ("all_within", "polynomial", "normal_tail", "gamma_tail", "gen_gamma_bulk")

    @quiet
    def log_pdf(self, z: Any, *shape: Any) -> Floats:
        return _log_peak(*shape) - _fall(z, *shape)

    def log_cdf(self, z: Any, *shape: Any) -> Floats:
        return self.log_sf(np.negative(z), np.negative(*shape))

    @quiet
    def log_sf(self, z: Any, *shape: Any) -> Floats:
        z, q = np.asarray(z, float), np.asarray(shape[0], float)
        near = np.abs(q) < _NEAR_NORMAL
        log_sf = patch(filled(np.nan, z, q), ~near, _log_sf_by_scipy, z, q)
        return patch(log_sf, near, _log_sf_near_normal, z, q)

    def inverse_log_cdf(self, log_p: Any, *shape: Any) -> Floats:
        return -self.inverse_log_sf(log_p, np.negative(*shape))

    @quiet
    def inverse_log_sf(self, log_p: Any, *shape: Any) -> Floats:
        log_p, q = np.asarray(log_p, float), np.asarray(shape[0], float)
        a, p = 1 / q**2, np.exp(np.where(log_p < LOG_HALF, log_p, log1m_exp(log_p)))
        upper, usable = (q > 0) == (log_p < LOG_HALF), (np.abs(q) > 0.003) & (log_p > LOG_TINY)
        x = patch(filled(np.nan, p, a), usable & upper, special.gammainccinv, a, p)
        x = patch(x, usable & ~upper, special.gammaincinv, a, p)
        return patch(np.log(x / a) / q, ~(x > np.exp(LOG_TINY)), self._solve_log_sf, log_p, q)

    @quiet
    def sample(self, rng: np.random.Generator, size: tuple[int, ...], *shape: Any) -> Floats:
        # At |q| = 1e-7 the distance from the normal and the rounding error are both under 1e-7.
        q = np.copysign(np.maximum(np.abs(shape[0]), 1e-7), shape[0])
        return (sample_log_gamma(rng, size, 1 / q**2) + np.log(q**2)) / q

    @quiet
    def log_tilted_mass(self, tilt: Any, z_lower: Any, z_upper: Any, *shape: Any) -> Floats:
        arguments = tilt, z_lower, z_upper, *shape
        converges = tilt * shape[0] > -1
        mass = patch(filled(np.inf, *arguments), converges, self._log_convergent_mass, *arguments)
        return patch(
            mass, ~np.asarray(converges) & np.isfinite(z_upper), partial(log_divergent_mass, self), *arguments
        )

    def _log_convergent_mass(self, tilt: Any, z_lower: Any, z_upper: Any, q: Any) -> Floats:
        # The tilted density is another generalised gamma, moved and narrowed.
        mode, root = np.where(q == 0, tilt, np.log1p(tilt * q) / q), np.sqrt(1 + tilt * q)
        total = tilt * mode + self.log_pdf(mode, q) - _log_peak(q / root) - np.log(root)
        return total + self.log_mass((z_lower - mode) * root, (z_upper - mode) * root, q / root)


def sample_log_gamma(rng: np.random.Generator, size: tuple[int, ...], a: Any) -> Floats:
    """Logs of gamma draws. Drawing at shape a + 1 and shrinking avoids underflow when a is small."""
    return np.log(rng.standard_gamma(a + 1, size)) - rng.standard_exponential(size) / a


def _log_peak(q: Any) -> Floats:
    """The log density at z = 0: the normal's, less the error of Stirling's formula at a."""
    square = np.square(q, dtype=float)
    a = 1 / square
    direct = (a - 0.5) * np.log(a) - a - special.gammaln(a)
    return patch(direct, a > 12, lambda s: -LOG_ROOT_TWO_PI - s * polyval(s * s, _STIRLING), square)


def _fall(z: Any, q: Any) -> Floats:
    """How far the log density lies below its peak: (exp(qz) - 1 - qz) / q^2."""
    w = np.multiply(q, z, dtype=float)
    fall = (np.expm1(w) - w) / np.square(q)
    near = np.abs(q) < _NEAR_NORMAL
    if near.any():
        fall = patch(fall, near & (np.abs(w) < 0.1), lambda z, w: z * z * polyval(w, _EXP_REMAINDER), z, w)
    return fall


def _log_sf_by_scipy(z: Floats, q: Floats) -> Floats:
    a = 1 / q**2
    x = a * np.exp(q * z)
    # gammainc is several times quicker than gammaincc, which is kept for where 1 - P would lose digits.
    lower = special.gammainc(a, x)
    log_sf = np.log(np.where(q > 0, 1 - lower, lower))
    log_sf = patch(log_sf, (q > 0) & (lower > 0.99), lambda a, x: np.log(special.gammaincc(a, x)), a, x)
    return patch(log_sf, (log_sf < LOG_TINY) | (x < np.exp(LOG_TINY)), _log_sf_far, z, q)


def _log_sf_far(z: Floats, q: Floats) -> Floats:
    """For |qz| > 1 and a tail that is very small: its ratio to the density converges quickly."""
    a = 1 / q**2
    x = a * np.exp(q * z)
    series, fraction = np.ones_like(x), x
    for k in range(36, 0, -1):
        series = 1 + series * x / (a + k)
        fraction = x + 2 * k - 1 - a + k * (a - k) / fraction
    ratio = np.where(x < a, series * np.abs(q), 1 / (fraction * np.abs(q)))
    tail = np.where(np.isinf(x) | np.isinf(z), -np.inf, _log_peak(q) - _fall(z, q) + np.log(ratio))
    return from_smaller_tail(tail, z > 0)


def _temme_coefficients(count: int) -> Floats:
    """The power series of eta / u, where eta^2 / 2 = u - log(1 + u)."""
    u, inverse = np.zeros(count + 1), np.zeros(count)
    u[1] = inverse[0] = 1
    for m in range(2, count + 1):  # from u u' = eta (1 + u)
        u[m] = u[m - 1] / (m + 1) - u[2:m] @ u[2:m][::-1] / 2
        inverse[m - 1] = -u[2 : m + 1] @ inverse[: m - 1][::-1]
    return inverse


_TEMME = _temme_coefficients(26)


def _log_sf_near_normal(z: Floats, q: Floats) -> Floats:
    """Temme's expansion: the normal tail at a transformed t, plus the density times a series in qt."""
    fall = _fall(z, q)
    t = np.sqrt(2 * fall)
    signed_q = np.where(z < 0, -q, q)
    eta, square = signed_q * t, q * q
    series, following, after = np.zeros_like(t), 0.0, 0.0
    for m in range(len(_TEMME) - 2, -1, -1):
        following, after = _TEMME[m + 1] + (m + 2) * square * after, following
        series = series * eta + following
    mills = np.sqrt(np.pi / 2) * special.erfcx(t / np.sqrt(2))
    tail = np.log(mills + signed_q * series / (1 + square * after)) - fall - LOG_ROOT_TWO_PI
    log_sf = from_smaller_tail(tail, z >= 0)
    return patch(log_sf, (np.abs(q * z) > 1) | np.isinf(z), _log_sf_far, z, q)


_Q = Parameter("q", start=0.5, prior=priors.Normal(0, 2))
GENGAMMA = LocationScale(
    "gengamma",
    (MU, SIGMA_BESIDE_SHAPE, _Q),
    GenGammaError(),
    positive=True,
    aliases="generalizedgamma generalisedgamma ggamma",
)
