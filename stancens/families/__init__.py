"""The outcome's distributions, each in NumPy and in Stan."""

from .base import BaseFamily, Distribution, Family
from .hazards import Cox, HazardFamily, Piecewise, RoystonParmar
from .parameters import Parameter
from .registry import FAMILIES, StudentT, family, family_from_dict, named

__all__ = [
    "FAMILIES",
    "BaseFamily",
    "Cox",
    "Distribution",
    "Family",
    "HazardFamily",
    "Parameter",
    "Piecewise",
    "RoystonParmar",
    "StudentT",
    "family",
    "family_from_dict",
    "named",
]
