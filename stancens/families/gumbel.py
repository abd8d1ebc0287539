"""The minimum Gumbel error: the log of a standard exponential."""

from typing import Any

import numpy as np

from ..arrays import Floats
from .base import EffectMeasure
from .elementwise import log1m_exp, patch, quiet
from .error import ErrorDistribution
from .location_scale import LocationScale
from .log_gamma import LogGammaError
from .parameters import MU, SIGMA

# Below this z, the log CDF rounds to z itself.
_EXPONENTIAL = -40


class GumbelError(ErrorDistribution):
    """The error of the Weibull and exponential families."""

    name = "gumbel"
    title = "the log of a standard exponential"
    needs = ("all_within",)

    @quiet
    def log_pdf(self, z: Any, *shape: Any) -> Floats:
        return z - np.exp(z)

    @quiet
    def log_cdf(self, z: Any, *shape: Any) -> Floats:
        return patch(log1m_exp(-np.exp(z)), np.less(z, _EXPONENTIAL), np.positive, z)

    @quiet
    def log_sf(self, z: Any, *shape: Any) -> Floats:
        return -np.exp(z)

    @quiet
    def log_interval(self, z_lower: Any, z_upper: Any, *shape: Any) -> Floats:
        # Survive to the lower end, then fail within the hazard that accrues up to the upper one.
        return self.log_sf(z_lower) + self.log_cdf(z_upper + log1m_exp(np.minimum(z_lower - z_upper, 0)))

    @quiet
    def inverse_log_cdf(self, log_p: Any, *shape: Any) -> Floats:
        return patch(np.log(-log1m_exp(log_p)), np.less(log_p, _EXPONENTIAL), np.positive, log_p)

    @quiet
    def inverse_log_sf(self, log_p: Any, *shape: Any) -> Floats:
        return np.log(np.negative(log_p))

    @quiet
    def sample(self, rng: np.random.Generator, size: tuple[int, ...], *shape: Any) -> Floats:
        return np.log(rng.standard_exponential(size))

    def log_tilted_mass(self, tilt: Any, z_lower: Any, z_upper: Any, *shape: Any) -> Floats:
        return LogGammaError().log_tilted_mass(tilt, z_lower, z_upper, 1.0)


class _WeibullFamily(LocationScale):
    """Its hazards are proportional while sigma stays the same."""

    @property
    def effect_measures(self) -> dict[str, EffectMeasure]:
        ratio = EffectMeasure(lambda _, p: -p["mu"] / p.get("sigma", 1), lambda moved: "sigma" not in moved)
        return super().effect_measures | {"hazard_ratio": ratio}


WEIBULL = _WeibullFamily(
    "weibull", (MU, SIGMA), GumbelError(), positive=True, aliases="weib weibullaft weibullmin"
)
EXPONENTIAL = _WeibullFamily("exponential", (MU,), GumbelError(), positive=True, aliases="exp expon")
