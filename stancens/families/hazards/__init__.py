"""Families in which the predictors shift a baseline curve: proportional hazards, odds or probits."""

from .base import HazardFamily
from .cox import COX, PIECEWISE, Cox, Piecewise
from .gompertz import GOMPERTZ
from .royston_parmar import ROYSTON_PARMAR, SCALES, WEIBULL_PH, RoystonParmar

__all__ = [
    "COX",
    "GOMPERTZ",
    "PIECEWISE",
    "ROYSTON_PARMAR",
    "SCALES",
    "WEIBULL_PH",
    "Cox",
    "HazardFamily",
    "Piecewise",
    "RoystonParmar",
]
