"""Terms whose coefficients share a prior with a scale that is learnt. A new kind is one file, listed here."""

from collections.abc import Sequence

from .base import RandomEffect, Setting
from .group import GroupEffect
from .horseshoe import Horseshoe
from .mlp import Mlp
from .spline import Spline

KINDS: Sequence[type[RandomEffect]] = (Mlp, Spline, Horseshoe, GroupEffect)

__all__ = ["KINDS", "GroupEffect", "Horseshoe", "Mlp", "RandomEffect", "Setting", "Spline"]
