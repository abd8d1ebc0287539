"""The outcome's distributions, each in NumPy and in Stan."""

from .base import BaseFamily, Family
from .parameters import Parameter
from .registry import FAMILIES, StudentT, family, family_from_dict

__all__ = ["FAMILIES", "BaseFamily", "Family", "Parameter", "StudentT", "family", "family_from_dict"]
