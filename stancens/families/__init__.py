"""The outcome's distributions in NumPy: twins of the Stan functions in `stan/`."""

from .base import Family, Shape
from .distribution import ErrorDistribution
from .registry import FAMILIES, StudentT, family, family_from_dict

__all__ = ["FAMILIES", "ErrorDistribution", "Family", "Shape", "StudentT", "family", "family_from_dict"]
