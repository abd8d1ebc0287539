"""`Fit`: a thin front for results, checks and plots."""

from .answers import Answers
from .checking import Checking


class Fit(Answers, Checking):
    """A model with draws of its parameters, as `model.fit()` and `stancens.load` return it."""
