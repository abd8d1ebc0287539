"""The standard logistic error."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from ..arrays import Floats
from .elementwise import filled, log1m_exp, log_diff_exp, patch, quiet
from .error import ErrorDistribution, SymmetricDistribution, from_smaller_tail
from .location_scale import LocationScale
from .parameters import MU, SIGMA
from .quadrature import log_divergent_mass

# Past this z, 1 + exp(-z) rounds to 1 and the tail is exponential.
_EXPONENTIAL = 40
# Up to this z, a power series in the CDF converges faster than quadrature.
_SERIES_END = 2


class LogisticError(SymmetricDistribution):
    """The error of the logistic and log-logistic families."""

    name = "logistic"
    title = "standard logistic"

    @quiet
    def log_pdf(self, z: Any, *shape: Any) -> Floats:
        falling = -np.abs(z)
        return falling - 2 * np.log1p(np.exp(falling))

    @quiet
    def log_sf(self, z: Any, *shape: Any) -> Floats:
        log_sf = -np.log1p(np.exp(z))
        return patch(log_sf, np.isinf(log_sf), np.negative, z)

    @quiet
    def log_interval(self, z_lower: Any, z_upper: Any, *shape: Any) -> Floats:
        return self.log_sf(z_lower) + self.log_cdf(z_upper) + log1m_exp(np.minimum(z_lower - z_upper, 0))

    @quiet
    def inverse_log_sf(self, log_p: Any, *shape: Any) -> Floats:
        return log1m_exp(log_p) - log_p

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], *shape: Any) -> Floats:
        return rng.logistic(size=size)

    @quiet
    def log_tilted_mass(self, tilt: Any, z_lower: Any, z_upper: Any, *shape: Any) -> Floats:
        def convergent(tilt: Any, z_lower: Any, z_upper: Any) -> Floats:
            return special.betaln(1 + tilt, 1 - tilt) + _TiltedLogistic().log_mass(z_lower, z_upper, tilt)

        arguments = tilt, z_lower, z_upper
        mass = patch(filled(np.nan, *arguments), tilt < 1, convergent, *arguments)
        mass = np.where((tilt >= 1) & np.isposinf(z_upper), np.inf, mass)
        # Just short of divergence, the closed form is a small difference of huge masses.
        steep = (tilt > 1 - 1e-4) & np.isfinite(z_upper)
        mass = patch(mass, steep & (z_upper <= _SERIES_END), self._log_tilted_by_series, *arguments)
        return patch(mass, steep & (z_upper > _SERIES_END), partial(log_divergent_mass, self), *arguments)

    def _log_tilted_by_series(self, tilt: Any, z_lower: Any, z_upper: Any) -> Floats:
        def below(z: Any) -> Floats:
            series = special.hyp2f1(tilt, 1 + tilt, 2 + tilt, special.expit(z))
            return (1 + tilt) * self.log_cdf(z) + np.log(series / (1 + tilt))

        return log_diff_exp(below(z_upper), below(z_lower))

    def _log_moment(self, near: Any, far: Any, *shape: Any) -> Floats:
        def beyond(z: Any) -> Floats:
            odds = np.exp(-np.minimum(z, _EXPONENTIAL))
            return np.where(np.isinf(z), -np.inf, np.log(z / (1 + odds) + np.log1p(odds) / odds) - z)

        return log_diff_exp(beyond(near), beyond(far))


class _TiltedLogistic(ErrorDistribution):
    """The logistic density times exp(tilt * z), normalised: the logit of a Beta(1 + tilt, 1 - tilt)."""

    def log_pdf(self, z: Any, *shape: Any) -> Floats:
        (tilt,) = shape
        return tilt * z + LogisticError().log_pdf(z) - special.betaln(1 + tilt, 1 - tilt)

    def log_cdf(self, z: Any, *shape: Any) -> Floats:
        return self.log_sf(-z, -shape[0])

    def log_sf(self, z: Any, *shape: Any) -> Floats:
        power, distance = np.where(z > 0, 1 - shape[0], 1 + shape[0]), np.abs(z)
        tail = np.log(special.betainc(power, 2 - power, special.expit(-np.minimum(distance, _EXPONENTIAL))))
        return from_smaller_tail(tail - power * np.maximum(distance - _EXPONENTIAL, 0), z > 0)


LOGISTIC = LocationScale("logistic", (MU, SIGMA), LogisticError(), aliases="logis")
LOGLOGISTIC = LocationScale(
    "loglogistic",
    (MU, SIGMA),
    LogisticError(),
    positive=True,
    aliases="llogis llogistic loglogis fisk loglogisticaft",
)
