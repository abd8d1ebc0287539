"""The log of a gamma variable with scale 1."""

from typing import Any

import numpy as np
from scipy import special

from .. import priors
from ..arrays import Floats
from .elementwise import quiet
from .error import ErrorDistribution
from .gen_gamma import GenGammaError, sample_log_gamma
from .location_scale import LocationScale
from .parameters import LOG, MU, Parameter

_STANDARDISED = GenGammaError()


class LogGammaError(ErrorDistribution):
    """The error of the gamma family: log(shape) + q * e, for a generalised gamma e with q = shape^-1/2."""

    name = "log_gamma"
    title = "the log of a standard gamma"
    shape = "shape"
    needs = (*GenGammaError.needs, "log_gamma_bulk", GenGammaError.name)

    @quiet
    def log_pdf(self, z: Any, *shape: Any) -> Floats:
        return _STANDARDISED.log_pdf(*_standardise(z, *shape)) + np.log(shape[0]) / 2

    @quiet
    def log_cdf(self, z: Any, *shape: Any) -> Floats:
        return _STANDARDISED.log_cdf(*_standardise(z, *shape))

    @quiet
    def log_sf(self, z: Any, *shape: Any) -> Floats:
        return _STANDARDISED.log_sf(*_standardise(z, *shape))

    @quiet
    def inverse_log_cdf(self, log_p: Any, *shape: Any) -> Floats:
        q = 1 / np.sqrt(shape[0])
        return np.log(shape[0]) + q * _STANDARDISED.inverse_log_cdf(log_p, q)

    @quiet
    def inverse_log_sf(self, log_p: Any, *shape: Any) -> Floats:
        q = 1 / np.sqrt(shape[0])
        return np.log(shape[0]) + q * _STANDARDISED.inverse_log_sf(log_p, q)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], *shape: Any) -> Floats:
        return sample_log_gamma(rng, size, *shape)

    def log_tilted_mass(self, tilt: Any, z_lower: Any, z_upper: Any, *shape: Any) -> Floats:
        return (
            special.gammaln(tilt)
            - special.betaln(*shape, tilt)
            + self.log_mass(z_lower, z_upper, shape[0] + tilt)
        )


def _standardise(z: Any, shape: Any) -> tuple[Floats, Floats]:
    root = np.sqrt(shape)
    return (z - np.log(shape)) * root, 1 / root


_SHAPE = Parameter("shape", LOG, start=1.0, prior=priors.LogNormal(0, 2.5))
GAMMA = LocationScale("gamma", (MU, _SHAPE), LogGammaError(), positive=True)
