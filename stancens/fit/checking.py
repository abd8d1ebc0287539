"""The methods of a fit that check it, score it and export it."""

from .core import FitCore


class Checking(FitCore):
    pass
