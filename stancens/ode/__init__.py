"""Hierarchical models whose predictions solve differential equations."""

from .declarations import Constant, Individual, Observation, Random, Shared, State, Varying
from .model import OdeModel
from .nonmem import read_nonmem

__all__ = [
    "Constant",
    "Individual",
    "Observation",
    "OdeModel",
    "Random",
    "Shared",
    "State",
    "Varying",
    "read_nonmem",
]
