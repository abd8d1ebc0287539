"""Partial means that have no closed form: those of positive families whose full mean diverges."""

from typing import Any

import numpy as np

from ..arrays import Floats
from .elementwise import filled
from .error import ErrorDistribution

# The tanh-sinh rule on (0, 1). Its nodes crowd towards both ends, where the integrand peaks or bends.
_STEP = 1 / 12
_GRID = np.arange(-36, 37) * _STEP
_NODES = 1 / (1 + np.exp(-np.pi * np.sinh(_GRID)))
_WEIGHTS = _STEP * np.pi * np.cosh(_GRID) * _NODES * _NODES[::-1]


def log_divergent_mass(
    error: ErrorDistribution, tilt: Any, z_lower: Any, z_upper: Any, *shape: Any
) -> Floats:
    """`error.log_tilted_mass` where exp(tilt * z) times the density rises without end."""
    bend = np.clip(0, z_lower, z_upper)
    start = np.maximum(z_lower, error.inverse_log_cdf(error.log_cdf(bend, *shape) - 36, *shape))
    peak = tilt * z_upper + error.log_pdf(z_upper, *shape)
    total = filled(0.0, peak, z_lower)
    for origin, width in ((start, bend - start), (bend, z_upper - bend)):
        for node, weight in zip(_NODES, _WEIGHTS, strict=True):
            z = origin + node * width
            total += weight * width * np.exp(tilt * z + error.log_pdf(z, *shape) - peak)
    return np.where(np.isposinf(z_upper), np.inf, peak + np.log(total))
