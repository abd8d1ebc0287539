"""The methods of a fit that predict, impute and compare populations."""

from .core import FitCore


class Answers(FitCore):
    pass
